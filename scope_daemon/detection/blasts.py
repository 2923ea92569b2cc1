"""Name white cells, and score them by their likeness to blasts."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from scope_daemon.arrays import Array, Floats
from scope_daemon.cells import WhiteKind
from scope_daemon.detection.cell_finder import CellFinder, is_a_field
from scope_daemon.detection.cell_views import Encoding, encode, network_input, view
from scope_daemon.detection.cutouts import cut_out
from scope_daemon.detection.models import SHIPPED, open_model

DEFAULT_MODEL = SHIPPED / "blasts.onnx"
SMALLEST_SIDE = 16
NO_CELL = "No white cell was found."


class BlastInfo(BaseModel, frozen=True):
    """Format 2 gives a logit for each of `kinds`, and a last one for no white cell.

    Format 1 gives one logit, for a blast, of a cell that `cutouts.cut_out` has prepared.
    """

    format: Literal[1, 2] = 1
    job: Literal["blast likeness"]
    algebra: str
    encoding: Encoding
    threshold: float = 0.5
    kinds: tuple[WhiteKind, ...] = (WhiteKind.blast, WhiteKind.other)


class Verdict(NamedTuple):
    """A score and a kind, or else the reason why there is neither."""

    blast_score: float | None = None
    kind: WhiteKind | None = None
    reason: str | None = None


def _unreadable(rgb: Array, pixel_um: float | None) -> str | None:
    if min(rgb.shape[:2]) < SMALLEST_SIDE:
        return f"The picture is too small: it needs {SMALLEST_SIDE} pixels a side."
    sample = rgb[:: len(rgb) // SMALLEST_SIDE, :: rgb.shape[1] // SMALLEST_SIDE].astype(np.int16)
    if np.abs(sample - sample[..., 1:2]).max() <= 4:
        return "The picture has no colour, and the stain's colour is needed."
    if is_a_field(rgb, pixel_um):
        return "The picture shows a whole field. Crop one white cell, with at most 60 um of film."
    return None


def in_four_turns(look: Callable[[Array], Floats], views: Array) -> Floats:
    """Logits change with the way that a cell lies, so this is their mean over four ways."""
    back = views[:, ::-1, ::-1]
    turned = (views, views.swapaxes(1, 2), back, back.swapaxes(1, 2))
    return np.asarray(np.mean([look(np.ascontiguousarray(own)) for own in turned], axis=0))


def verdicts(logits: Floats, info: BlastInfo) -> list[Verdict]:
    """From (N, kinds + 1) logits. A cell is named a blast just when its score says so."""
    chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True), dtype=float)
    blast, present = info.kinds.index(WhiteKind.blast), chances[:, :-1].sum(axis=1)
    scores = (chances[:, blast] / np.maximum(present, 1e-9)).round(4)
    rivals = np.where(np.arange(len(info.kinds)) == blast, -1, chances[:, :-1])
    named = np.where(scores >= info.threshold, blast, rivals.argmax(axis=1))
    return [
        Verdict(score, info.kinds[kind]) if there >= 0.5 else Verdict(reason=NO_CELL)
        for score, kind, there in zip(scores.tolist(), named.tolist(), present, strict=True)
    ]


class BlastScorer:
    def __init__(self, path: Path = DEFAULT_MODEL) -> None:
        self._session, self.info, _ = open_model(path, BlastInfo)

    @cached_property
    def _finder(self) -> CellFinder:
        return CellFinder()

    def _look(self, views: Array) -> Floats:
        (logits,) = self._session.run(None, {"cells": network_input(views, self.info.encoding)})
        return np.asarray(logits)

    def judge_views(self, views: Array) -> list[Verdict]:
        """For (N, SIDE, SIDE, 3) views of cells whose place and size are known."""
        return verdicts(in_four_turns(self._look, views), self.info)

    def _judge_cutout(self, crop: Array) -> Verdict:
        if (cutout := cut_out(crop)) is None:
            return Verdict(reason=NO_CELL)
        planes = encode(cutout[None], np.full((1, 3), 255.0), self.info.encoding)
        logit = self._session.run(None, {"cells": planes})[0].item()
        return verdicts(np.array([[logit, 0, -np.inf]]), self.info)[0]

    def _judge_readable(self, crops: Sequence[tuple[Array, float | None]]) -> list[Verdict]:
        if self.info.format == 1 or not crops:
            return [self._judge_cutout(rgb) for rgb, _ in crops]
        places = self._finder.find([rgb for rgb, _ in crops])
        views = [
            view(rgb, place._replace(pixel_um=pixel_um or place.pixel_um))
            for (rgb, pixel_um), place in zip(crops, places, strict=True)
        ]
        # One look each, since crops come in thousands and four would halve the speed.
        return verdicts(self._look(np.stack(views)), self.info)

    def judge(self, crops: Sequence[tuple[Array, float | None]]) -> list[Verdict]:
        """For RGB crops of one cell each, with the size of their pixels in um where it is known."""
        reasons = [_unreadable(*crop) for crop in crops]
        readable = [crop for crop, reason in zip(crops, reasons, strict=True) if not reason]
        found = iter(self._judge_readable(readable))
        return [Verdict(reason=reason) if reason else next(found) for reason in reasons]
