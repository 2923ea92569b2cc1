"""Measure where the LED array really is.

A bright frame's spectrum is two discs of the pupil's size, centred on plus and minus its LED's
direction. Their edges give the pose. Where the dark-field boundary is in view, its place gives the
offset and the height more closely still.
"""

from collections.abc import Callable
from itertools import product

import cv2
import numpy as np
from scipy import fft, ndimage
from scipy.optimize import least_squares, minimize

from scope_daemon.arrays import Array, Floats
from scope_daemon.optics.illumination import edge_distance, irradiance, rays
from scope_daemon.reconstruction.boundary import direct_power
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.sampling import spectra
from scope_daemon.reconstruction.views import bin_na
from scope_daemon.rig import Rig

CLEAR, CLEAR_ALONE = 4.0, 6.0
"""Standard deviations above chance at which edges count as seen: in all pages, and in one."""
MAX_TURN_DEG = 14


class Edges:
    """For each page that can show them, how well a disc at any centre fits its spectrum's edges."""

    def __init__(self, frames: Frames, pages: Array) -> None:
        rig = frames.rig
        sine = np.linalg.norm(rays(rig, np.zeros(2))[0], axis=-1) / rig.optics.na
        self.pages = np.array([page for page in pages if 0.25 < sine[page] < 1.01][-24:], int)
        self._size = size = min(256, 2 * (min(frames.shape) // 2))
        self._bin = bin_na(rig, size)
        if len(self.pages) < 3 or size < 32:
            self.pages = self.pages[:0]
            return
        starts = [
            np.unique(
                np.clip((side - size) // 2 + np.array([-1, 0, 1]) * size * 2 // 3, 0, side - size)
            )
            for side in frames.shape
        ]
        corners = np.stack(np.meshgrid(*starts), axis=-1).reshape(-1, 2)
        power = sum(np.abs(spectra(frames, self.pages, corner, size)) ** 2 for corner in corners)
        log_power = np.log(power + np.float32(1e-20))
        log_power -= log_power.mean(axis=0)
        bins = np.fft.fftfreq(size, 1 / size)
        depth = rig.optics.na / self._bin - np.hypot(bins, bins[:, None])
        step = (depth * np.exp(-(depth**2) / 4.5)).astype(np.float32)
        step -= np.abs(step) * step.sum() / np.abs(step).sum()
        maps = fft.irfft2(fft.rfft2(log_power) * fft.rfft2(step))
        self._maps = maps / (maps.std(axis=(1, 2), keepdims=True) + 1e-20)

    def scores(self, directions: Floats, order: int = 1) -> Floats:
        """The fit (..., P) of a direction (..., P, 2) to each page."""
        pages = np.broadcast_to(np.arange(len(self.pages)), directions.shape[:-1])
        where = [pages, directions[..., 1] / self._bin, directions[..., 0] / self._bin]
        return np.asarray(ndimage.map_coordinates(self._maps, where, order=order, mode="grid-wrap"))

    def angles_deg(self, rig: Rig) -> Floats:
        """Each page's LED's angle, give or take a half turn, or NaN where no edge is seen."""
        angles = np.radians(np.arange(180))[:, None, None]
        radii = np.linalg.norm(self.directions(rig), axis=1) * np.linspace(0.95, 1.05, 9)[:, None]
        fits = self.scores(np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1)).max(
            axis=1
        )
        return np.where(fits.max(axis=0) > CLEAR_ALONE, fits.argmax(axis=0), np.nan)

    def directions(self, rig: Rig) -> Floats:
        return rays(rig, np.zeros(2))[0][self.pages]

    def strength(self, rig: Rig) -> float:
        return float(self.scores(self.directions(rig)).mean()) if len(self.pages) else 0.0


def _units(rig: Rig) -> Floats:
    """A turn, two offsets and a rise that each move the LEDs by about 1% of the NA."""
    shift_mm = 0.01 * rig.optics.na * rig.leds.distance_mm
    return np.array([0.6, shift_mm, shift_mm, 0.01 * rig.leds.distance_mm])


def moved(rig: Rig, steps: Floats) -> Rig:
    return rig.but(leds=rig.leds.moved(*steps * _units(rig)))


def fit_to_misfit(rig: Rig, misfit: Callable[[Rig], float]) -> Rig:
    """Walk downhill along each axis of the pose in turn.

    A thick object scatters so much that its spectra show no edges, and the solver must judge.
    """
    best = misfit(rig)
    for stride in np.diag([2.5, 0.45, 0.45, 0.35])[[3, 0, 1, 2, 3]]:
        for direction in (stride, -stride):
            start = rig
            for _ in range(4):
                if (tried := misfit(further := moved(rig, direction))) > 0.995 * best:
                    break
                rig, best = further, tried
            if rig is not start:
                break
    return rig


def fit_to_edges(edges: Edges, rig: Rig) -> Rig:
    if not len(edges.pages):
        return rig
    turns = np.arange(-MAX_TURN_DEG, MAX_TURN_DEG, 0.5) / _units(rig)[0]
    shifts = np.arange(-5, 5.1, 1.25)
    grid = np.stack(np.meshgrid(turns, shifts, shifts, shifts[1:-1]), axis=-1).reshape(-1, 4)
    # The search is linear in all but the turn, which is applied exactly.
    here = edges.directions(rig)
    slopes = np.stack([edges.directions(moved(rig, unit)) - here for unit in np.eye(4)[1:]])
    turned = (here @ [1, 1j]) * np.exp(1j * np.radians(grid[:, :1] * _units(rig)[0]))
    tried = np.stack([turned.real, turned.imag], -1) + np.tensordot(grid[:, 1:], slopes, 1)
    start = grid[edges.scores(tried, order=0).sum(axis=1).argmax()]
    best = minimize(
        lambda steps: -edges.strength(moved(rig, steps)),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": start + np.eye(5, 4) * 0.7, "xatol": 0.04, "fatol": 0.01},
    )
    return moved(rig, best.x) if -best.fun > CLEAR else rig


def _brightness_maps(frames: Frames) -> tuple[Floats, Floats]:
    """Points (B, 2), and each frame's mean there over the axial frame's, (B, L)."""
    rows, columns = (int(np.clip(side // 160, 2, 16)) for side in frames.shape)
    means = [
        cv2.resize(page, (columns, rows), interpolation=cv2.INTER_AREA) for page in frames.sample
    ]
    levels = np.maximum(np.stack(means, -1).reshape(-1, len(means)) - frames.black_level, 1e-12)
    levels /= np.array(frames.rig.camera.exposures_ms or 1.0)
    return frames.block_points_um((rows, columns)).reshape(-1, 2), levels / levels[
        :, [frames.axial]
    ]


def fit_to_boundary(frames: Frames, rig: Rig, pages: Array) -> Rig:
    """Explain the frames' brightness by how much direct light passes the pupil's edge.

    In a large field the boundary's place decides. In a small one, a frame that is far dimmer than
    the others must be on it, since LEDs differ by a tenth or so.
    """
    points, ratios = _brightness_maps(frames)
    near = pages[np.abs(edge_distance(rig, points)[:, pages]).min(axis=0) < 8]
    light = irradiance(rig, points)
    seen = ratios[:, near] * light[:, [frames.axial]] / light[:, near]
    if len(near) < 3 or not np.isfinite(seen).all():
        return rig
    seen /= np.percentile(seen, 90)
    here = edge_distance(rig, points)[:, near]
    slopes = np.stack(
        [edge_distance(moved(rig, unit), points)[:, near] - here for unit in np.eye(4)[1:]], -1
    )

    def errors(guess: Floats) -> Floats:
        steps, (scattered, slope) = guess[:3], guess[3:]
        distance = here + slopes @ steps
        model = np.maximum(direct_power(distance) + scattered + slope * np.tanh(distance / 8), 1e-3)
        gains = (model * seen).sum(axis=0) / (model * model).sum(axis=0)
        common = (model * seen).sum() / (model * model).sum()
        unequal = (gains - common) * model.mean(axis=0) / 0.07
        return np.concatenate([(gains * model - seen).ravel() / 0.1, unequal, steps, [slope / 0.2]])

    starts = [
        np.array([*steps, 0.2, 0])
        for steps in product((-1.5, 0, 1.5), (-1.5, 0, 1.5), range(-5, 6))
    ]
    start = min(starts, key=lambda guess: float(np.sum(errors(guess) ** 2)))
    fit = least_squares(errors, start, loss="soft_l1", ftol=1e-3, max_nfev=12)
    return moved(rig, np.array([0, *fit.x[:3]])) if np.median(np.abs(fit.fun)) < 1.5 else rig
