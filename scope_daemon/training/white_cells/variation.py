"""Training pictures: crops in other stains, focus and framing, made where the network trains."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scope_daemon.arrays import Floats
from scope_daemon.detection.cell_finder import THUMBNAIL
from scope_daemon.detection.cell_views import DARKEST_GLASS, PIXEL_UM, SIDE, Encoding
from scope_daemon.training.white_cells.crops import GLASS, NO_CELL, TILE, Crop

DYES = np.array([[0.6, 1, 0.28], [0.6, 1, 0.76], [1, 0, 0]])
"""The density in red, green and blue of a nucleus, of a red cell, and of what is left over."""
CUT_OUT_UM = 16
"""Nothing shows the size of a cell on black, so the finder takes each to be this wide."""
USUAL_UM = 12
"""Little shows the size of a closely cropped cell, so the finder leans to this width."""
CUT_OUT_SHARE = 0.08
"""So many cells on glass are shown on black, lest black come to mean a lymphoid cell."""
SIZED_SHARE = 0.35
"""So many of those on black keep their true size, as they do if the user gives it."""
TIGHT_SHARE = 0.2
SPREADING = ("neutrophil", "eosinophil", "basophil")
"""Granulocytes flatten widely in a thin film, and a large one must not pass for a blast."""


def _each(values: Tensor) -> Tensor:
    """A value for each picture, shaped to apply to all its pixels."""
    return values[:, None, None, None]


def _across(side: int, device: torch.device) -> Tensor:
    """The pixels' centres, in a picture that runs from -0.5 to 0.5."""
    return (torch.arange(side, device=device) + 0.5) / side - 0.5


def _blurred(pictures: Tensor, pixels: Tensor) -> Tensor:
    steps = torch.arange(pictures.shape[-1], device=pictures.device)
    spread = (-0.5 * ((steps - steps[:, None]) / _each(pixels)) ** 2).softmax(-1)
    return spread @ pictures @ spread.mT


def _within(pictures: Tensor, reach: Tensor) -> Tensor:
    """Black beyond a box, whose reach to the left, right, top and bottom is a share of the side."""
    at = _across(pictures.shape[-1], pictures.device)
    columns, rows = ((at > -reach[:, n, None]) & (at < reach[:, n + 1, None]) for n in (0, 2))
    return pictures * (rows[:, None, :, None] & columns[:, None, None, :])


def encoded(views: Tensor, encoding: Encoding) -> Tensor:
    """`cell_views.network_input` for (N, 3, H, W) tensors."""
    ranked = views[..., 1::3, 1::3].flatten(2).sort().values
    rgb = views / ranked[..., int(0.97 * ranked.shape[-1]), None, None].clamp(min=DARKEST_GLASS)
    red, green, blue = rgb.unbind(1)
    planes = [torch.zeros_like(red), red, green, blue]
    if encoding == "hsv":
        value = rgb.amax(1)
        chroma = (value - rgb.amin(1)).clamp(min=1e-12)
        sixths = torch.where(value == green, (blue - red) / chroma + 2, (red - green) / chroma + 4)
        hue = math.pi / 3 * torch.where(value == red, (green - blue) / chroma, sixths)
        turned = (hue.cos(), hue.sin())
        planes = [size * part for size in (chroma / (value + 1e-7), value) for part in turned]
    return torch.stack(planes, -1).permute(0, 3, 1, 2)


class Pictures:
    """Batches of (N, 3, H, W) from 0 to 255, in which each crop is drawn by its odds."""

    def __init__(
        self, crops: Sequence[Crop], odds: Floats, batch: int, device: torch.device
    ) -> None:
        def kept(values: object) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        self._batch, self._device = batch, device
        self._tiles = torch.from_numpy(np.stack([crop.tile for crop in crops])).to(device)
        self._bounds = kept(np.cumsum(odds / odds.sum())[:-1])
        self._pixel_um = kept([crop.pixel_um for crop in crops])
        self._diameter_um = kept([crop.diameter_um for crop in crops])
        self._on_black = kept([crop.on_black for crop in crops]) > 0
        self._microscope = kept([crop.microscope for crop in crops]) > 0
        self._empty = kept([crop.label == NO_CELL for crop in crops]) > 0
        self._spreading = kept([crop.label in SPREADING for crop in crops])
        self._dyes, self._amounts = kept(DYES), kept(np.linalg.inv(DYES))

    def _even(self, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(self._batch, *shape, device=self._device).uniform_(low, high)

    def _normal(self, spread: float, *shape: int) -> Tensor:
        return torch.empty(self._batch, *shape, device=self._device).normal_(0, spread)

    def _turn(self) -> Tensor:
        """(N, 2, 2): any angle, and half of them mirrored."""
        angle, mirror = self._even(high=2 * math.pi), self._even(low=-1).sign()
        cosine, sine = angle.cos(), angle.sin()
        return torch.stack([cosine, -sine * mirror, sine, cosine * mirror], 1).view(-1, 2, 2)

    def _cut(
        self, chosen: Tensor, axes_um: Tensor, off_um: Tensor, side: int
    ) -> tuple[Tensor, Tensor]:
        """The colours and the outlines. The columns of `axes_um` are a picture's two sides."""
        at, axes = _across(side, self._device), axes_um[:, None, None]
        um = axes[..., 0] * at[:, None] + axes[..., 1] * at[:, None, None] + off_um[:, None, None]
        grid = um / _each(TILE / 2 * self._pixel_um[chosen])
        tiles = self._tiles[chosen].float()
        found = functional.grid_sample(tiles, grid, padding_mode="reflection", align_corners=False)
        return found[:, :3], found[:, 3:] * (grid.abs().amax(-1) < 1)[:, None]

    def _restained(self, rgb: Tensor) -> Tensor:
        """Each dye changes in hue and strength, the lens in sharpness, and the camera in noise."""
        spread = self._even(low=0.1, high=1.4)
        noise = _each(spread) * self._normal(1, 4, 3, 3)
        change = 0.25 * noise[:, 0] + 0.2 * noise[:, 1, :, :1] + 0.3 * noise[:, 2, :1, :1]
        change[:, :2, 0] += 0.3 * noise[:, 2, :1, 1]
        dyes = self._dyes * change.exp()
        dyes[:, :2] += 0.1 * noise[:, 3, :2]
        density = (self._amounts @ dyes).mT @ (GLASS / (rgb + 2)).log().flatten(2)
        light = (-density).exp().view(rgb.shape)
        # Glare lifts the darkest parts, and a camera's curve can deepen them.
        light = light.lerp(torch.ones_like(light), _each(0.05 * noise[:, 2, 2, 0]))
        softer = self._even(low=-0.5, high=1.5).clamp(max=1) * (self._even() < 0.55 * spread)
        radius = self._even(low=0.7, high=2.2) * (rgb.shape[-1] / SIDE) ** 2
        light = light.lerp(_blurred(light, radius), _each(softer))
        light += _each(0.02 * self._even() ** 3) * torch.randn_like(light)
        return (light * _each(GLASS * (-0.15 * noise[:, 2, 1, 1].abs()).exp())).clamp(0, 255)

    def _shown(self, chosen: Tensor, rgb: Tensor, outline: Tensor, cut_out: Tensor) -> Tensor:
        # Sets on black come with their stain normalised, and how pale a nucleus is tells much. But
        # with no change at all, the network would tell their subjects apart by tint and sharpness.
        rgb = rgb.lerp(self._restained(rgb), _each(1 - 0.5 * self._on_black[chosen]))
        return torch.where(_each(cut_out), rgb * outline, rgb)

    def _discs(self) -> tuple[Tensor, Tensor]:
        """Flat discs in a red cell's colours, which have no nucleus, and their outlines."""
        at = SIDE * PIXEL_UM * _across(SIDE, self._device)
        disc = (4 * (self._even(1, 1, 1, low=3, high=9) - at.hypot(at[:, None]))).sigmoid()
        dye = self._dyes[1] * self._even(1, low=0.15, high=0.7)
        dye[:, 0] *= self._even(low=0.2)
        grain = _blurred(self._normal(1, 1, SIDE, SIDE), self._even(low=0.5, high=3))
        density = dye[..., None, None] + self._even(1, 1, 1, high=0.3) * grain
        return GLASS * (-disc * density).exp(), disc

    def _noise(self) -> Tensor:
        """Of any grain, contrast and colour."""
        grain = self._even(low=0.1, high=2) ** 2
        noise = _blurred(self._normal(1, 3, SIDE, SIDE), grain) * _each(1 + 2 * grain)
        return (self._even(3, 1, 1, high=255) + 81 * self._even(1, 1, 1) ** 2 * noise).clamp(0, 255)

    def views(self) -> tuple[Tensor, Tensor]:
        """Which crops were drawn, and their views with such errors as the finder makes."""
        chosen = torch.searchsorted(self._bounds, self._even())
        empty, diameter_um = self._empty[chosen], self._diameter_um[chosen]
        photograph = ~self._microscope[chosen]
        draw = self._even() / (1 + empty.float()) + ~photograph
        cut_out = self._on_black[chosen] | (draw < CUT_OUT_SHARE)
        tight = ~cut_out & (draw < CUT_OUT_SHARE + TIGHT_SHARE)

        # These are logarithms. The finder takes a lone red cell for a white one, and enlarges it.
        zoom = self._normal(0.07) * (1 + 0.7 * tight)
        zoom += 0.34 * self._spreading[chosen] * self._even() ** 2
        zoom += (tight & ~empty) * self._even(high=0.8) * (USUAL_UM / diameter_um).log()
        zoom += 0.83 * (empty & photograph) * self._even() ** (2 - 1.3 * tight)
        filling = self._normal(0.04) + (CUT_OUT_UM / diameter_um).log()
        zoom = torch.where(cut_out & (self._even() > SIZED_SHARE), filling, zoom).exp()

        span_um = SIDE * PIXEL_UM / zoom
        axes_um = (self._turn() + self._normal(0.03, 2, 2)) * span_um[:, None, None]
        off_um = self._normal(0.8, 2) / (1 + 1.5 * cut_out[:, None])
        rgb, outline = self._cut(chosen, axes_um, off_um, SIDE)
        made_up = _each(self._even() + ~empty)
        discs, disc_outline = self._discs()
        rgb = torch.where(made_up < 0.12, discs, rgb)
        rgb = self._shown(chosen, rgb, torch.where(made_up < 0.12, disc_outline, outline), cut_out)
        rgb = torch.where(made_up < 0.05, self._noise(), rgb)

        close = (diameter_um / span_um)[:, None] * self._even(4, low=0.45, high=0.8)
        at_an_edge = self._even(4, low=0.2, high=0.5) + (self._even(4) > 0.015)
        return chosen, _within(rgb, torch.where(tight[:, None], close, at_an_edge))

    def thumbnails(self) -> tuple[Tensor, Tensor]:
        """Pictures as someone might crop them, and what the finder should say of them."""
        chosen = torch.searchsorted(self._bounds, self._even())
        diameter_um = self._diameter_um[chosen]
        cut_out = self._on_black[chosen] | (self._even() < CUT_OUT_SHARE)
        close_um = diameter_um * (2 + 1.5 * cut_out) ** self._even()
        wide_um = (34 * self._normal(0.3).exp()).clamp(max=64).maximum(diameter_um)
        span_um = torch.where(cut_out | (self._even() < 0.35), close_um, wide_um)

        narrowed = self._even(2, high=0.35) * (self._even(2) < 0.17)
        sides = (1 - narrowed + narrowed.amin(1, True)).maximum((diameter_um / span_um)[:, None])
        room_um = ((span_um[:, None] * sides - 0.8 * diameter_um[:, None]) / 2).clamp(0, 12)
        place_um = self._even(2, low=-1) * room_um * (1 - 0.85 * (self._even(1) < 0.5))
        turn = self._turn()
        off_um = -(turn @ place_um[..., None])[..., 0]
        large = self._cut(chosen, turn * span_um[:, None, None], off_um, 2 * THUMBNAIL)
        rgb, outline = (functional.avg_pool2d(part, 2) for part in large)
        reach = (sides / 2)[..., None].expand(-1, 2, 2).flatten(1)
        said_um = torch.where(cut_out, span_um * CUT_OUT_UM / diameter_um, span_um)
        truth = torch.cat([place_um / span_um[:, None], said_um.log()[:, None]], 1)
        return _within(self._shown(chosen, rgb, outline, cut_out), reach), truth
