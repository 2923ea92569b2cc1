"""The white-cell network over any algebra, the finder, and a ResNet-18 to compare with."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from scope_daemon.detection.cell_finder import THUMBNAIL
from scope_daemon.errors import ScopeError
from scope_daemon.training.algebra import ALGEBRAS, Block

FOUR_DIMENSIONAL = [name for name, table in ALGEBRAS.items() if len(table) == 4]
LAYERS = ((8, 2), (8, 2), (8, 1), (16, 2), (16, 1), (32, 2), (32, 1))
"""The hypercomplex channels and the stride of each 3 x 3 convolution."""


class BlastNet(nn.Sequential):
    """The real network has twice the channels of a quarter the size, so as many weights."""

    def __init__(self, algebra: str, outputs: int) -> None:
        if algebra not in ("real", *FOUR_DIMENSIONAL):
            raise ScopeError(
                f"There is no algebra '{algebra}'. Use real, {', '.join(FOUR_DIMENSIONAL)}."
            )
        size = len(ALGEBRAS[algebra])
        widths = [4 // size, *(width * (2 if size == 1 else 1) for width, _ in LAYERS)]
        super().__init__(
            *(
                Block(algebra, *pair, stride=stride)
                for pair, (_, stride) in zip(pairwise(widths), LAYERS, strict=True)
            ),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(size * widths[-1], outputs),
        )


class FinderNet(nn.Module):
    """Each point of a coarse map votes for a place and a size, and says what its vote is worth."""

    points: Tensor

    def __init__(self) -> None:
        super().__init__()
        layers = ((4, 16, 2), (16, 32, 2), (32, 32, 1), (32, 48, 2), (48, 48, 1), (48, 48, 1))
        self.votes = nn.Sequential(
            *(Block("real", inputs, width, stride=stride) for inputs, width, stride in layers),
            nn.Conv2d(48, 4, 1),
        )
        steps = (torch.arange(0, THUMBNAIL, 8) + 0.5) / THUMBNAIL - 0.5
        y, x = torch.meshgrid(steps, steps, indexing="ij")
        # Of two cells, the one nearer the middle is meant. 3.3 is the logarithm of a usual span.
        points = torch.stack([-8 * (x**2 + y**2), x, y, torch.full_like(x, 3.3)])
        self.register_buffer("points", points.flatten(1), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        votes = self.votes(image).float().flatten(2)
        worth = (votes[:, :1] + self.points[:1]).softmax(2)
        return (worth * (0.2 * votes[:, 1:] + self.points[1:])).sum(2)


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = _convolution(inputs, width, 3, stride)
        self.conv2, self.bn2 = _convolution(width, width, 3, 1)
        self.downsample = nn.Sequential(*_convolution(inputs, width, 1, 2) if stride > 1 else ())

    def forward(self, image: Tensor) -> Tensor:
        path = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(image)))))
        return functional.relu(path + self.downsample(image))


class ResNet18(nn.Module):
    """Its parts have torchvision's and timm's names, so that their weights load."""

    def __init__(self, outputs: int, weights: Path | None = None) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Residual(inputs, width), _Residual(width, width))
            for inputs, width in pairwise((64, 64, 128, 256, 512))
        )
        self.fc = nn.Linear(512, 1000)
        if weights:
            from safetensors import SafetensorError
            from safetensors.torch import load_file

            try:
                self.load_state_dict(load_file(weights))
            except (SafetensorError, RuntimeError):
                raise ScopeError(f"{weights} is not a ResNet-18 in safetensors format.") from None
        self.fc = nn.Linear(512, outputs)

    def forward(self, image: Tensor) -> Tensor:
        # ImageNet's mean and spread, and nearer its size, which the weights expect.
        image = functional.interpolate((image[:, 1:] - 0.45) / 0.225, None, 2, "bilinear")
        image = image.contiguous(memory_format=torch.channels_last)
        image = functional.relu(self.bn1(self.conv1(image)))
        image = self.layer2(self.layer1(functional.max_pool2d(image, 3, 2, 1)))
        return self.fc(self.layer4(self.layer3(image)).mean((2, 3)))
