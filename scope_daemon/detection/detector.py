"""Run the Faster-RCNN over a field in tiles, and count each cell once."""

from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field
from scipy.spatial import KDTree

from scope_daemon.arrays import Complexes, Floats, Mask
from scope_daemon.cells import Cells, Label, inside, table
from scope_daemon.detection.models import SHIPPED, open_model
from scope_daemon.detection.planes import NORMALISATION, planes
from scope_daemon.errors import ScopeError
from scope_daemon.performance import Performance
from scope_daemon.threads import in_parallel

DEFAULT_MODEL = SHIPPED / "malaria.onnx"
CLASSES = (*Label.__members__, "background")
CORE = 832
HALO = 40
"""Pixels round a tile's core, so that a cell centred in the core is seen whole."""
SLACK = 8
"""A cell this near a seam is taken from both tiles and merged, so that neither can drop it."""
MAX_RESAMPLING = 1.6


class DetectorInfo(BaseModel, frozen=True):
    format: Literal[1] = 1
    name: str
    preset: str
    variant: str
    pixel_um: Annotated[float, Field(gt=0)]
    normalisation: str
    classes: tuple[str, ...]
    threshold: Annotated[float, Field(gt=0, le=1)]
    performance: Performance | None
    """None until the model has been measured. Such a model cannot give a result."""
    seen_patients: tuple[str, ...] = ()
    """Hashes of the patients that trained it or set its threshold."""


def overlap(one: Floats, other: Floats) -> Floats:
    """Intersection over union of (..., 4) boxes: centre x, centre y, width and height."""
    low = np.maximum(one[..., :2] - one[..., 2:] / 2, other[..., :2] - other[..., 2:] / 2)
    high = np.minimum(one[..., :2] + one[..., 2:] / 2, other[..., :2] + other[..., 2:] / 2)
    shared = np.maximum(high - low, 0).prod(-1)
    return np.asarray(shared / (one[..., 2:].prod(-1) + other[..., 2:].prod(-1) - shared))


def unique(boxes: Floats, merit: Floats) -> Mask:
    """Of boxes that show the same object, keep the one with the most merit."""
    keep = np.ones(len(boxes), bool)
    if len(boxes):
        reach = float(np.median(boxes[:, 2:]))
        one, other = KDTree(boxes[:, :2]).query_pairs(reach, output_type="ndarray").T
        same = overlap(boxes[one], boxes[other]) > 0.5
        keep[np.where(merit[one] < merit[other], one, other)[same]] = False
    return keep


def _cores(length: int) -> list[tuple[int, int]]:
    count = -(-length // CORE)
    step = 16 * -(-length // (16 * count))
    return [(start, min(start + step, length)) for start in range(0, length, step)]


class Detector:
    def __init__(self, path: Path = DEFAULT_MODEL) -> None:
        self._session, self.info, self.sha256 = open_model(path, DetectorInfo)
        if (self.info.classes, self.info.normalisation) != (CLASSES, NORMALISATION):
            raise ScopeError(
                f"The model {path} does not fit: it has the classes {self.info.classes} and the "
                f"normalisation '{self.info.normalisation}'. Export it again with this version."
            )

    def check_pixel(self, pixel_um: float) -> None:
        if not 1 / (2 * MAX_RESAMPLING) <= pixel_um / self.info.pixel_um <= MAX_RESAMPLING:
            raise ScopeError(
                f"The model was made for pixels of {self.info.pixel_um:g} um, and this rig's are "
                f"{pixel_um:.3g} um. Check the rig's magnification, or train a model for it."
            )

    def _tile(self, field: Complexes, rows: tuple[int, int], columns: tuple[int, int]) -> Floats:
        top, left = max(rows[0] - HALO, 0), max(columns[0] - HALO, 0)
        tile = planes(field[top : rows[1] + HALO, left : columns[1] + HALO])
        if any(side % 16 for side in tile.shape[1:]):
            tile = np.pad(tile, [(0, 0), *((0, -side % 16) for side in tile.shape[1:])])
        boxes, objectness, odds = self._session.run(None, {"planes": tile[None]})
        boxes[:, :2] += (left, top)
        middle = np.array([sum(columns), sum(rows)]) / 2
        reach = np.array([columns[1] - columns[0], rows[1] - rows[0]]) / 2 + SLACK
        own = (np.abs(boxes[:, :2] - middle) < reach).all(axis=1)
        found = own & (objectness * (1 - odds[:, -1]) > 0.22) & (odds[:, -1] < 0.5)
        return np.column_stack([boxes, objectness, odds[:, :-1]])[found]

    def detect(self, field: Complexes, pixel_um: float) -> Cells:
        """The cells of a complex field that is 1 on empty glass."""
        self.check_pixel(pixel_um)
        height_um, width_um = np.array(field.shape) * pixel_um
        if abs((scale := pixel_um / self.info.pixel_um) - 1) > 0.01:
            pairs = field[..., None].view(np.float32)
            how = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
            field = cv2.resize(pairs, None, fx=scale, fy=scale, interpolation=how).view("c8")[
                ..., 0
            ]
            pixel_um = self.info.pixel_um
        tiles = product(*map(_cores, field.shape))
        found = np.concatenate(in_parallel(lambda tile: self._tile(field, *tile), tiles))
        found = found[unique(found[:, :4], found[:, 4] * found[:, 5:].sum(axis=1))]
        healthy, infected, white, platelet = (found[:, 5:] / found[:, 5:].sum(1, keepdims=True)).T
        kinds = np.array([Label.healthy, Label.white_cell, Label.platelet])
        labels = kinds[np.argmax([healthy + infected, white, platelet], axis=0)]
        labels[(labels == Label.healthy) & (infected >= self.info.threshold)] = Label.infected
        cells = table(found[:, :4] * pixel_um, labels, infected)
        return cells[inside(cells, 0, 0, width_um, height_um)]
