"""Stages of convolutions, and what each of the malaria paper's three variants feeds them."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from scope_daemon.detection.planes import BLUE, IMAGINARY, MODULI, REAL, RED
from scope_daemon.training.algebra import ALGEBRAS, Block

Variant = Literal["intensity", "real", "complex"]
Layout = tuple[tuple[int, ...], ...]
"""The real channels of each convolution, in stages that each halve the resolution."""


def backbone(
    layout: Layout,
    algebra: str,
    inputs: int,
    first_stride: int,
    pool: Callable[[int], nn.Module] | None = None,
    widening: float = 1,
) -> tuple[nn.ModuleList, list[int]]:
    """The stages, and the real channels that each gives. With no `pool`, convolutions stride."""
    stages, widths, size = nn.ModuleList(), [], len(ALGEBRAS[algebra])
    for number, stage in enumerate(layout):
        layers = [pool(2)] if number and pool else []
        for depth, width in enumerate(stage, 1):
            stride = 1 if layers else 2 if number else first_stride
            outputs = round(width * widening / size)
            if (number, depth) == (len(layout) - 1, len(stage)):
                # On the CPU, a dilated bfloat16 convolution of other widths can give NaN gradients.
                outputs = round(outputs * size / 16) * 16 // size
            layers.append(Block(algebra, inputs, outputs, 2 + stride, stride))
            inputs = outputs
        stages.append(nn.Sequential(*layers))
        widths.append(inputs * size)
    return stages, widths


INPUTS: dict[Variant, int] = {"intensity": 6, "real": 7, "complex": 4}
"""The channels that `channels` gives. Those of the complex variant are complex."""


def channels(planes: Tensor, variant: Variant) -> Tensor:
    if variant == "complex":
        return planes
    stain = [planes[:, plane] for plane in (*MODULI, RED, BLUE)]
    phase = [torch.atan2(planes[:, IMAGINARY], planes[:, REAL] + 1)] if variant == "real" else []
    return torch.stack(stain + phase, 1)
