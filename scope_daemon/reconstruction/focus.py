"""Measure defocus from the shifts between frames.

Out of focus, each LED's image moves along that LED's direction. A frequency that passes the pupil
on one side only has the same value in every frame but for that shift, whether the object absorbs or
delays. So the phase of two frames' cross-spectrum is the defocus times a known rate.
"""

from collections.abc import Callable

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.optics.illumination import edge_distance, rays
from scope_daemon.optics.pupil import defocus_rad_per_um
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.sampling import spectra
from scope_daemon.reconstruction.views import bin_na, centres_um
from scope_daemon.rig import Optics, Rig
from scope_daemon.threads import in_parallel

STEPS = 1024
RANGE = 12
"""Depths of field that are searched on either side of focus."""


def depth_of_field_um(optics: Optics) -> float:
    return optics.wavelength_um / optics.na**2


def _best_defocus(
    optics: Optics, cross: Complexes, rates: Floats, strength: Callable[[Complexes], Floats]
) -> float | None:
    """Where products that turn at `rates` rad/um add up best. One FFT tries every defocus."""
    span_um = 4 * RANGE * depth_of_field_um(optics)
    slots = np.round(rates * span_um / (2 * np.pi)).astype(int) % STEPS
    sums = np.bincount(slots, cross.real, STEPS) + 1j * np.bincount(slots, cross.imag, STEPS)
    agreement = np.fft.fftshift(strength(np.fft.fft(sums)))[STEPS // 4 : -STEPS // 4]
    peak = int(agreement[1:-1].argmax()) + 1
    before, top, after = agreement[peak - 1 : peak + 2]
    if top <= 6 * np.linalg.norm(cross) or top < max(before, after):
        return None
    between = (before - after) / (2 * (before - 2 * top + after))
    return float((peak + between - STEPS // 4) * span_um / STEPS)


def measure_defocus(
    frames: Frames, calibration: Calibration, corner: Array, size: int
) -> float | None:
    """The defocus of one tile in um, or None where the frames show no clear answer."""
    rig, point = calibration.rig, centres_um(frames, corner, size)
    optics, live = rig.optics, calibration.live_pages
    distance = edge_distance(rig, point)[live]
    pages = live[np.argsort(distance)][np.sort(distance) > 0.3][:12]
    if len(pages) < 2:
        return None
    x, y = rays(rig, point)[0][pages].T[..., None].astype(np.float32)
    step = bin_na(rig, size)
    bins = (np.fft.fftfreq(size, 1 / size) * step).astype(np.float32)
    near = np.hypot(bins, bins[:, None])
    rows, columns = np.nonzero((near > 0.1 * optics.na) & (near < 0.9 * optics.na))
    u, v = bins[columns], bins[rows]
    passes = (x + u) ** 2 + (y + v) ** 2 < (optics.na - step) ** 2
    one_sided = passes & ((x - u) ** 2 + (y - v) ** 2 > (optics.na + step) ** 2)
    rate = defocus_rad_per_um(optics, x + u, y + v) - defocus_rad_per_um(optics, x, y)
    values = spectra(frames, pages, corner, size)[:, rows, columns]
    values /= np.abs(values) ** 0.75 + np.float32(1e-20)

    first, second = np.triu_indices(len(pages), 1)
    pair, frequency = np.nonzero(one_sided[first] & one_sided[second])
    one, other = (first[pair], frequency), (second[pair], frequency)
    cross, rates = values[one] * values[other].conj(), rate[one] - rate[other]
    return _best_defocus(optics, cross, rates, np.real)


def defocus_from_opposites(pair: Array, rig: Rig, page: int) -> float | None:
    """The defocus at the centre of two frames (2, H, W): under `page`'s LED and the one opposite.

    Opposite LEDs show phase with opposite signs, which adds an unknown constant to the phase of
    their cross-spectrum. Its slope is still the defocus.
    """
    frames = Frames(pair, rig.but(camera=rig.camera.but(black_level=0)))
    size = min(512, *pair.shape[1:])
    one, other = spectra(frames, np.arange(2), (np.array(frames.shape) - size) // 2, size)
    x, y = rays(rig, np.zeros(2))[0][page]
    u, v = np.meshgrid(*[np.fft.fftfreq(size, 1 / size) * bin_na(rig, size)] * 2)
    optics, near = rig.optics, np.hypot(u, v) / rig.optics.na
    used = (np.hypot(x + u, y + v) < 0.97 * optics.na) & (near > 0.05) & (near < 0.9)
    cross = (one * other.conj())[used]
    rates = defocus_rad_per_um(optics, x + u[used], y + v[used]) - defocus_rad_per_um(optics, x, y)
    return _best_defocus(optics, cross / (np.abs(cross) ** 0.75 + 1e-20), 2 * rates, np.abs)


def measure_tiles(frames: Frames, calibration: Calibration, corners: Array, size: int) -> Floats:
    """(T,): each tile's defocus in um, NaN where there is none to be had."""
    return np.array(
        in_parallel(lambda at: measure_defocus(frames, calibration, at, size), corners), float
    )
