"""The cells that the region head is unsure or wrong about, as batches for the refinement head."""

import math
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from scope_daemon.cells import Label
from scope_daemon.errors import ScopeError
from scope_daemon.training.detector.batches import disturbed, planes_of
from scope_daemon.training.detector.faster_rcnn import FasterRcnn, decode
from scope_daemon.training.detector.fields import Fields
from scope_daemon.training.detector.losses import overlap
from scope_daemon.training.detector.refinement import DOUBT, SIDE
from scope_daemon.training.fitting import half_precision
from scope_daemon.training.sets.coco import IGNORED

PIECE, PIECES_AT_ONCE = 896, 16
CUT, MARGIN = 96, 4
"""Pixels that are cut out to be turned, and those of the planes that take a defocus's fringes."""


class Cases(NamedTuple):
    field: Tensor
    box: Tensor
    infected: Tensor
    stage: Tensor
    score: Tensor


@torch.no_grad()
def _cases(network: FasterRcnn, fields: Fields, pieces: Tensor, side: int) -> Cases:
    """The boxes that surely hold a whole infected cell, and those that surely hold none."""
    numbers, corners = pieces[:, 0], pieces[:, 1:]
    with half_precision(pieces.device):
        fine, context = network.features(planes_of(*fields.squares(numbers, corners, side)))
        image, boxes, _ = network.propose(*network.objectness(context), len(pieces))
        logits, deltas = network.classify(fine, context, image, boxes)
    boxes, truth = decode(boxes, deltas), fields.truth(numbers, corners, side)
    true_boxes, labels = truth.boxes[image], truth.labels[image]
    best, match = overlap(boxes[:, None], true_boxes).max(1)
    label = truth.labels[image, match]
    infected = (best >= 0.5) & (label == Label.infected)
    # A box on a large parasite's own nucleus or pigment is not clear of it.
    within = ((boxes[:, None, :2] - true_boxes[..., :2]).abs() < 0.35 * true_boxes[..., 2:]).all(-1)
    clear = (best < 0.25) | ((label != Label.infected) & (label != IGNORED))
    clear &= ~(within & (labels == Label.infected)).any(1)
    boxes[:, :2] += corners[image]
    middle = fields.sizes[numbers[image]] / 2
    room = middle - (boxes[:, :2] - middle).abs()
    keep = (infected & (room > 0.45 * boxes[:, 2:]).all(1)) | (clear & (room > 0).all(1))
    stage = truth.stages[image, match].where(infected, IGNORED)
    found = numbers[image], boxes, infected, stage, logits.softmax(1)[:, Label.infected]
    return Cases(*(column[keep] for column in found))


class HardExamples:
    def __init__(self, network: FasterRcnn, fields: Fields) -> None:
        side = min(PIECE, -(-int(fields.sizes.max()) // 16) * 16)
        pieces = fields.sizes.new_tensor(
            [
                (number, *corner)
                for number, size in enumerate(fields.sizes.tolist())
                for corner in product(*(range(0, length, side) for length in size))
            ]
        )
        groups = torch.split(pieces, PIECES_AT_ONCE)
        parts = [_cases(network.eval(), fields, group, side) for group in groups]
        self._fields, self._cases = fields, Cases(*map(torch.cat, zip(*parts, strict=True)))
        if self._cases.infected.all() or not self._cases.infected.any():
            raise ScopeError(
                "The detector found no infected and healthy cells to learn from. Check that the "
                "set has both, or train for more steps."
            )
        # The weight ignores the label. Drawing the region head's mistakes more often would leave
        # little but wrong labels to learn from.
        score = self._cases.score
        weight = torch.where(score > 0.95, 0.4, torch.where(score > DOUBT / 6, 1, 0.05))
        self._cumulative = weight.double().cumsum(0)

    def batch(self, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Planes turned to any angle, each cell's size, whether it is infected, and its stage."""
        device, seen = self._cumulative.device, 2 * (SIDE + 2 * MARGIN)
        lots = torch.rand(size, device=device, dtype=torch.double) * self._cumulative[-1]
        chosen = torch.searchsorted(self._cumulative, lots)
        cases = Cases(*(column[chosen] for column in self._cases))
        corners = (cases.box[:, :2] / 2 + 0.5).long() * 2 - CUT // 2
        wave, tint = self._fields.squares(cases.field, corners, CUT)

        # Half keep their own pixels, since resampling softens the solver's ripple.
        turns, mirrored, resampled = torch.rand(3, size, device=device)
        free, noise = resampled < 0.5, torch.randn(size, 5, device=device)
        angle = math.pi / 2 * (4 * turns).where(free, (4 * turns).floor())
        cos, sin, sign = angle.cos(), angle.sin(), torch.where(mirrored < 0.5, -1, 1)
        turn = torch.stack([cos * sign, -sin, sin * sign, cos], 1).view(size, 2, 2)
        zoom = (0.08 * noise[:, :1] * free[:, None]).exp()
        shift = (0.6 * noise[:, 1:3, None]).round() * 4 / CUT
        moves = torch.cat([turn * seen / CUT / zoom[..., None], shift], 2)
        turned = [
            functional.grid_sample(
                planes,
                functional.affine_grid(moves, [size, 2, side, side], False),
                "bicubic",
                "border",
                False,
            )
            for planes, side in ((wave, seen), (tint, seen // 2))
        ]
        sizes = (turn**2 * cases.box[:, 2:, None] ** 2).sum(1).sqrt()
        sizes = sizes * zoom * (0.03 * noise[:, 3:]).exp()
        planes = disturbed(*turned)[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
        return planes, sizes, cases.infected, cases.stage
