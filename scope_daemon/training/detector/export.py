"""Export a detector, with its thresholds set and its performance measured."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import torch

from scope_daemon.arrays import Array
from scope_daemon.cells import Label
from scope_daemon.detection.detector import CLASSES, Detector, DetectorInfo
from scope_daemon.detection.planes import NORMALISATION, PLANES, View
from scope_daemon.errors import ScopeError
from scope_daemon.performance import Colouring
from scope_daemon.training import onnx_files
from scope_daemon.training.detector import error_rates, runs
from scope_daemon.training.detector.quantisation import quantised
from scope_daemon.training.detector.scoring import check_unseen, patient_hash, score_set
from scope_daemon.training.sets.coco import Example

LEAST_SENSITIVITY = 0.5
MOST_FALSE = 0.05
RANGE_FIELDS, RANGE_SIDE = 64, 896


def colourings(examples: list[Example]) -> list[Colouring]:
    """The kinds of colour frames that most of the fields have, best first, and then none."""
    most = [k for k in Colouring if 2 * sum(k in e.image.tints for e in examples) > len(examples)]
    return [*most, Colouring.none]


@dataclass(frozen=True)
class Draft:
    model: onnx.ModelProto
    info: DetectorInfo
    rows: dict[Colouring, Array] = field(default_factory=dict)
    """The test fields' scored cells, once it is measured."""

    @classmethod
    def of(cls, source: Path, tuning: list[Example]) -> "Draft":
        """From a run's folder, or from an exported model whose weights are to stay as they are.

        A run's 8-bit ranges come from some of the `tuning` fields with parasites.
        """
        if not source.is_dir():
            info = Detector(source).info
            return cls(onnx.load(source), info)
        run, network = runs.load(source)
        info = DetectorInfo(
            **run.model_dump(include={"preset", "variant", "pixel_um", "seen_patients"}),
            name=source.name,
            normalisation=NORMALISATION,
            classes=CLASSES,
            threshold=0.5,
            performance=None,
        )
        model = onnx_files.to_onnx(network, torch.rand(1, PLANES, 128, 160), (2, 3), "planes")
        chosen = [example for example in tuning if Label.infected in example.labels] or tuning
        views = (
            View.of(example.field(), info.pixel_um, example.tint(example.best_colouring))
            for example in chosen[:: -(-len(chosen) // RANGE_FIELDS)]
        )
        tiles = (view.part(0, RANGE_SIDE, 0, RANGE_SIDE).planes() for view in views)
        return cls(quantised(model, tiles), info)

    def save(self, path: Path) -> None:
        onnx_files.save(self.model, self.info.model_copy(update={"name": path.stem}), path)

    def measured(
        self,
        tuning: list[Example],
        testing: list[Example],
        false_positive_rate: float,
        advance: Callable[[], None] = lambda: None,
    ) -> "Draft":
        """`tuning` sets the thresholds, with the best colour frames. `testing` measures all."""
        seen = {*self.info.seen_patients, *(patient_hash(example.patient) for example in tuning)}
        info = self.info.model_copy(update={"seen_patients": tuple(sorted(seen))})
        check_unseen(info, testing)
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder) / "draft.onnx")
            detector = Detector(path)
        kinds = colourings(tuning + testing) if info.format > 1 else [Colouring.none]
        tuned = score_set(detector, tuning, kinds[0], advance)
        threshold, unmistakable = error_rates.thresholds(tuned, false_positive_rate)
        rows = {kind: score_set(detector, testing, kind, advance) for kind in kinds}
        measured = {
            kind: error_rates.measure(rows[kind], kind, threshold, unmistakable) for kind in kinds
        }
        figures = {
            "threshold": threshold,
            "unmistakable": unmistakable,
            "performance": measured[kinds[0]].performance,
            "measured": measured,
        }
        return Draft(self.model, info.model_copy(update=figures), rows)

    def check_useful(self) -> None:
        assert self.info.performance
        found = self.info.performance.sensitivity.value
        false = self.info.performance.false_positive_rate.value
        if found < LEAST_SENSITIVITY or false > MOST_FALSE:
            raise ScopeError(
                f"The model finds {found:.0%} of the test's infected cells and flags {false:.2%} "
                f"of its healthy ones, so it was not written: it must find {LEAST_SENSITIVITY:.0%} "
                f"and flag under {MOST_FALSE:.0%}. Check the labels, and train for longer or with "
                "--start-from."
            )
