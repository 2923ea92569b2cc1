"""What `train-blasts` does: a teacher, the network, and a threshold from cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from scope_daemon.arrays import Floats
from scope_daemon.cells import WhiteKind
from scope_daemon.detection.blasts import in_four_turns
from scope_daemon.errors import ScopeError
from scope_daemon.training.white_cells.crops import NORMAL_KINDS, Crop, folds
from scope_daemon.training.white_cells.learning import RESNET, Design, Trained, plain_view, train
from scope_daemon.training.white_cells.together import Advance

TEACHERS_EPOCHS = 60
TWINS = 3
BLASTS_MISSED = 0.1
MATURE_FLAGGED = 0.05
SETTINGS = {
    "On glass": (False, True),
    "On black at their true size": (True, True),
    "On black with no size": (True, False),
}


def thirds(crops: Sequence[Crop], seed: int) -> list[set[str]]:
    """The subjects that each twin does not learn from."""
    named = [crop for crop in crops if crop.subject]
    dealt = list(zip(named, folds(named, TWINS, seed), strict=True))
    return [{str(crop.subject) for crop, fold in dealt if fold == n} for n in range(TWINS)]


def _without(design: Design, subjects: set[str]) -> Design:
    return replace(design, learns_from=lambda crop: crop.subject not in subjects)


def _blasts_and_mature(crops: Sequence[Crop], subjects: set[str], on_black: bool) -> list[Crop]:
    own = (crop for crop in crops if crop.subject in subjects and crop.on_black == on_black)
    return [crop for crop in own if crop.label in ("blast", "normal", *NORMAL_KINDS)]


def _setting_the_threshold(crops: Sequence[Crop], subjects: set[str]) -> list[Crop]:
    found = _blasts_and_mature(crops, subjects, on_black=False)
    if len({crop.label == "blast" for crop in found}) < 2:
        raise ScopeError("--calibrate needs blasts and mature cells on glass of several subjects.")
    return found


def log_odds(model: Trained, crops: Sequence[Crop], sized: bool = False) -> Floats:
    views = np.stack([plain_view(crop, sized) for crop in crops])
    logits = in_four_turns(model.look, views)[:, :-1]
    blast = model.info.kinds.index(WhiteKind.blast)
    odds: Floats = logits[:, blast] - np.logaddexp.reduce(np.delete(logits, blast, 1), axis=1)
    return odds


def threshold(scores: Floats, crops: Sequence[Crop]) -> float:
    """Midway between missing too many blasts and flagging too many mature cells."""
    blast = np.array([crop.label == "blast" for crop in crops])
    highest = np.quantile(scores[blast], BLASTS_MISSED)
    return float(highest + np.quantile(scores[~blast], 1 - MATURE_FLAGGED)) / 2


def made(
    design: Design,
    crops: Sequence[Crop],
    epochs: int,
    seed: int,
    advance: Advance = lambda _: None,
    teachers_weights: Path | None = None,
    calibrate: bool = False,
) -> list[Trained]:
    """The network, and if it is calibrated, its twins that each left out one of `thirds`."""
    left_out = thirds(crops, seed) if calibrate else []
    unseen = [_setting_the_threshold(crops, subjects) for subjects in left_out]
    teacher = None
    if teachers_weights:
        resnet = Design(RESNET, "rgb", teachers_weights, lambda crop: not crop.on_black)
        teacher = train([resnet], crops, min(epochs, TEACHERS_EPOCHS), seed)[0].network
    designs = [design, *(_without(design, subjects) for subjects in left_out)]
    models = train(designs, crops, epochs, seed, advance, teacher)
    if calibrate:
        scores = [log_odds(*pair) for pair in zip(models[1:], unseen, strict=True)]
        shift = threshold(np.concatenate(scores), [crop for part in unseen for crop in part])
        for network, info in models:
            *_, last = (layer for layer in network.modules() if isinstance(layer, nn.Linear))
            last.bias.data[info.kinds.index(WhiteKind.blast)] -= shift
    return models


def how_the_twins_did(twins: Sequence[Trained], crops: Sequence[Crop], seed: int) -> Iterator[str]:
    for twin, subjects in zip(twins, thirds(crops, seed), strict=False):
        for setting, (on_black, sized) in SETTINGS.items():
            if unseen := _blasts_and_mature(crops, subjects, on_black):
                blast = np.array([crop.label == "blast" for crop in unseen])
                flagged = log_odds(twin, unseen, sized) > 0
                yield (
                    f"{setting}, a twin flags {flagged[blast].sum()} of {blast.sum()} blasts "
                    f"and {flagged[~blast].sum()} of {(~blast).sum()} mature cells of "
                    f"{len({crop.subject for crop in unseen})} subjects that it left out."
                )
