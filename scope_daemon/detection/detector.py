"""Run the Faster-RCNN over a field in tiles, and count each cell once."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field
from scipy.spatial import KDTree
from scipy.special import expit, logit

from scope_daemon.arrays import Complexes, Floats, Mask, as_pairs
from scope_daemon.cells import Cells, Label, Stage, is_red, table
from scope_daemon.detection.deposit import specks_on_clean_cells
from scope_daemon.detection.film_quality import clarity, looks, unfamiliar
from scope_daemon.detection.models import SHIPPED, open_model
from scope_daemon.detection.planes import NORMALISATION, View
from scope_daemon.detection.squares import Squares
from scope_daemon.errors import ScopeError
from scope_daemon.findings import Finding
from scope_daemon.performance import Colouring, Deposit, FieldEvidence, Measured, Performance
from scope_daemon.threads import in_parallel

DEFAULT_MODEL = SHIPPED / "malaria.onnx"
CLASSES = (*Label.__members__, "background")
CORE = 1216
HALO = 40
"""Pixels round a tile's core, so that a cell centred in the core is seen whole."""
SLACK = 8
"""A cell this near a seam is taken from both tiles and merged, so that neither can drop it."""
MAX_RESAMPLING = 1.6
LEAST_BELIEF = 0.22
"""Of objectness times the odds against background. With it, red-cell counts are within 0.1%."""
CLOSE = (0.5, 0.993)
"""Between these scores, another look may move a cell across one of the two thresholds."""
CLOSE_AT_ONCE = 256
Score = Annotated[float, Field(gt=0, le=1)]


class DetectorInfo(BaseModel, frozen=True):
    format: Literal[1, 2] = 2
    """Format 1 takes three green planes at full resolution, proposes no stage, and has no
    `unmistakable` or `measured`."""
    name: str
    preset: str
    variant: str
    pixel_um: Annotated[float, Field(gt=0)]
    normalisation: str
    classes: tuple[str, ...]
    threshold: Score
    unmistakable: Score | None = None
    """The score from which a cell counts towards `detected` without a review."""
    performance: Performance | None
    """With the best colour frames. None until it is measured: such a model cannot give a result."""
    measured: dict[Colouring, Measured] = {}
    seen_patients: tuple[str, ...] = ()
    """Hashes of the patients that trained it or set its threshold."""


@dataclass(frozen=True)
class Reading:
    cells: Cells
    stages: dict[int, Stage]
    """The stage proposed for each row of `cells` that may hold a parasite."""
    findings: list[Finding]
    """Why the field cannot be counted, if it cannot."""
    evidence: FieldEvidence | None

    @property
    def candidates_by_stage(self) -> dict[Stage, int]:
        flagged = self.cells["label"] == Label.infected
        return Counter(stage for row, stage in self.stages.items() if flagged[row])


def overlap(one: Floats, other: Floats) -> Floats:
    """Intersection over union of (..., 4) boxes: centre x, centre y, width and height."""
    low = np.maximum(one[..., :2] - one[..., 2:] / 2, other[..., :2] - other[..., 2:] / 2)
    high = np.minimum(one[..., :2] + one[..., 2:] / 2, other[..., :2] + other[..., 2:] / 2)
    shared = np.maximum(high - low, 0).prod(-1)
    return np.asarray(shared / (one[..., 2:].prod(-1) + other[..., 2:].prod(-1) - shared))


def unique(boxes: Floats, merit: Floats, parasite: Mask) -> Mask:
    """Of boxes that show the same object, keep the one with the most merit.

    A long parasite can get a box on each half, so less overlap is enough if both hold one.
    """
    keep = np.ones(len(boxes), bool)
    if len(boxes):
        reach = float(np.median(boxes[:, 2:]))
        one, other = KDTree(boxes[:, :2]).query_pairs(reach, output_type="ndarray").T
        most = np.where(parasite[one] & parasite[other], 0.2, 0.5)
        same = overlap(boxes[one], boxes[other]) > most
        keep[np.where(merit[one] < merit[other], one, other)[same]] = False
    return keep


def _cores(length: int) -> list[tuple[int, int]]:
    count = -(-length // CORE)
    step = 16 * -(-length // (16 * count))
    return [(start, min(start + step, length)) for start in range(0, length, step)]


def _resized(image: Floats, scale: float) -> Floats:
    how = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=how))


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

    def _view(self, field: Complexes, pixel_um: float, tint: Floats | None) -> View:
        """The field at the model's own pixel size."""
        self.check_pixel(pixel_um)
        if abs((scale := pixel_um / self.info.pixel_um) - 1) > 0.01:
            field = _resized(as_pairs(field), scale).view("c8")[..., 0]
            pixel_um = self.info.pixel_um
        return View.of(field, pixel_um, tint)

    def _tile(self, view: View, rows: tuple[int, int], columns: tuple[int, int]) -> Floats:
        """A row for each object: box, objectness, the odds of each Label, and of each Stage."""
        top, left = max(rows[0] - HALO, 0), max(columns[0] - HALO, 0)
        part = view.part(top, rows[1] + HALO, left, columns[1] + HALO)
        tile = part.green_planes() if self.info.format == 1 else part.planes()
        boxes, objectness, odds, *stages = self._session.run(None, {"planes": tile[None]})
        boxes[:, :2] += (left, top)
        middle = np.array([sum(columns), sum(rows)]) / 2
        reach = np.array([columns[1] - columns[0], rows[1] - rows[0]]) / 2 + SLACK
        own = (np.abs(boxes[:, :2] - middle) < reach).all(axis=1)
        found = own & (objectness * (1 - odds[:, -1]) > LEAST_BELIEF) & (odds[:, -1] < 0.5)
        return np.column_stack([boxes, objectness, odds[:, :-1], *stages])[found]

    def _look(self, view: View) -> tuple[Cells, dict[int, Stage]]:
        """One look, in which no cell is yet labelled infected."""
        tiles = product(*map(_cores, view.field.shape))
        found = np.concatenate(in_parallel(lambda tile: self._tile(view, *tile), tiles))
        belief = found[:, 5:9].sum(axis=1)
        parasite = found[:, 5 + Label.infected] >= 0.5 * belief
        found = found[unique(found[:, :4], found[:, 4] * belief, parasite)]
        found = found[((found[:, :2] >= 0) & (found[:, :2] < view.field.shape[::-1])).all(axis=1)]
        odds, stages = found[:, 5:9], found[:, 9:]
        healthy, infected, white, platelet = (odds / odds.sum(axis=1, keepdims=True)).T
        kinds = np.array([Label.healthy, Label.white_cell, Label.platelet])
        labels = kinds[np.argmax([healthy + infected, white, platelet], axis=0)]
        staged = np.flatnonzero(stages.any(axis=1) & (labels <= Label.infected)).tolist()
        return (
            table(found[:, :4] * view.pixel_um, labels, infected),
            {row: list(Stage)[stages[row].argmax()] for row in staged},
        )

    def _find(self, view: View) -> tuple[Cells, dict[int, Stage]]:
        """A score changes with the way that a cell lies, so a close call gets three more looks."""
        cells, stages = self._look(view)
        scores = cells["score"]
        close = np.flatnonzero((scores > CLOSE[0]) & (scores < CLOSE[1]) & (self.info.format > 1))
        for rows in (close[n : n + CLOSE_AT_ONCE] for n in range(0, len(close), CLOSE_AT_ONCE)):
            turned = Squares.round(view, cells[rows]).turned()
            looks = [scores[rows], *turned.scores(self._look(turned.row())[0]).reshape(3, -1)]
            scores[rows] = expit(np.nanmean(logit(np.clip(looks, 1e-4, 1 - 1e-4)), axis=0))
        cells["label"][scores >= self.info.threshold] = Label.infected
        return cells, stages

    def find(
        self, field: Complexes, pixel_um: float, tint: Floats | None = None
    ) -> tuple[Cells, dict[int, Stage]]:
        """`detect`, and the stage proposed for each row that may hold a parasite."""
        return self._find(self._view(field, pixel_um, tint))

    def detect(self, field: Complexes, pixel_um: float, tint: Floats | None = None) -> Cells:
        """The cells of a complex field that is 1 on empty glass.

        `tint` is (2, h, w) over the same area: the density in red and in blue, less that in green.
        """
        return self.find(field, pixel_um, tint)[0]

    def _unmistakable(self, scores: Floats) -> int:
        return int((scores >= (self.info.unmistakable or self.info.threshold)).sum())

    def _deposit(self, view: View, cells: Cells, contrast: float) -> Deposit:
        trial, specks_per_cell = specks_on_clean_cells(view, cells, contrast)
        scores = trial.scores(self._find(trial.row())[0] if len(trial.waves) else cells[:0])
        return Deposit(
            specks_per_cell=specks_per_cell,
            tried=len(scores),
            flagged=int((scores >= self.info.threshold).sum()),
            unmistakable=self._unmistakable(scores),
        )

    def _measured(self, colouring: Colouring) -> Measured:
        if self.info.performance is None:
            raise ScopeError(f"The model '{self.info.name}' is not measured. Export it again.")
        most = self.info.performance.false_positive_rate.high
        only = Measured(performance=self.info.performance, unmistakable_by_chance=most)
        return self.info.measured.get(colouring, only)

    def read(
        self,
        field: Complexes,
        pixel_um: float,
        tint: Floats | None = None,
        colouring: Colouring = Colouring.centre,
    ) -> Reading:
        """The cells, and what they are worth as evidence.

        Colour frames of a kind that the model was never measured with are not used.
        """
        if tint is None or colouring not in self.info.measured:
            tint, colouring = None, Colouring.none
        view = self._view(field, pixel_um, tint)
        cells, stages = self._find(view)
        seen = clarity(view.field, view.pixel_um, cells) if is_red(cells).any() else None
        if (findings := unfamiliar(looks(field, pixel_um, cells), seen)) or not seen:
            return Reading(cells, stages, findings, None)
        evidence = FieldEvidence(
            red_cells=int(is_red(cells).sum()),
            candidates=int((cells["label"] == Label.infected).sum()),
            unmistakable=self._unmistakable(cells["score"]),
            colouring=colouring,
            measured=self._measured(colouring),
            clarity=seen,
            deposit=self._deposit(view, cells, seen.contrast),
        )
        return Reading(cells, stages, [], evidence)
