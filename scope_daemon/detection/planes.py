"""The detector's input."""

import cv2
import numpy as np

from scope_daemon.arrays import Complexes, Floats

NORMALISATION = "empty glass is 1; planes are real - 1, 4 * (modulus - 1), imaginary"


def planes(field: Complexes) -> Floats:
    """(3, H, W) float32, all 0 on empty glass.

    They are two complex channels, the wave and its modulus. Stain changes the modulus by a few per
    cent while thickness turns the phase by radians, so the modulus is given on its own, enlarged.
    """
    out = np.empty((3, *field.shape), np.float32)
    real, modulus, imag = out.reshape(3, -1, field.shape[-1])
    pairs = field.astype(np.complex64, copy=False).reshape(*real.shape, 1).view(np.float32)
    cv2.split(pairs, [real, imag])
    cv2.magnitude(real, imag, modulus)
    out[:2] -= 1
    modulus *= 4
    return out
