"""Find the white cell in a crop, and judge the magnification from it and the red cells round it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel

from scope_daemon.arrays import Array
from scope_daemon.detection.cell_views import Place, network_input, view
from scope_daemon.detection.models import SHIPPED, open_model

DEFAULT_FINDER = SHIPPED / "cell-finder.onnx"
THUMBNAIL = 48
WIDEST_UM = 100
MOST_CELLS = 60
"""Counted as `is_a_field` does, 60 um of a usual film hold 45."""
SMALLEST_FIELD = 400
"""A picture of fewer pixels a side is taken for a crop, since counting would double its cost."""


class FinderInfo(BaseModel, frozen=True):
    """The network gives the cell's x and y as shares of the picture's longer side, from its
    middle, and the logarithm of that side's length in um."""

    format: Literal[1] = 1
    job: Literal["white-cell finder"]


def is_a_field(rgb: Array, pixel_um: float | None) -> bool:
    """Whether the picture shows so much film that no one cell can be meant."""
    side = max(rgb.shape[:2])
    if pixel_um and side * pixel_um > WIDEST_UM:
        return True
    if side < SMALLEST_FIELD:
        return False
    green = view(rgb[..., 1], Place(0, 0, 1), 256, side / 256)
    glass = cv2.dilate(green, np.ones((33, 33), np.uint8))
    # An eyepiece leaves the corners dark, and nuclei would pull the threshold below the red cells.
    light, lit = cv2.divide(green, glass, scale=255), glass >= green.max() / 2
    level, _ = cv2.threshold(light[lit & (light > 100)], 0, 1, cv2.THRESH_OTSU)
    cells = (lit & (light <= min(level, 240))).astype(np.uint8)
    areas = cv2.connectedComponentsWithStats(cells, connectivity=4)[2][1:, cv2.CC_STAT_AREA]
    return bool((areas >= 4).sum() > MOST_CELLS)


class CellFinder:
    def __init__(self, path: Path = DEFAULT_FINDER) -> None:
        self._session, _, _ = open_model(path, FinderInfo)

    def find(self, crops: Sequence[Array]) -> list[Place]:
        """Every crop gets a place, whether or not it holds a white cell."""
        sides = [max(crop.shape[:2]) for crop in crops]
        thumbnails = [
            view(crop, Place(0, 0, 1), THUMBNAIL, side / THUMBNAIL)
            for crop, side in zip(crops, sides, strict=True)
        ]
        (found,) = self._session.run(None, {"cells": network_input(np.stack(thumbnails), "rgb")})
        return [
            Place(x * side, y * side, np.exp(span) / side)
            for (x, y, span), side in zip(found.tolist(), sides, strict=True)
        ]
