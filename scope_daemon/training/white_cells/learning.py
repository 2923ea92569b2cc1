"""Train and export the white-cell network and the finder."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from scope_daemon.arrays import Array, Floats
from scope_daemon.cells import WhiteKind
from scope_daemon.detection.blasts import BlastInfo, Verdict, in_four_turns, verdicts
from scope_daemon.detection.cell_finder import THUMBNAIL, FinderInfo
from scope_daemon.detection.cell_views import SIDE, Encoding, Place, view
from scope_daemon.training import onnx_files
from scope_daemon.training.fitting import best_device
from scope_daemon.training.white_cells.crops import MEANINGS, NO_CELL, NORMAL_KINDS, Crop
from scope_daemon.training.white_cells.network import BlastNet, FinderNet, ResNet18
from scope_daemon.training.white_cells.together import Advance, answers, fit_together
from scope_daemon.training.white_cells.variation import CUT_OUT_UM, Pictures, encoded

BATCH = 256
RESNET = "resnet-18"
SMOOTHING = 0.04
"""Experts differ on some cells, so no label is trusted wholly."""
TEACHERS_SHARE = 0.7
BLAST_SHARE = 0.25
"""Blasts are drawn at least so often for each other cell of the same background."""
PLENTY = 600
"""A label is drawn by the root of its count, up to this. The normal kinds all count as plenty."""
ON_BLACK_WEIGHT = 2
"""Cells on black come with two labels, and would be swamped by the many of those on glass."""
NO_CELL_WEIGHT = 1.6
DRAWN_WEIGHT = 0.08


@dataclass(frozen=True)
class Design:
    algebra: str
    encoding: Encoding
    weights: Path | None = None
    """Those that a ResNet-18 starts from."""
    learns_from: Callable[[Crop], bool] = lambda _: True

    def built(self, outputs: int) -> nn.Module:
        if self.algebra == RESNET:
            return ResNet18(outputs, self.weights)
        return BlastNet(self.algebra, outputs)


class Trained(NamedTuple):
    network: nn.Module
    info: BlastInfo

    @torch.no_grad()
    def look(self, views: Array) -> Floats:
        """(N, kinds + 1) logits, as the exported model gives them."""
        device = next(self.network.parameters()).device
        parts = torch.split(torch.from_numpy(views).to(device).permute(0, 3, 1, 2), BATCH)
        logits = [self.network(encoded(part.float(), self.info.encoding)) for part in parts]
        return torch.cat(logits).cpu().numpy()


def _odds(crops: Sequence[Crop]) -> Floats:
    """How often to draw each crop. Rare labels are raised, each background has its blasts, and a
    subject counts by the root of its number of cells."""
    groups = [((crop.on_black, crop.microscope, crop.drawn), crop.label) for crop in crops]
    weights = {
        group: min(PLENTY if group[1] in NORMAL_KINDS else count, PLENTY) ** 0.5
        for group, count in Counter(groups).items()
    }
    for setting in {setting for setting, label in groups if label == "blast"}:
        rest = [w for (own, label), w in weights.items() if own == setting and label != "blast"]
        weights[setting, "blast"] = max(BLAST_SHARE * sum(rest), max(rest, default=1))
    owners = [(groups[n], crop.subject or n) for n, crop in enumerate(crops)]
    cells, totals = Counter(owners), dict.fromkeys(groups, 0.0)
    for (group, _), count in cells.items():
        totals[group] += count**0.5
    odds = np.array([weights[own[0]] / totals[own[0]] / cells[own] ** 0.5 for own in owners])
    odds *= [NO_CELL_WEIGHT if crop.label == NO_CELL else 1 for crop in crops]
    return odds * [ON_BLACK_WEIGHT if c.on_black else DRAWN_WEIGHT if c.drawn else 1 for c in crops]


def _batch_and_steps(crops: Sequence[Crop], epochs: int) -> tuple[int, int]:
    batch = min(max(len(crops) // 16, 32), BATCH)
    return batch, epochs * -(-len(crops) // batch)


def _kinds(crops: Sequence[Crop]) -> tuple[WhiteKind, ...]:
    """Those that some label names outright. Cells that are merely normal may be `other`."""
    named = {MEANINGS[crop.label] for crop in crops} | {(WhiteKind.other,)}
    return tuple(kind for kind in WhiteKind if (kind,) in named)


def train(
    designs: Sequence[Design],
    crops: Sequence[Crop],
    epochs: int,
    seed: int,
    advance: Advance = lambda _: None,
    teacher: nn.Module | None = None,
) -> list[Trained]:
    """A network of each design, all on the same batches. A teacher helps with cells on glass."""
    torch.manual_seed(seed)
    device, (batch, steps), kinds = best_device(), _batch_and_steps(crops, epochs), _kinds(crops)
    networks = [design.built(len(kinds) + 1).to(device) for design in designs]
    crops = [*crops, *(crop.red_cell for crop in crops[::2] if crop.red_cell)]
    pictures = Pictures(crops, _odds(crops), batch, device)
    right, counted, taught = (
        torch.tensor(values, device=device)
        for values in (
            [[kind in MEANINGS[crop.label] for kind in (*kinds, None)] for crop in crops],
            [[design.learns_from(crop) for crop in crops] for design in designs],
            [TEACHERS_SHARE * (not crop.on_black) for crop in crops],
        )
    )

    def loss() -> Tensor:
        chosen, views = pictures.views()
        planes = {name: encoded(views, name) for name in {"rgb", *(d.encoding for d in designs)}}
        logits = answers(networks, [planes[design.encoding] for design in designs])
        chances = logits.log_softmax(2)
        hit = chances.masked_fill(~right[chosen], -torch.inf).logsumexp(2)
        losses = -(1 - SMOOTHING) * hit - SMOOTHING * chances.mean(2)
        if teacher:
            # Halved logits bring out the teacher's second thoughts.
            with torch.no_grad():
                wanted = (answers([teacher], [planes["rgb"]]) / 2).softmax(2)
            losses = losses.lerp(-4 * (wanted * (logits / 2).log_softmax(2)).sum(2), taught[chosen])
        return (losses * counted[:, chosen]).mean(1).sum()

    fit_together(networks, loss, steps, advance)
    common = {"format": 2, "job": "blast likeness", "kinds": kinds}
    return [
        Trained(network, BlastInfo(algebra=design.algebra, encoding=design.encoding, **common))
        for network, design in zip(networks, designs, strict=True)
    ]


def plain_view(crop: Crop, sized: bool = False) -> Array:
    """As a faultless finder would show it, which can tell no size on black unless it is given."""
    zoom = CUT_OUT_UM / crop.diameter_um if crop.on_black and not sized else 1
    return view(crop.rgb, Place(0, 0, zoom * crop.pixel_um))


def judge(models: Sequence[Trained], crops: Sequence[Crop]) -> list[list[Verdict]]:
    views = np.stack([plain_view(crop) for crop in crops])
    return [verdicts(in_four_turns(model.look, views), model.info) for model in models]


def export(model: Trained, path: Path) -> None:
    graph = onnx_files.to_onnx(model.network, torch.rand(2, 4, SIDE, SIDE), (0,), "cells")
    onnx_files.save(graph, model.info, path)


def train_finder(
    crops: Sequence[Crop], epochs: int, seed: int, path: Path, advance: Advance
) -> None:
    torch.manual_seed(seed)
    device, (batch, steps) = best_device(), _batch_and_steps(crops, epochs)
    crops = [crop for crop in crops if crop.label != NO_CELL]
    network = FinderNet().to(device)
    # A cell on black is easy to find, so few are needed.
    odds = np.array([0.1 if crop.on_black else 0.4 if crop.drawn else 1 for crop in crops])
    pictures = Pictures(crops, odds, batch, device)

    def loss() -> Tensor:
        views, truth = pictures.thumbnails()
        error = (answers([network], [encoded(views, "rgb")])[0] - truth).abs()
        return 2 * error[:, :2].mean() + error[:, 2].mean()

    fit_together([network], loss, steps, advance)
    model = onnx_files.to_onnx(network, torch.rand(2, 4, THUMBNAIL, THUMBNAIL), (0,), "cells")
    onnx_files.save(model, FinderInfo(job="white-cell finder"), path)
