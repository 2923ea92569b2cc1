"""Set a detector's cells against the truth, one row for each true or added red cell."""

import hashlib
from collections.abc import Callable

import numpy as np

from scope_daemon.arrays import Array, Floats
from scope_daemon.cells import Cells, Label, Stage, boxes, is_red
from scope_daemon.detection.detector import Detector, DetectorInfo, overlap
from scope_daemon.detection.film_quality import clarity
from scope_daemon.errors import ScopeError
from scope_daemon.performance import Colouring
from scope_daemon.threads import in_parallel
from scope_daemon.training.sets.coco import IGNORED, Example

ADDED = -1
ROW = np.dtype(
    [
        ("source", object),
        ("patient", object),
        ("phase_rad", "f4"),
        ("shortfalls", "f4", 3),
        ("complete", "?"),
        ("typical", "?"),
        ("sure", "?"),
        ("cell", object),
        ("truth", "i1"),
        ("stage", object),
        ("overlap", "f4"),
        ("score", "f4"),
        ("proposed", object),
    ]
)
"""`truth` is healthy, infected or ADDED. A true cell that nothing matched has the score -1.

`sure` is false where a cell without a box may well be infected."""
SAME_CELL = 0.3
"""The least overlap at which a box is taken to show a true cell."""


def patient_hash(patient: str) -> str:
    return hashlib.sha256(patient.encode()).hexdigest()[:10]


def check_unseen(info: DetectorInfo, examples: list[Example]) -> None:
    seen = sorted({e.patient for e in examples if patient_hash(e.patient) in info.seen_patients})
    if seen:
        raise ScopeError(
            f"The model was trained or tuned on {len(seen)} of the test patients, such as "
            f"'{seen[0]}'. Test it on others."
        )


def match(true_boxes: Floats, found_boxes: Floats) -> tuple[Array, Floats]:
    """Pair boxes off, best overlap first.

    For each true box: the found one or -1, and the overlap.
    """
    overlaps = overlap(true_boxes[:, None], found_boxes)
    partner, taken = np.full(len(true_boxes), -1), set()
    for true, found in sorted(
        np.argwhere(overlaps >= SAME_CELL).tolist(), key=lambda p: -overlaps[*p]
    ):
        if partner[true] < 0 and found not in taken:
            partner[true] = found
            taken.add(found)
    return partner, np.pad(overlaps, ((0, 0), (0, 1)))[np.arange(len(partner)), partner]


def score_cells(example: Example, cells: Cells, stages: dict[int, Stage]) -> Array:
    image = example.image
    proposed = [*(stages.get(row) for row in np.flatnonzero(is_red(cells)).tolist()), None]
    cells = cells[is_red(cells)]
    found, scores = boxes(cells) / image.pixel_um, np.append(cells["score"], -1)
    red = np.flatnonzero(np.isin(example.labels, (Label.healthy, Label.infected)))
    partner, overlaps = match(example.boxes[red], found)
    ignored = example.boxes[example.labels == IGNORED]
    hidden = (np.abs(found[:, None, :2] - ignored[:, :2]) < ignored[:, 2:] / 2).all(-1).any(-1)
    shortfalls = (
        clarity(example.field(), image.pixel_um, cells).shortfalls if len(cells) else (0, 0, 0)
    )
    about = (
        *(image.source, example.patient, image.phase_rad or np.nan, shortfalls),
        *(image.complete, image.typical, image.complete or Label.infected not in example.labels),
    )
    rows = [
        (
            *about,
            example.cells[n],
            example.labels[n],
            example.stages[n],
            share,
            scores[m],
            proposed[m],
        )
        for n, m, share in zip(red, partner, overlaps, strict=True)
    ]
    # Where the truth is incomplete, a cell with no box is a healthy one that nobody marked.
    kind, share = (ADDED, 0) if image.complete else (Label.healthy, 1)
    rows += [
        (*about, f"{image.id}/found/{m}", kind, None, share, scores[m], proposed[m])
        for m in np.setdiff1d(np.flatnonzero(~hidden), partner)
    ]
    return np.array(rows, ROW)


def score_set(
    detector: Detector,
    examples: list[Example],
    colouring: Colouring | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Array:
    """With these colour frames, or by default with each field's best."""

    def scored(example: Example) -> Array:
        tint = example.tint(colouring or example.best_colouring)
        found = detector.find(example.field(), example.image.pixel_um, tint)
        advance()
        return score_cells(example, *found)

    return np.concatenate([np.empty(0, ROW), *in_parallel(scored, examples)])
