"""Random, augmented crops of a training set. They follow from PyTorch's seed."""

import math

import torch
from torch import Tensor

from scope_daemon.cells import Label
from scope_daemon.detection.planes import BLUE, GAIN, IMAGINARY, MODULI, PLANES, REAL, RED
from scope_daemon.rig import PAPER_RIG
from scope_daemon.simulator.specimen import PIXEL_UM
from scope_daemon.training.detector.fields import Fields, Truth

CROP = 256
WITHOUT_COLOUR = 0.2
DEFOCUS_UM = 0.1
"""About the solver's own error. It changes the modulus of a dry film's cells as much as a ring."""
MOST_BLUR_UM = 0.2


def planes_of(wave: Tensor, tint: Tensor) -> Tensor:
    """`View.planes` for a batch: from (B, 2, H, W) real and imaginary parts, and their tint."""
    real, imaginary = wave.unbind(1)
    modulus = GAIN * (real.hypot(imaginary) - 1)
    planes = {n: modulus[:, row::2, column::2] for n, (row, column) in MODULI.items()}
    planes |= {REAL: real[:, ::2, ::2] - 1, IMAGINARY: imaginary[:, ::2, ::2]}
    planes |= dict(zip((RED, BLUE), (GAIN * tint).unbind(1), strict=True))
    return torch.stack([planes[n] for n in range(PLANES)], -1).permute(0, 3, 1, 2)


def disturbed(wave: Tensor, tint: Tensor) -> Tensor:
    """The planes of these squares, as another stain and another run of the solver might give them.

    Some lose their colour, so that one model serves recordings without it too.
    """

    def scatter(spread: float, count: int = 1) -> Tensor:
        return spread * torch.randn(len(wave), count, 1, 1, device=wave.device)

    def share(chance: float) -> Tensor:
        return torch.rand(len(wave), 1, 1, 1, device=wave.device) < chance

    radians = 2 * math.pi * torch.fft.fftfreq(wave.shape[-1], PIXEL_UM, device=wave.device)
    squared = radians**2 + radians[:, None] ** 2
    defocus = scatter(DEFOCUS_UM) * share(0.6) * PAPER_RIG.optics.wavelength_um / (4 * math.pi)
    blur = scatter(MOST_BLUR_UM).clamp(-MOST_BLUR_UM, MOST_BLUR_UM) ** 2 * share(0.15) / 2
    transfer = torch.polar((-blur * squared).exp(), defocus * squared + scatter(0.12))
    field = torch.fft.ifft2(torch.fft.fft2(torch.complex(wave[:, :1], wave[:, 1:])) * transfer)

    stain, amplitude = scatter(0.15).exp(), field.abs().clamp(min=0.01)
    wave = torch.cat([field.real, field.imag], 1) * amplitude ** (stain - 1) * (1 + scatter(0.015))
    wave += scatter(0.006) * torch.randn_like(wave)
    lost = stain * (1 - amplitude[..., ::2, ::2])
    tint = tint * stain * scatter(0.14, 2).exp() + scatter(0.15, 2) * lost + scatter(0.012, 2)
    return planes_of(wave, tint * ~share(WITHOUT_COLOUR))


def batch(fields: Fields, size: int) -> tuple[Tensor, Truth]:
    device = fields.sizes.device
    numbers = torch.randint(len(fields.sizes), (size,), device=device)
    room, lots = (fields.sizes[numbers] - CROP).clamp(min=0), torch.rand(size, 3, device=device)
    # A lab's own fields hold few parasites, and most crops would miss them.
    parasite, found = fields.any_box(numbers, Label.infected)
    near = (parasite - (0.15 + 0.7 * lots[:, :2]) * CROP).clamp(min=0).minimum(room)
    corners = near.where(found[:, None] & (lots[:, 2:] < 0.3), lots[:, :2] * room).long() // 2 * 2
    squares, truth = fields.squares(numbers, corners, CROP), fields.truth(numbers, corners, CROP)
    (wave, tint), boxes = squares, truth.boxes
    *flips, swap = torch.randint(2, (3,)).tolist()
    for axis in (axis for axis in (0, 1) if flips[axis]):
        wave, tint = wave.flip(3 - axis), tint.flip(3 - axis)
        boxes[..., axis] = CROP - boxes[..., axis]
    if swap:
        wave, tint, boxes = wave.mT, tint.mT, boxes[..., [1, 0, 3, 2]]
    return disturbed(wave, tint), truth._replace(boxes=boxes)
