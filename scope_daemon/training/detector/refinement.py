"""The detector's second head, which looks again and far more closely at a doubtful cell."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from scope_daemon.cells import Stage
from scope_daemon.detection.planes import IMAGINARY, PLANES, REAL
from scope_daemon.training.detector.backbone import INPUTS, Layout, Variant, backbone, channels

SIDE = 32
"""Of a crop of the planes, whose pixels are twice as wide as the field's."""
DOUBT = 0.12
"""A cell is judged again if the region head gives "infected" this probability."""


def crops_at(planes: Tensor, centres: Tensor) -> Tensor:
    """(N, 8, SIDE, SIDE) from one tile's planes, round (N, 2) points. Edges are repeated."""
    height, width = planes.shape[2:]
    steps = torch.arange(SIDE, device=planes.device) - SIDE // 2
    x, y = (centres / 2 + 0.5).long().T
    rows = (y[:, None] + steps).clamp(min=0).clamp(max=height - 1)
    columns = (x[:, None] + steps).clamp(min=0).clamp(max=width - 1)
    pixels = (rows[:, :, None] * width + columns[:, None]).flatten()
    crops = planes.reshape(PLANES, -1).gather(1, pixels.expand(PLANES, -1))
    return crops.reshape(PLANES, -1, SIDE, SIDE).transpose(0, 1)


def _slopes(planes: Tensor) -> list[Tensor]:
    """The wave times its neighbour's conjugate gives the phase's slope, which never wraps."""
    real, imag = planes[:, REAL] + 1, planes[:, IMAGINARY]
    down = real[:, 1:] * imag[:, :-1] - imag[:, 1:] * real[:, :-1]
    across = real[..., 1:] * imag[..., :-1] - imag[..., 1:] * real[..., :-1]
    return [functional.pad(down, (0, 0, 1, 0)), functional.pad(across, (1, 0))]


def _places(sizes: Tensor) -> list[Tensor]:
    """How far out each pixel is in its cell, and in its crop. A neighbour's parasite is no sign."""
    steps = (2 * torch.arange(SIDE, device=sizes.device) + 1.0 - SIDE) ** 2
    in_cell = steps / sizes[:, 0, None, None] ** 2 + steps[:, None] / sizes[:, 1, None, None] ** 2
    in_crop = (steps + steps[:, None]).expand_as(in_cell) / (1.5 * SIDE) ** 2
    return [(2 * away.sqrt()).clamp(max=2) - 1 for away in (in_cell, in_crop)]


class Refinement(nn.Module):
    """Judges planes that are centred on cells. Like the other heads, it is real."""

    def __init__(self, layout: Layout, variant: Variant) -> None:
        super().__init__()
        self.with_phase = variant != "intensity"
        inputs = 2 + (PLANES + 2 if self.with_phase else INPUTS["intensity"])
        stages, widths = backbone(layout, "real", inputs, 1)
        self.stages = nn.Sequential(*stages)
        self.spot = nn.Conv2d(widths[-1], 1, 1)
        self.stage = nn.Conv2d(widths[-1], len(Stage), 1)

    def forward(self, planes: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of "infected" (N,) and of each stage (N, 4), for cells of (N, 2) `sizes`.

        One parasite anywhere is enough, so the strongest spot decides both.
        """
        seen = planes if self.with_phase else channels(planes, "intensity")
        added = (_slopes(planes) if self.with_phase else []) + _places(sizes)
        image = torch.cat([seen, torch.stack(added, 1)], 1)
        features = self.stages(image.contiguous(memory_format=torch.channels_last))
        spots, stages = (layer(features).float().flatten(2) for layer in (self.spot, self.stage))
        return spots[:, 0].logsumexp(1) - 4, (stages * spots.detach().softmax(2)).sum(2)
