"""Each tile's own wave vectors, and what they mean for the spectrum that each frame holds."""

import numpy as np
from scipy.fft import fft

from scope_daemon.arrays import Array, Floats
from scope_daemon.errors import ScopeError
from scope_daemon.optics.illumination import edge_distance, rays
from scope_daemon.reconstruction.boundary import BRIGHT, direct_glow, direct_wave
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.kernels import Views
from scope_daemon.rig import Rig

TAPER = 8


def bin_na(rig: Rig, size: int) -> float:
    """One bin of a tile's spectrum as a direction cosine."""
    return rig.optics.wavelength_um / (rig.pixel_um * size)


def bin_cosines(rig: Rig, size: int) -> Floats:
    """(size,): each bin along one axis of a tile's spectrum, from zero frequency round."""
    return (np.fft.fftfreq(size, 1 / size) * bin_na(rig, size)).astype(np.float32)


def block_side(rig: Rig, size: int) -> int:
    """The side of the block that holds the pupil, and the direct light just outside it."""
    radius = rig.optics.na / bin_na(rig, size)
    if 2 * radius > size:
        largest_um = rig.optics.wavelength_um / (2 * rig.optics.na)
        raise ScopeError(
            f"The camera's pixel is {rig.pixel_um:.3g} um at the slide, and these optics need "
            f"{largest_um:.3g} um or less. Check na, magnification and pixel_um in the rig."
        )
    return min(2 * int(radius) + 8, size)


def centres_um(frames: Frames, corners: Array, size: int) -> Floats:
    return frames.points_um(*(corners.T + (size - 1) / 2))


def _order(apertures: Floats, distance: Floats, pages: Array) -> Array:
    """Bright frames first, from the axis outwards; within a ring, each far from the last."""
    sine = np.linalg.norm(apertures, axis=-1)[:, pages]
    shuffle = np.broadcast_to(pages * 5 % 12, sine.shape)
    ring = np.round(3 * sine)
    order = pages[
        np.lexsort(
            (
                shuffle,
                ring,
                sine > sine.min(axis=1, keepdims=True),
                np.clip(-distance[:, pages] // BRIGHT, -1, 1),
            )
        )
    ]
    return np.ascontiguousarray(order)


def plan_views(frames: Frames, calibration: Calibration, corners: Array, size: int) -> Views:
    """Describe the tiles of `size` pixels whose top left pixels are at `corners` (T, 2)."""
    rig, points = calibration.rig, centres_um(frames, corners, size)
    directions, distance = rays(rig, points)[0], edge_distance(rig, points)
    centre = -directions[..., ::-1] / bin_na(rig, size)
    corner = np.round(centre).astype(np.int64) - block_side(rig, size) // 2

    # The direct light changes along the tile. One profile down plus one across describe it.
    offsets = np.arange(size) - (size - 1) / 2
    slopes = [edge_distance(rig, points + rig.pixel_um * unit) - distance for unit in np.eye(2)]
    along = distance[..., None, None] + np.stack(slopes[::-1], axis=-1)[..., None] * offsets
    direct, glow = direct_wave(along), direct_glow(along)
    direct[:, :, 0] -= direct_wave(distance)[..., None]
    glow[:, :, 0] -= direct_glow(distance)[..., None]

    pixels = corners[..., None] + np.arange(size)
    on_sensor = (pixels >= 0) & (pixels < np.array(frames.shape)[:, None])
    return Views(
        order=_order(directions / rig.optics.na, distance, calibration.live_pages),
        corner=np.ascontiguousarray(corner),
        centre=np.ascontiguousarray(centre - corner, np.float32),
        radius=np.float32(rig.optics.na / bin_na(rig, size)),
        direct=fft(direct, norm="forward"),
        glow=glow,
        bright=np.minimum(np.abs(direct_wave(distance)), 1).astype(np.float32),
        window=(on_sensor * np.minimum((size / 2 - np.abs(offsets)) / TAPER, 1)).astype(np.float32),
    )
