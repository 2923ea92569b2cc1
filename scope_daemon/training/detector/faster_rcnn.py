"""The malaria paper's Faster-RCNN, in its three variants and two sizes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scope_daemon.cells import Label, Stage
from scope_daemon.training.algebra import Block
from scope_daemon.training.detector.backbone import INPUTS, Variant, backbone, channels
from scope_daemon.training.detector.presets import PRESETS, Preset
from scope_daemon.training.detector.refinement import DOUBT, Refinement, crops_at

BACKGROUND = len(Label)
REFINEMENT_WEIGHT = 0.7
"""Its share of a doubtful cell's log-odds. The two heads err differently, so both have a say."""


def decode(reference: Tensor, deltas: Tensor) -> Tensor:
    """Move and resize (..., 4) boxes given as centre x, centre y, width and height."""
    centre = reference[..., :2] + deltas[..., :2] * reference[..., 2:]
    return torch.cat([centre, reference[..., 2:] * deltas[..., 2:].clamp(-2, 2).exp()], -1)


def encode(reference: Tensor, boxes: Tensor) -> Tensor:
    shift = (boxes[..., :2] - reference[..., :2]) / reference[..., 2:]
    return torch.cat([shift, (boxes[..., 2:] / reference[..., 2:]).log()], -1)


class FasterRcnn(nn.Module):
    """Takes the planes of `detection.planes`. Boxes are in the pixels of the field."""

    anchors: Tensor

    def __init__(self, preset: Preset, variant: Variant, widening: float = 1) -> None:
        super().__init__()
        self.preset, self.variant = preset, variant
        pool = nn.AvgPool2d if variant == "complex" else nn.MaxPool2d
        stages, widths = backbone(
            preset.stages,
            "complex" if variant == "complex" else "real",
            INPUTS[variant],
            2 if preset.strided else 1,
            None if preset.strided else pool,
            widening,
        )
        self.stages = nn.Sequential(*stages)
        self.stride = 2 ** (len(stages) + (1 if preset.strided else -1))
        self.register_buffer("anchors", torch.tensor(preset.anchors).float(), persistent=False)
        gap = preset.rpn_dilation
        self.rpn = nn.Sequential(nn.Conv2d(widths[-1], preset.rpn_width, 3, 1, gap, gap), nn.ReLU())
        self.rpn_out = nn.Conv2d(preset.rpn_width, 5 * len(preset.anchors), 1)
        with torch.no_grad():
            assert self.rpn_out.bias is not None
            self.rpn_out.bias[: len(preset.anchors)] = -3

        layers: list[nn.Module] = []
        inputs, side = widths[-1], preset.grid
        for width in preset.head_convs:
            layers.append(Block("real", inputs, width, padding=0))
            inputs, side = width, side - 2
        self.head_convs = nn.Sequential(*layers, nn.Flatten())
        # A small backbone sees little, so its head also gets what the proposal network saw there.
        self.with_context = preset.strided
        layers, inputs = [], inputs * side**2 + self.with_context * preset.rpn_width
        for width in preset.head_dense:
            layers += [nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(preset.dropout)]
            inputs = width
        self.head = nn.Sequential(*layers, nn.Linear(inputs, BACKGROUND + 1 + 4))
        self.refinement = Refinement(preset.refinement, variant) if preset.refinement else None

    def features(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """The map that regions are pooled from, and the proposal network's."""
        if not self.preset.strided:
            planes = functional.interpolate(planes, scale_factor=2.0, mode="bilinear")
        fine = self.stages(channels(planes, self.variant))
        return fine, self.rpn(fine)

    def objectness(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, A, h, w) and box deltas (B, A, h, w, 4) for the A anchors."""
        out, count = self.rpn_out(context).float(), len(self.anchors)
        return out[:, :count], out[:, count:].unflatten(1, (count, 4)).movedim(2, -1)

    def anchor_boxes(self, kind: Tensor, row: Tensor, column: Tensor) -> Tensor:
        centres = (torch.stack([column, row], -1) + 0.5) * self.stride
        return torch.cat([centres, self.anchors[kind]], -1)

    def propose(
        self, logits: Tensor, deltas: Tensor, tiles: int = 1
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The local peaks of objectness: each one's image, box and objectness."""
        scores = logits.sigmoid()
        peaks = scores == functional.max_pool2d(scores, 3, 1, 1)
        image, kind, row, column = (peaks & (scores > self.preset.least_objectness)).nonzero().T
        scores = scores[image, kind, row, column]
        best = scores.argsort(descending=True)[: tiles * self.preset.proposals]
        boxes = decode(self.anchor_boxes(kind, row, column), deltas[image, kind, row, column])
        return image[best], boxes[best], scores[best]

    def classify(
        self, fine: Tensor, context: Tensor, image: Tensor, boxes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each region's class logits and box deltas."""
        steps = torch.linspace(-0.55, 0.55, self.preset.grid, device=boxes.device)
        x, y = (boxes[:, n, None] + steps * boxes[:, n + 2, None] for n in (0, 1))
        pooled = _look_up(fine, self.stride, image[:, None, None], y[:, :, None], x[:, None])
        summary = self.head_convs(pooled.permute(0, 3, 1, 2))
        if self.with_context:
            around = _look_up(context, self.stride, image, boxes[:, 1], boxes[:, 0])
            summary = torch.cat([summary, around], 1)
        out = self.head(summary).float()
        return out[:, : BACKGROUND + 1], 0.2 * out[:, BACKGROUND + 1 :]

    def detect(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For one tile: boxes (N, 4), objectness (N,) and class probabilities (N, 5)."""
        fine, context = self.features(planes)
        image, boxes, objectness = self.propose(*self.objectness(context))
        # One empty region keeps the head's convolutions defined on bare glass.
        image, objectness = functional.pad(image, (0, 1)), functional.pad(objectness, (0, 1))
        boxes = functional.pad(boxes, (0, 0, 0, 1), value=1.0)
        logits, deltas = self.classify(fine, context, image, boxes)
        return decode(boxes, deltas), objectness, logits.softmax(1)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`detect`, with whatever may be infected judged again, and the (N, 4) odds of its stages.

        A schizont that was half taken for a white cell gets the second judgement too.
        """
        boxes, objectness, odds = self.detect(planes)
        stages = odds.new_zeros(odds.shape[0], len(Stage))
        if self.refinement is None:
            return boxes, objectness, odds, stages
        infected = odds[:, Label.infected] + 1e-7
        others = odds[:, [Label.healthy, Label.white_cell, Label.platelet]] + 1e-7
        rest = others.sum(1)
        # The last region is the empty one. It is always taken, for the same reason.
        in_doubt = functional.pad((infected[:-1] > DOUBT).float(), (0, 1), value=1.0)
        doubtful = in_doubt.nonzero()[:, 0]
        torch._check(doubtful.shape[0] > 0)  # type: ignore[no-untyped-call]
        own = boxes[doubtful]
        second, stage = self.refinement(crops_at(planes, own[:, :2]), own[:, 2:])
        logits = (infected / rest).log()
        both = torch.lerp(logits[doubtful], second, REFINEMENT_WEIGHT)
        logits = logits.scatter(0, doubtful, both)
        others = others * ((infected + rest) / rest * (-logits).sigmoid())[:, None]
        infected = (infected + rest) * logits.sigmoid()
        odds = torch.cat([others[:, :1], infected[:, None], others[:, 1:], odds[:, BACKGROUND:]], 1)
        places = doubtful[:, None].expand_as(stage)
        return boxes, objectness, odds, stages.scatter(0, places, stage.softmax(1))


def _look_up(features: Tensor, stride: int, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """(..., C): the features nearest to points of the input."""
    _, depth, rows, columns = features.shape
    row = (y / stride).long().clamp(min=0).clamp(max=rows - 1)
    column = (x / stride).long().clamp(min=0).clamp(max=columns - 1)
    flat = features.permute(0, 2, 3, 1).reshape(-1, depth)
    return functional.embedding((image * rows + row) * columns + column, flat)


def parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def build(preset: str, variant: Variant) -> FasterRcnn:
    """The real variants are made as wide as gives them the complex one's number of parameters."""
    if variant == "complex":
        return FasterRcnn(PRESETS[preset], variant)
    with torch.device("meta"):
        target = parameter_count(FasterRcnn(PRESETS[preset], "complex"))
        widening = min(
            np.arange(0.7, 1.0, 0.01).tolist(),
            key=lambda w: abs(parameter_count(FasterRcnn(PRESETS[preset], variant, w)) - target),
        )
    return FasterRcnn(PRESETS[preset], variant, widening)
