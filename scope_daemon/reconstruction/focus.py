"""Quick answers for acquisition, from the middle of some frames and with no reconstruction."""

import numpy as np

from scope_daemon.arrays import Array
from scope_daemon.findings import Finding
from scope_daemon.optics.correlation import whitened
from scope_daemon.optics.illumination import central_directions
from scope_daemon.optics.pupil import defocus_rad_per_um, depth_of_field_um, phasor
from scope_daemon.reconstruction import screening
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.geometry import widened
from scope_daemon.reconstruction.registration import Registration, best_defocus, register
from scope_daemon.reconstruction.sampling import Sample, spectra
from scope_daemon.reconstruction.views import bin_cosines
from scope_daemon.rig import Rig

RANGE = 12
"""Depths of field that are searched on either side of focus."""
SIDEWAYS_PX = (0, 1, -1, 2, -2, 3, -3, 4.5, -4.5, 6, -6)
"""How far a shaking bench may move one frame from the other, across their LEDs' direction."""


def defocus_from_opposites(pair: Array, rig: Rig, page: int) -> float | None:
    """The defocus at the centre of two frames (2, H, W): under `page`'s LED and the one opposite.

    Opposite LEDs show phase with opposite signs, which adds an unknown constant to the phase of
    their cross-spectrum. Its slope is still the defocus.
    """
    frames = Frames(pair, rig.but(camera=rig.camera.but(black_level=0)))
    size = min(512, *pair.shape[1:])
    one, other = spectra(frames, np.arange(2), (np.array(frames.shape) - size) // 2, size)
    x, y = central_directions(rig)[page]
    u, v = np.meshgrid(*[bin_cosines(rig, size)] * 2)
    optics, near = rig.optics, np.hypot(u, v) / rig.optics.na
    used = (np.hypot(x + u, y + v) < 0.97 * optics.na) & (near > 0.05) & (near < 0.9)
    u, v, cross = u[used], v[used], whitened(one[used] * other[used].conj())
    rates = 2 * (defocus_rad_per_um(optics, x + u, y + v) - defocus_rad_per_um(optics, x, y))
    sideways = (
        2 * np.pi * rig.pixel_um / optics.wavelength_um * (x * v - y * u) / (np.hypot(x, y) + 1e-9)
    )
    crosses = cross * phasor(np.outer(SIDEWAYS_PX, sideways))
    found_um, strengths = best_defocus(
        crosses, rates, RANGE * depth_of_field_um(optics), any_phase=True
    )
    return None if np.isnan(best := found_um[strengths.argmax()]) else float(best)


def _register(counts: Array, rig: Rig) -> Registration:
    frames = Frames(counts, rig.but(camera=rig.camera.but(black_level=0)))
    return register(Sample.of(frames), widened(frames), np.arange(len(counts)))


def defocus_from_all(counts: Array, rig: Rig) -> float | None:
    """From (L, H, W). A dry film looks too unlike itself from opposite sides, but neighbouring
    LEDs still agree."""
    found = _register(counts, rig)
    return float(np.nanmedian(found.defocus_um)) if found.found else None


def spoilt_by_motion(counts: Array, rig: Rig) -> list[Finding]:
    """Why analysis would leave the field of these (L, H, W) frames out, if it moved too far."""
    found = _register(counts, rig)
    return screening.motion(found.motion, found.torn, rig)
