"""K-fold evaluation by patient."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scope_daemon.training.detector import metrics, runs
from scope_daemon.training.detector.export import Draft
from scope_daemon.training.sets.coco import Example, fold


def cross_validate(
    examples: list[Example],
    folder: Path,
    folds: int,
    recipe: runs.Recipe,
    false_positive_rate: float,
    advance: Callable[[int], None],
) -> dict[str, Any]:
    """Each fold is tested once. The next one sets the threshold, and the others train."""
    numbers, tables = fold(examples, folds), []
    for tested in range(folds):
        role = np.minimum((numbers - tested) % folds, 2)
        testing, tuning, training = (
            [e for e, own in zip(examples, role, strict=True) if own == n] for n in range(3)
        )
        run, own = recipe.on(training), folder / f"fold-{tested}"
        runs.train(run, training, own, runs.stepper(advance))
        draft = Draft.of(own, tuning).measured(tuning, testing, false_positive_rate)
        draft.save(own / "model.onnx")
        tables.append(metrics.paper_table(next(iter(draft.rows.values())), draft.info.threshold))
    spread = {key: [table[key] for table in tables] for key in tables[0]}
    return {
        "folds": tables,
        "mean": {key: float(np.mean(values)) for key, values in spread.items()},
        "standard_deviation": {key: float(np.std(spread[key], ddof=1)) for key in ("tpr", "tnr")},
    }
