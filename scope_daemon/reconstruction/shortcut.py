"""A short way to a thick object's phase, learnt on a field's own sample.

From a flat start, a dry film needs about ten passes to climb its cells' steep rims. But all tiles
of a field hold the same kind of cells, and climb alike. So the sample is solved the long way, and
filters are fitted that turn an early estimate and the frames into that solution's phase. Every
other tile jumps there, and the passes after the jumps mend what the filters got wrong.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats, as_pairs
from scope_daemon.optics.fourier import PAD, to_image, to_spectrum
from scope_daemon.reconstruction import leaps
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.kernels import fused
from scope_daemon.reconstruction.views import TAPER

BANDS = (0.015, 0.025, 0.04, 0.06, 0.09, 0.14, 0.2, 0.3)
"""In cycles a pixel: where each filter has a gain of its own."""
RESTRAINT = 0.01
"""It draws the filters towards leaving the estimate's own phase as it is."""
SMOOTHING_PX = 1.5
JUMP_RATES = (leaps.FIRST_RATE, 1.2)
"""Of the pass before each jump."""
RATE, MOMENTUM, LAST_RATE = 1.2, np.float32(0.4), 0.5
FEWEST_PASSES = 4
AS_GOOD = 1.15
"""The short way is long enough once its misfit is within this factor of the long way's."""
WAVE, FRAMES, SHAPE = range(3)
PHASE = 2 * SHAPE
TURN = np.float32(2 * np.pi)


@fused
def _step(start: np.float32, end: np.float32) -> np.float32:
    return end - start - TURN * np.float32(np.rint((end - start) / TURN))


@fused
def _curvature(phase: Array, out: Array) -> None:
    """The Laplacian of a phase that has a border of one pixel. It is blind to whole turns."""
    for y in range(len(out)):
        above, row, below, target = phase[y], phase[y + 1], phase[y + 2], out[y]
        for x in range(len(target)):
            own = row[x + 1]
            across = _step(own, row[x]) + _step(own, row[x + 2])
            target[x] = across + _step(own, above[x + 1]) + _step(own, below[x + 1])


def _signs(batch: Batch, tile: int) -> Complexes:
    """(3, N, N + PAD): six images in pairs, which between them foretell the phase.

    They are the estimate, the axial frame with the mean of all frames, and the curvature of the
    estimate's phase with its smoothed modulus.
    """
    size, axial = batch.size, batch.rig.leds.axial
    signs = np.empty((3, size, size + PAD), np.complex64)
    signs[WAVE] = batch.image(size, slice(tile, tile + 1))[0]
    wave, frames, shape = as_pairs(signs[..., :size])
    counts, weights = batch.counts[tile], batch.nominal_gains[tile] ** 2
    mean = np.tensordot(weights / len(weights), counts, 1)
    cv2.merge([counts[axial] * weights[axial], mean], frames)
    modulus, phase = cv2.cartToPolar(wave[..., 0], wave[..., 1])
    _curvature(cv2.copyMakeBorder(phase, 1, 1, 1, 1, cv2.BORDER_WRAP), phase)
    cv2.merge([phase, cv2.GaussianBlur(modulus, (7, 7), SMOOTHING_PX)], shape)
    return signs


@lru_cache(maxsize=4)
def _grid(size: int) -> tuple[Floats, Floats]:
    """Each band's share of each frequency, and the filter that turns curvature into phase."""
    cycles = np.fft.fftfreq(size)
    radius = np.log(np.hypot(cycles, cycles[:, None]) + 1e-9)
    shares = [np.interp(radius, np.log(BANDS), own) for own in np.eye(len(BANDS))]
    bend = 2 - 2 * np.cos(2 * np.pi * cycles)
    return np.array(shares, np.float32), (-1 / (bend + bend[:, None] + 1e-4)).astype(np.float32)


def _spectra(batch: Batch) -> Complexes:
    """(T, 6, N, N): of each sign without the tile's edge, and with the phase for its curvature."""
    size = batch.size
    signs = np.stack([_signs(batch, tile)[..., :size] for tile in range(len(batch.counts))])
    images = np.stack([signs.real, signs.imag], 2).reshape(-1, 6, size, size).astype(np.complex64)
    images[:, PHASE] = to_image(to_spectrum(images[:, PHASE].copy()) * _grid(size)[1])
    fade = np.clip((size / 2 - np.abs(np.arange(size) - (size - 1) / 2)) / (2 * TAPER), 0, 1)
    window = np.outer(fade, fade).astype(np.float32)
    images -= (images * window).sum(axis=(2, 3), keepdims=True) / window.sum()
    return to_spectrum(images * window)


def _fit(spectra: Complexes, wanted: Complexes) -> Floats:
    """(bands, 6): the gains that best turn these spectra into the (T, N, N) of a phase."""
    both = np.concatenate([spectra, (wanted - spectra[:, PHASE])[:, None]], 1)
    products = sum(np.einsum("tayx,tbyx->yxab", part, part) for part in (both.real, both.imag))
    moments = np.tensordot(_grid(wanted.shape[1])[0], products).astype(float)
    own = moments[:, :-1, :-1]
    own += np.eye(own.shape[1]) * (RESTRAINT * own + 1e-9)
    gains = np.linalg.solve(own, moments[:, :-1, -1:])[..., 0]
    gains[:, PHASE] += 1
    return gains.astype(np.float32)


@lru_cache(maxsize=4)
def _filters(gains: bytes, size: int) -> Complexes:
    """(3, N, N), one for each pair of signs: u + iv times a - ib has the real part au + bv."""
    shares, to_phase = _grid(size)
    parts = np.tensordot(np.frombuffer(gains, np.float32).reshape(len(BANDS), -1).T, shares, 1)
    parts[PHASE] *= to_phase
    parts[:, 0, 0] = 0
    return np.asarray(parts[::2] - 1j * parts[1::2])


def _jump(batch: Batch, gains: Floats) -> None:
    size, filters = batch.size, _filters(gains.tobytes(), batch.size)
    images = np.empty((len(batch.counts), size, size + PAD), np.complex64)
    for tile, image in enumerate(images[..., :size]):
        signs = _signs(batch, tile)[..., :size]
        modulus = signs[SHAPE].imag.copy()
        np.multiply(to_spectrum(signs), filters, out=signs).sum(axis=0, out=image)
        cv2.merge(cv2.polarToCart(modulus, to_image(image).real), as_pairs(image))
    batch.spectra[:] = 0
    batch.take(images)


class Shortcut(NamedTuple):
    gains: tuple[Floats, ...]
    """Of each jump."""
    passes: int

    def solve(self, batch: Batch) -> None:
        """From a flat object."""
        first, later = leaps.orders(batch)
        for rate, steps, gains in zip(JUMP_RATES, (first, later), self.gains, strict=True):
            batch.sweep(rate, steps=steps)
            _jump(batch, gains)
        for _ in range(self.passes - len(self.gains) - 1):
            before = batch.spectra.copy()
            batch.sweep(RATE, steps=later)
            batch.spectra += MOMENTUM * (batch.spectra - before)
            leaps.flatten(batch)
        leaps.last_pass(batch, LAST_RATE)


def learn(batch: Batch, passes: int) -> Shortcut | None:
    """From a batch that so many passes have solved. None if no way saves two passes or more."""
    if not (tried := range(FEWEST_PASSES, passes - 1)) or not batch.mostly_clear:
        return None
    solved, misfit, gains = _spectra(batch)[:, PHASE], batch.unexplained.mean(), []
    batch.restart()
    for rate, steps in zip(JUMP_RATES, leaps.orders(batch), strict=True):
        batch.sweep(rate, steps=steps)
        gains.append(_fit(_spectra(batch), solved))
        _jump(batch, gains[-1])
    for shortcut in (Shortcut(tuple(gains), count) for count in tried):
        batch.restart()
        shortcut.solve(batch)
        if batch.unexplained.mean() < AS_GOOD * misfit:
            return shortcut
    return None
