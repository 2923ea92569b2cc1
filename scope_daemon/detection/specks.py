"""Find the specks that lie on the glass between the cells."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from scope_daemon.arrays import Floats

LEAST_DENSITY = 0.12
"""Hardly any parasite is fainter."""
RIPPLE_MARGIN = 2.0
"""A speck stands this many times as far from the glass as the reconstruction's ripple does."""
CELL_UM = 3.6
"""What is this wide in every direction is a cell, or part of one."""
GLASS_UM = 8.0
"""A speck is set against the glass in a square of this side."""
BOX_SLACK = 1.2
"""A thick cell's fringes reach this far, and can break it into pieces that look like specks."""
MARGIN = 3
"""Pixels round a speck that are cut out with it, and that must be glass."""


@dataclass(frozen=True)
class Speck:
    window: tuple[slice, slice]
    mask: Floats
    """1 on the speck, and falling to 0 at the window's edge."""


def find_specks(
    density: Floats,
    pixel_um: float,
    cell_density: float,
    largest_um2: float,
    boxes: Iterable[Floats] = (),
) -> tuple[list[Speck], float]:
    """The specks in (H, W) green optical density, and the area of glass that was searched.

    `boxes` are cells that are known already, as centre and size in pixels.
    """
    smooth = cv2.GaussianBlur(density, (0, 0), 0.8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(CELL_UM / pixel_um) | 1,) * 2)
    # A cell with a pale centre is a thin ring, until its holes are filled.
    stained = np.pad(smooth > max(0.4 * cell_density, 0.04), 1).astype(np.uint8)
    _, gaps, sizes, _ = cv2.connectedComponentsWithStats(1 - stained, connectivity=4)
    hole = sizes[:, cv2.CC_STAT_AREA] * pixel_um**2 < 25
    filled = (stained | hole.take(np.asarray(gaps)))[1:-1, 1:-1].astype(np.uint8)
    cells = cv2.morphologyEx(filled, cv2.MORPH_OPEN, disc)
    for x, y, width, height in boxes:
        cv2.ellipse(cells, ((x, y), (BOX_SLACK * width, BOX_SLACK * height), 0), 1, cv2.FILLED)
    near_cell = cv2.dilate(cells, np.ones((2 * MARGIN + 1,) * 2, np.uint8)) > 0
    # On a dry film the glass itself comes out uneven.
    glass = (~near_cell).astype(np.float32)
    around = (round(GLASS_UM / pixel_um) | 1,) * 2
    smooth -= cv2.blur(smooth * glass, around) / (cv2.blur(glass, around) + 0.02)
    # Ripple is as often bright as dark, and a speck is only dark.
    ripple = -np.percentile(np.append(smooth[::3, ::3][~near_cell[::3, ::3]], 0), 0.5)
    dark = smooth > max(LEAST_DENSITY, RIPPLE_MARGIN * ripple)
    count, spots, stats, _ = cv2.connectedComponentsWithStats(dark.view(np.uint8))
    touching = np.bincount(spots[near_cell], minlength=count) > 0
    left, top, width, height, area = stats.T
    within = (np.minimum(left, top) > MARGIN) & (left + width + MARGIN < density.shape[1])
    within &= top + height + MARGIN < len(density)
    specks = []
    for n in np.flatnonzero(within & ~touching & (area > 2) & (area * pixel_um**2 < largest_um2)):
        window = (
            slice(top[n] - MARGIN, top[n] + height[n] + MARGIN),
            slice(left[n] - MARGIN, left[n] + width[n] + MARGIN),
        )
        grown = cv2.dilate((spots[window] == n).astype(np.float32), np.ones((5, 5), np.uint8))
        specks.append(Speck(window, np.asarray(cv2.blur(grown, (3, 3)))))
    # A speck's centre has to keep its own radius, about two pixels, further off.
    searched = cv2.erode((~near_cell).view(np.uint8), np.ones((5, 5), np.uint8))
    return specks, np.count_nonzero(searched) * pixel_um**2
