"""Level the phase on empty glass.

The frames say next to nothing about phase that varies over tens of wavelengths, so that part of an
estimate drifts. Matter only absorbs and delays light: the brightest, least delayed parts are glass,
and the drift is read off them.
"""

import numpy as np

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.reconstruction.kernels import fused

WIDTH = 0.025
"""Matter that passes this much less than the glass does counts for a third as much."""


def smoothing(side: int, sigma: float) -> Floats:
    """The matrix that blurs one axis of an image."""
    away = np.subtract.outer(np.arange(side), np.arange(side)) / sigma
    weights = np.exp(-np.minimum(away**2, 40) / 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@fused
def _decay(exponent: Floats) -> Floats:
    """Nearly exp(-exponent), and never below 1e-7, in steps that work on many pixels at once."""
    return np.maximum(np.float32(1) - exponent / np.float32(32), np.float32(0.6)) ** 32


@fused
def _clear_glass(image: Complexes, seen: Floats) -> tuple[Floats, Floats]:
    """The real and imaginary parts of each coarse pixel's wave, as far as it is bright as glass.

    They are taken from finer pixels, or the narrow gaps between thick cells would be lost.
    """
    side, step = 2 * len(seen), len(image) // (4 * len(seen))
    real, imag = np.zeros((side, side), np.float32), np.zeros((side, side), np.float32)
    for y in range(2 * side):
        source, row = image[y * step], y // 2
        for x in range(side):
            one, other = source[2 * x * step], source[(2 * x + 1) * step]
            real[row, x] += one.real + other.real
            imag[row, x] += one.imag + other.imag
    modulus = np.sqrt(real * real + imag * imag) + np.float32(1e-9)
    top = np.quantile(modulus[::4, ::4].flatten()[seen[::2, ::2].flatten() > 0], 0.75)
    dark = np.minimum(modulus / np.float32(top) - np.float32(1), np.float32(0)) / np.float32(WIDTH)
    weight = (_decay(dark * dark) + np.float32(1e-6)) / modulus
    real, imag = weight * real, weight * imag
    return (
        real[::2, ::2] + real[::2, 1::2] + real[1::2, ::2] + real[1::2, 1::2],
        imag[::2, ::2] + imag[::2, 1::2] + imag[1::2, ::2] + imag[1::2, 1::2],
    )


@fused
def glass_phase(image: Complexes, seen: Floats, near: Floats, far: Floats) -> Complexes:
    """A unit phasor for each coarse pixel of a square image. `near` and `far` are smoothings."""
    real, imag = _clear_glass(image, seen)
    share = np.sqrt(real * real + imag * imag) + np.float32(1e-12)
    real, imag = real / share, imag / share
    clear = seen * share + np.float32(1e-6)
    weight = clear
    for caution in np.array([3, 0.3, 0.05, 0.03], np.float32):
        x, y = near @ (weight * real) @ near.T, near @ (weight * imag) @ near.T
        x, y = x + caution * (far @ x @ far.T), y + caution * (far @ y @ far.T)
        length = np.sqrt(x * x + y * y) + np.float32(1e-18)
        x, y = x / length, y / length
        # The chord stands in for the angle. What seems far ahead of the glass is a thick cell whose
        # phase has wrapped.
        chord2 = (real - x) ** 2 + (imag - y) ** 2
        width2 = np.where(imag * x > real * y, np.float32(0.15**2), np.float32(0.6**2))
        weight = clear * _decay(chord2 / width2)
    return (x + np.complex64(1j) * y).astype(np.complex64)
