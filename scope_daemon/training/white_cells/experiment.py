"""The leukemia paper's experiment: every algebra and encoding on the same repeated splits."""

import csv
import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import ttest_rel

from scope_daemon.arrays import Mask
from scope_daemon.detection.blasts import Verdict
from scope_daemon.detection.cell_views import Encoding
from scope_daemon.errors import ScopeError
from scope_daemon.files import write_bytes
from scope_daemon.training.white_cells.crops import MEANINGS, Crop, folds
from scope_daemon.training.white_cells.learning import Design, judge, train
from scope_daemon.training.white_cells.network import FOUR_DIMENSIONAL
from scope_daemon.training.white_cells.together import Advance

ENCODINGS: tuple[Encoding, ...] = ("rgb", "hsv")
CONFIGURATIONS = [Design(*pair) for pair in product(("real", *FOUR_DIMENSIONAL), ENCODINGS)]
Scores = dict[str, list[float]]
"""Each configuration's balanced accuracy, repeat by repeat."""


def training_part(crops: Sequence[Crop], split: str, repeat: int, seed: int) -> Mask:
    """A random half as in the paper, or two thirds of the subjects.

    By subject, three repeats in a row hold out each one once.
    """
    if split == "random":
        order = np.random.default_rng([seed, repeat]).permutation(len(crops))
        part = np.less(order, len(crops) // 2)
    elif any(crop.subject for crop in crops):
        part = np.not_equal(folds(crops, 3, seed + repeat // 3), repeat % 3)
    else:
        raise ScopeError("A split by subject needs names like c-nmc's, or class/subject/ folders.")
    blast = np.array([crop.label == "blast" for crop in crops])
    if not all(blast[side].any() and not blast[side].all() for side in (part, ~part)):
        raise ScopeError("A split left one class out. Give more crops or subjects of each.")
    return part


def balanced_accuracy(crops: Sequence[Crop], found: Sequence[Verdict]) -> float:
    """The mean over the labels of the share that is rightly named."""
    right = defaultdict(list)
    for crop, verdict in zip(crops, found, strict=True):
        right[MEANINGS[crop.label]].append(verdict.kind in MEANINGS[crop.label])
    return float(np.mean([np.mean(hits) for hits in right.values()]))


def run(
    crops: Sequence[Crop],
    designs: Sequence[Design],
    folder: Path,
    split: str,
    repeats: int,
    epochs: int,
    seed: int,
    advance: Advance,
) -> Scores:
    folder.mkdir(parents=True, exist_ok=True)
    digest = zlib.crc32(repr([(zlib.crc32(c.rgb.tobytes()), c.label) for c in crops]).encode())
    settings = {"split": split, "epochs": epochs, "seed": seed, "crops": digest}
    path = folder / "scores.json"
    saved: Any = (
        json.loads(path.read_bytes()) if path.exists() else {"settings": settings, "scores": {}}
    )
    if saved["settings"] != settings:
        raise ScopeError(
            f"{folder} holds an experiment with other settings or crops. Choose another folder."
        )
    scores: Scores = saved["scores"]
    names = {f"{d.algebra} {d.encoding}" + (" pretrained" if d.weights else ""): d for d in designs}
    for repeat in range(repeats):
        if due := [name for name in names if len(scores.setdefault(name, [])) <= repeat]:
            part = training_part(crops, split, repeat, seed)
            seen, unseen = list(compress(crops, part)), list(compress(crops, ~part))
            models = train([names[name] for name in due], seen, epochs, seed + repeat, advance)
            for name, found in zip(due, judge(models, unseen), strict=True):
                scores[name].append(balanced_accuracy(unseen, found))
            write_bytes(path, json.dumps(saved, indent=1).encode())
        else:
            advance(1)
    return {name: values[:repeats] for name, values in scores.items() if len(values) >= repeats}


def _p_value(one: list[float], other: list[float]) -> str:
    return f"{ttest_rel(one, other).pvalue:.3f}" if np.std(np.subtract(one, other)) > 1e-9 else ""


def write_figures(scores: Scores, folder: Path) -> str:
    """Write box plots and every pair's paired t-test, and return a table in Markdown."""
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.boxplot([100 * np.array(values) for values in scores.values()], tick_labels=list(scores))
    axes.set_ylabel("Balanced accuracy, %")
    axes.tick_params(axis="x", labelrotation=60)
    figure.savefig(folder / "box-plots.png", dpi=120)
    tests = [
        ["", *scores],
        *(
            [name, *(_p_value(one, other) for other in scores.values())]
            for name, one in scores.items()
        ),
    ]
    with (folder / "t-tests.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(tests)
    lines = [
        "| Configuration | Mean % | Range % | p against real, same encoding |",
        "|---|---|---|---|",
    ]
    for name, values in scores.items():
        p_value = _p_value(values, scores[f"real {name.split()[1]}"])
        lines.append(
            f"| {name} | {100 * np.mean(values):.1f} | {100 * min(values):.1f} to "
            f"{100 * max(values):.1f} | {p_value} |"
        )
    return "\n".join(lines)
