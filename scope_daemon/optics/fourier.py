"""In-place 2-D transforms. OpenCV's are about three times as fast as SciPy's on tiles."""

import cv2
import numpy as np

from scope_daemon.arrays import Complexes

PAD = 8
"""Unused columns. Rows of a power of two compete for cache lines, which slows FFTs by half."""


def _transform(images: Complexes, flags: int) -> Complexes:
    for image in images.view(np.float32).reshape(-1, *images.shape[-2:], 2, copy=False):
        cv2.dft(image, image, flags)
    return images


def to_spectrum(images: Complexes) -> Complexes:
    """Transform complex64 (..., H, W) so that bin 0 holds the mean."""
    return _transform(images, cv2.DFT_SCALE)


def to_sums(images: Complexes) -> Complexes:
    """Like `to_spectrum`, but H W times as large, which saves a tenth of the time."""
    return _transform(images, 0)


def to_image(spectra: Complexes) -> Complexes:
    """The inverse of `to_spectrum`."""
    return _transform(spectra, cv2.DFT_INVERSE)
