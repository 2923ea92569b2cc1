"""The cells that the first look is unsure or wrong about, as batches for the closer look."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scope_daemon.arrays import Array, Floats
from scope_daemon.cells import Label
from scope_daemon.detection.detector import overlap
from scope_daemon.detection.planes import planes
from scope_daemon.errors import ScopeError
from scope_daemon.optics.pupil import phasor
from scope_daemon.training.batches import Batches, restained
from scope_daemon.training.coco import IGNORED, Example
from scope_daemon.training.faster_rcnn import CLOSER_SIDE, DOUBT, FasterRcnn

BATCH = 96
CASE = np.dtype([("example", "i4"), ("x", "i4"), ("y", "i4"), ("infected", "?"), ("score", "f4")])
PIECE = 1024


def _cases(network: FasterRcnn, example: Example, stored: Floats, number: int) -> Array:
    device = network.anchors.device
    amplitude, phase = torch.tensor(stored).float().numpy()
    found = []
    for top in range(0, len(phase), PIECE):
        for left in range(0, phase.shape[1], PIECE):
            piece = np.s_[top : top + PIECE, left : left + PIECE]
            tile = torch.from_numpy(planes(amplitude[piece] * phasor(phase[piece])))[None].to(
                device
            )
            tile = functional.pad(tile, (0, -tile.shape[3] % 16, 0, -tile.shape[2] % 16))
            looked = network.first_look(tile.contiguous(memory_format=torch.channels_last))
            found.append(
                torch.column_stack(looked[::2]).cpu().numpy()[:-1] + np.eye(9)[:2].T @ (left, top)
            )
    boxes, odds = np.split(np.concatenate(found), [4], axis=1)
    overlaps = np.pad(overlap(boxes[:, None], example.boxes), ((0, 0), (0, 1)))
    best = overlaps.max(axis=1)
    label = np.append(example.labels, Label.healthy)[overlaps.argmax(axis=1)]
    infected = (best >= 0.5) & (label == Label.infected)
    whole = (
        np.abs(boxes[:, :2] - np.array(phase.shape[::-1]) / 2) + 0.45 * boxes[:, 2:]
        < np.array(phase.shape[::-1]) / 2
    ).all(axis=1)
    clear = (best < 0.25) | ~np.isin(label, (Label.infected, IGNORED))
    cases = np.empty(len(boxes), CASE)
    cases["example"], (cases["x"], cases["y"]) = number, boxes[:, :2].T
    cases["infected"], cases["score"] = infected, odds[:, Label.infected]
    return cases[(infected & whole) | clear]


def find_cases(network: FasterRcnn, batches: Batches) -> Array:
    network.eval()
    with torch.no_grad():
        return np.concatenate(
            [
                _cases(network, example, batches.stored(n), n)
                for n, example in enumerate(batches.examples)
            ]
        )


class Doubtful:
    def __init__(self, cases: Array, batches: Batches, seed: int) -> None:
        self._cases, self._stored, self._seed = cases, batches.stored, seed
        infected, score = cases["infected"], cases["score"].astype(float)
        if infected.all() or not infected.any():
            raise ScopeError(
                "The detector found no infected and healthy cells to learn from. Train "
                "for more steps."
            )
        # The weight ignores the label. Drawing the first look's mistakes more often would leave
        # little but wrong labels to learn from.
        weight = np.where(score > DOUBT, 1, 0.04)
        self._cumulative = np.cumsum(weight)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self._seed, step, 1])
        cases = self._cases[
            np.searchsorted(self._cumulative, rng.random(BATCH) * self._cumulative[-1])
        ]
        crops, half = [], CLOSER_SIDE // 2
        for case, (right, down, turns, flip) in zip(
            cases.tolist(), rng.integers(0, (3, 3, 4, 2), (BATCH, 4)).tolist(), strict=True
        ):
            stored = self._stored(case[0])
            left = case[1] + right - 1 - half
            top = case[2] + down - 1 - half
            crop = stored[:, max(top, 0) : top + CLOSER_SIDE, max(left, 0) : left + CLOSER_SIDE]
            if crop.shape[1:] != (CLOSER_SIDE, CLOSER_SIDE):
                steps = np.arange(CLOSER_SIDE)
                crop = stored.take(top + steps, 1, mode="clip").take(left + steps, 2, mode="clip")
            crops.append(np.rot90(crop[:, :: 1 - 2 * flip], turns, (1, 2)))
        amplitude, phase = torch.from_numpy(np.stack(crops, axis=1)).float().numpy()
        waves = np.concatenate(
            [
                restained(rng, *part)
                for part in zip(np.split(amplitude, 8), np.split(phase, 8), strict=True)
            ]
        )
        return torch.from_numpy(planes(waves)).transpose(0, 1), torch.tensor(
            cases["infected"].copy()
        ).float()
