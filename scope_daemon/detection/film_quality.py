"""How well a film shows its cells, and whether it is like those that the model knows."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.cells import Cells, Label, boxes, is_red
from scope_daemon.findings import Finding
from scope_daemon.performance import Clarity

SAMPLE_UM = 0.52
CLARITY_CELLS = 128
RED_CELL_UM = (5.2, 9.8)
LEAST_CONTRAST, MOST_BLUR_UM = 0.12, 1.3
"""Beyond either, half or more of the parasites are missed. docs/measurements.md has the sweep."""
MESSAGES = {
    "too_pale": "The stain is too pale to show parasites. Stain a new film for longer.",
    "too_blurred": (
        "The cells have too little fine detail to show parasites. Clean the objective and the "
        "slide, and keep the bench still."
    ),
    "no_cells": "No red cells were found. Check the slide and the magnification.",
    "wrong_size": (
        f"The cells are not {RED_CELL_UM[0]:g} to {RED_CELL_UM[1]:g} um wide, as red cells are. "
        "Check the objective against the rig's magnification."
    ),
    "thick": "The cells lie in thick clumps. Scan nearer the film's feathered end.",
    "precipitate": "Precipitate or dirt covers the film. Stain a new one.",
    "not_a_monolayer": (
        "Much of what is stained is not single cells. Check the film and the magnification."
    ),
}


@dataclass(frozen=True)
class Looks:
    cells_per_mm2: float
    cell_um: float
    """The median red cell's width."""
    stained: float
    """The share of the area that is not glass."""
    unboxed: float
    """The share of that which lies in no cell's box."""
    specks_per_cell: float
    """Dark spots on the glass, platelets among them, for each red cell."""


def looks(field: Complexes, pixel_um: float, cells: Cells) -> Looks:
    step = max(1, round(SAMPLE_UM / pixel_um))
    amplitude = np.abs(field[::step, ::step])
    red, boxed = cells[is_red(cells)], np.zeros(amplitude.shape, np.uint8)
    large = boxes(cells[cells["label"] != Label.platelet]) / (step * pixel_um)
    corners = np.hstack([large[:, :2] - large[:, 2:] / 2 - 1, large[:, :2] + large[:, 2:] / 2 + 1])
    for left, top, right, bottom in corners.clip(0).astype(int).tolist():
        boxed[top : bottom + 1, left : right + 1] = 1
    stained, outside = cv2.blur(amplitude, (3, 3)) < 0.94, boxed == 0
    dark = ((amplitude < 0.72) & outside).view(np.uint8)
    specks = len(cv2.findContours(dark, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    return Looks(
        cells_per_mm2=len(red) / (field.size * (pixel_um / 1000) ** 2),
        cell_um=float(np.median(np.sqrt(red["width_um"] * red["height_um"]))) if len(red) else 0,
        stained=np.count_nonzero(stained) / stained.size,
        unboxed=np.count_nonzero(stained & outside) / (np.count_nonzero(stained) + 1),
        specks_per_cell=specks / max(len(red), 1),
    )


def unfamiliar(seen: Looks, clear: Clarity | None) -> list[Finding]:
    """The first reason that fits, if any does. `clear` is None if there is no red cell."""
    # So many cells of the right size would leave little glass. Boxes overstate very small cells.
    crowded = seen.cells_per_mm2 > 19_000
    too_small = crowded and seen.stained < 0.5
    reasons = {
        "no_cells": seen.cells_per_mm2 < 100,
        "too_pale": bool(clear and clear.contrast < LEAST_CONTRAST),
        "wrong_size": too_small or not RED_CELL_UM[0] < seen.cell_um < RED_CELL_UM[1],
        "thick": seen.stained > 0.72 or crowded,
        "precipitate": seen.specks_per_cell > 1.5,
        "too_blurred": bool(clear and clear.blur_um > MOST_BLUR_UM),
        "not_a_monolayer": seen.unboxed > 0.4,
    }
    codes = [code for code, fits in reasons.items() if fits]
    return [Finding(code=code, message=MESSAGES[code], unfit=True) for code in codes[:1]]


def clarity(field: Complexes, pixel_um: float, cells: Cells) -> Clarity:
    """From an even sample of the red cells, of which there must be one."""
    red = cells[is_red(cells)]
    sample = boxes(red[:: -(-len(red) // CLARITY_CELLS)]) / pixel_um
    radius = float(np.median(sample[:, 2:])) / 2
    steps = np.arange(-round(1.2 * radius), round(1.2 * radius) + 1)
    rows, columns = (
        (sample[:, 1 - axis, None].astype(int) + steps).clip(0, field.shape[axis] - 1)
        for axis in (0, 1)
    )
    waves = field[rows[:, :, None], columns[:, None]]
    density = ndimage.gaussian_filter(-2 * np.log(np.abs(waves) + 1e-3), (0, 1, 1))
    rise = np.hypot(*np.gradient(density, axis=(1, 2)))
    turn = np.abs(np.angle(waves[..., 1:] * waves[..., :-1].conj()))
    within = density[:, np.hypot(steps, steps[:, None]) < 0.85 * radius]

    def typical(values: Floats, percentile: int) -> float:
        return float(np.median(np.percentile(values.reshape(len(sample), -1), percentile, axis=1)))

    contrast = typical(within, 70)
    return Clarity(
        contrast=contrast,
        blur_um=pixel_um * contrast / max(typical(rise, 92), 1e-6),
        slope_rad_per_um=typical(turn, 95) / pixel_um,
    )
