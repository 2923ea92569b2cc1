"""The direct light at the dark-field boundary, averaged over an LED's die."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.optics.illumination import past_edge

BRIGHT = 1.5
"""Frames whose `edge_distance` lies above this are bright-field, and below minus this dark."""

REACH, STEPS = 40, 500
"""The tables go this far on either side in Fresnel's variable, with so many steps to each unit."""
# A 0.2 mm die 30 mm away spans about 2.
_WAVE = past_edge(np.linspace(-REACH - 1, REACH + 1, 2 * (REACH + 1) * STEPS + 1))
_MEAN, _POWER = (
    uniform_filter1d(values, 2 * STEPS + 1)[STEPS:-STEPS] for values in (_WAVE, np.abs(_WAVE) ** 2)
)
_GLOW = (_POWER - np.abs(_MEAN) ** 2).astype(np.float32)
_MEAN = _MEAN.astype(np.complex64)
_MEAN[[0, -1]], _GLOW[[0, -1]] = (0, 1), 0


def _place(distance: Floats) -> Array:
    return np.asarray((np.clip(distance, -REACH, REACH) + REACH) * STEPS + 0.5).astype(int)


def direct_wave(distance: Floats) -> Complexes:
    """The part that interferes with the scattered light: 1 in bright field, 0 in dark field."""
    return np.asarray(_MEAN[_place(distance)])


def direct_glow(distance: Floats) -> Floats:
    """The rest of the power, which only adds to the intensity."""
    return np.asarray(_GLOW[_place(distance)])
