"""A field's colour. The green reconstruction gives the detail, and two more frames the tint."""

import math
from itertools import product

import cv2
import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.colour_block import MARGIN, Block
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.threads import in_parallel

BLOCK = 256
"""A power of two is transformed at twice the speed."""
MOST_SAMPLES = 12
COARSE = 4
GLASS_UM = 8.0
"""The reach over which the tint of empty glass is measured."""


def _settings(blocks: list[Block], page: int) -> list[Surface] | None:
    """An objective's colours part towards the field's edge, so a setting varies over the field."""
    if (setting := blocks[0].find(page)) is None:
        return None
    found = np.array([block.refined(page, setting) for block in blocks])
    points_um = np.array([block.point_um for block in blocks])
    return [Surface.fit(points_um, values, tolerance=0.1) for values in found.T]


def _level(tints: Floats, field: Complexes, pixel_um: float) -> None:
    """Take away what the nearby glass shows: the dies differ in brightness and in spread."""
    rows, columns = tints.shape[1:]
    step = len(field) // rows
    modulus = np.abs(field[:: COARSE * step, :: COARSE * step])
    modulus = cv2.blur(modulus, (3, 3))
    reach = 2 * round(GLASS_UM / (COARSE * pixel_um)) + 1

    def nearby(image: Array) -> Floats:
        return np.asarray(cv2.blur(cv2.blur(image, (reach, reach)), (reach, reach)))

    brightest = nearby(cv2.dilate(modulus, np.ones((reach, reach), np.uint8)))
    glass = np.exp(-np.square(np.clip((brightest - modulus) / 0.04, 0, 3)))
    share = nearby(glass)

    def level(tint: Floats) -> None:
        coarse = tint[::COARSE, ::COARSE]
        tint -= cv2.resize(nearby(coarse * glass) / share, (columns, rows))

    in_parallel(level, tints)


def measure_tint(
    colour: Frames,
    calibration: Calibration,
    focus: Surface,
    field: Complexes,
    crop: tuple[int, int, int, int],
) -> Floats | None:
    """(2, H, W) at the camera's pixels: the density in red and in blue, less that in green.

    `field` is the reconstruction of the crop. None if the colour frames do not show it.
    """
    left, top, width, height = crop
    step, pages = len(field) // height, colour.rig.red_and_blue
    side = min(BLOCK, 64 * math.ceil((max(width, height) + 2 * MARGIN) / 64))
    core = side - 2 * MARGIN
    tints = np.empty((2, height, width), np.float32)

    def block(row: int, column: int) -> Block:
        y, x = row - MARGIN, column - MARGIN
        part = field[::step, ::step][max(y, 0) : y + side, max(x, 0) : x + side]
        edges = [(max(-y, 0), max(y + side - height, 0)), (max(-x, 0), max(x + side - width, 0))]
        square = np.pad(part, edges, "edge") if np.any(edges) else part
        return Block(colour, calibration, focus, square, (top + y, left + x))

    def whole(corner: tuple[int, int]) -> list[int]:
        """A sliver at the edge is measured as the end of a whole block."""
        return np.clip(corner, 0, np.maximum(np.subtract((height, width), core), 0)).tolist()

    corners = list(product(range(0, height, core), range(0, width, core)))

    def detail(corner: tuple[int, int]) -> float:
        row, column = (step * start for start in whole(corner))
        return float(field[row : row + step * core : 64, column : column + step * core : 64].std())

    detailed = sorted(corners, key=detail)[len(corners) // 2 :]
    spread = sorted(detailed)[:: -(-len(detailed) // MOST_SAMPLES)]
    samples = [block(*whole(corner)) for corner in (detailed[len(detailed) // 2], *spread)]
    settings = [
        found for found in in_parallel(lambda page: _settings(samples, page), pages) if found
    ]
    if len(settings) < len(pages):
        return None

    def measure(corner: tuple[int, int]) -> None:
        own, (y, x) = block(*whole(corner)), MARGIN + np.subtract(corner, whole(corner))
        targets = tints[:, corner[0] : corner[0] + core, corner[1] : corner[1] + core]
        for target, page, surfaces in zip(targets, pages, settings, strict=True):
            tint = own.tint(page, np.array([surface(own.point_um) for surface in surfaces]))
            target[:] = tint[y:, x:][: len(target), : target.shape[1]]

    in_parallel(measure, corners)
    _level(tints, field, colour.rig.pixel_um)
    return tints
