"""Level the phase on empty glass.

The frames say next to nothing about phase that varies over tens of wavelengths, so that part of an
estimate drifts. Matter only absorbs and delays light: the brightest, least delayed parts are glass,
and the drift is read off them.
"""

import math

import cv2
import numpy as np

from scope_daemon.arrays import Complexes, Floats, as_pairs
from scope_daemon.reconstruction.kernels import ONE, TINY, ZERO, fused

WIDTH = 0.025
"""Matter that passes this much less than the glass does counts for a third as much."""


def smoothing(side: int, sigma: float) -> Floats:
    """The matrix that blurs one axis of an image."""
    away = np.subtract.outer(np.arange(side), np.arange(side)) / sigma
    weights = np.exp(-np.minimum(away**2, 40) / 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@fused
def _decay(exponent: np.float32) -> np.float32:
    """Nearly exp(-exponent), and never below 1e-7, in steps that work on many pixels at once."""
    return max(ONE - exponent / np.float32(32), np.float32(0.6)) ** 32


@fused
def _pool(image: Complexes, pooled: Complexes) -> None:
    """Each pooled pixel is the sum of four, evenly spread over its part of the image."""
    step = len(image) // (2 * len(pooled))
    for y in range(len(pooled)):
        upper, lower, target = image[2 * y * step], image[(2 * y + 1) * step], pooled[y]
        for x in range(len(pooled)):
            left, right = 2 * x * step, (2 * x + 1) * step
            target[x] = upper[left] + upper[right] + lower[left] + lower[right]


@fused
def _keep_clear(wave: Complexes, modulus: Floats, glass: np.float32) -> None:
    """Give each pixel the length 1 if it is as bright as the glass, and less if it is darker."""
    for n in range(len(wave)):
        dark = min(modulus[n] / glass - ONE, ZERO) / np.float32(WIDTH)
        wave[n] *= (_decay(dark * dark) + np.float32(1e-6)) / (modulus[n] + TINY)


@fused
def _keep_level(clear: Floats, level: Floats, kept: Floats) -> None:
    """Each is (2, N): real and imaginary parts. `level` gets the length 1, and `kept` what of
    `clear` lies near its phase."""
    for n in range(level.shape[1]):
        length = math.sqrt(level[0, n] ** 2 + level[1, n] ** 2) + np.float32(1e-18)
        x, y, real, imag = level[0, n] / length, level[1, n] / length, clear[0, n], clear[1, n]
        # The chord stands in for the angle. What seems far ahead of the glass is a thick cell whose
        # phase has wrapped.
        cosine = (real * x + imag * y) / math.sqrt(real * real + imag * imag + np.float32(1e-30))
        width = np.float32(0.15) if imag * x > real * y else np.float32(0.6)
        weight = _decay(np.float32(2) * (ONE - cosine) / (width * width))
        level[0, n], level[1, n], kept[0, n], kept[1, n] = x, y, weight * real, weight * imag


def glass_phase(image: Complexes, seen: Floats, near: Floats, far: Floats) -> Complexes:
    """A unit phasor for each coarse pixel of a square image. `near` and `far` are smoothings.

    Glass is told on finer pixels than that, or the narrow gaps between thick cells would be lost.
    """
    wave = np.empty((2 * len(seen), 2 * len(seen)), np.complex64)
    _pool(image, wave)
    modulus = np.abs(wave)
    moduli = modulus[::4, ::4][seen[::2, ::2] > 0]
    glass = np.partition(moduli, rank := 3 * len(moduli) // 4)[rank] if len(moduli) else ONE
    _keep_clear(wave.ravel(), modulus.ravel(), glass + TINY)
    coarse = cv2.resize(as_pairs(wave), seen.shape, interpolation=cv2.INTER_AREA)
    clear = np.ascontiguousarray(coarse.transpose(2, 0, 1)) * (seen + np.float32(1e-6))
    kept = clear.copy()
    for caution in (3, 0.3, 0.05, 0.03):
        level = near @ kept @ near.T
        level += caution * (far @ level @ far.T)
        _keep_level(*(parts.reshape(2, -1) for parts in (clear, level, kept)))
    return np.asarray(level[0] + 1j * level[1])
