"""How far apart two images lie, from the product of their spectra."""

import numpy as np

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.optics.fourier import to_image, to_spectrum


def faded_spectra(images: Floats) -> Complexes:
    """The spectra of (..., H, W) less their means, faded so that their edges match nothing."""
    down, across = (np.minimum(1, 3 * np.hanning(side + 2)[1:-1]) for side in images.shape[-2:])
    level = images - images.mean(axis=(-2, -1), keepdims=True)
    return to_spectrum((level * np.outer(down, across).astype(np.float32)).astype(np.complex64))


def whitened(spectra: Complexes) -> Complexes:
    """Fine detail places an image best, so coarse detail keeps only a little of its lead."""
    # Two roots give the power -3/4 five times as quickly as NumPy's own power does.
    root = np.sqrt(np.abs(spectra) + np.float32(1e-20))
    return np.asarray(spectra * (1 / (root * np.sqrt(root))))


def vertex(before: Floats, middle: Floats, after: Floats) -> Floats:
    """Where a parabola through three evenly spaced values turns, in steps from the middle one."""
    return np.asarray((before - after) / (2 * (before - 2 * middle + after) - 1e-30))


def best_shifts(cross: Complexes, any_phase: bool = False) -> tuple[Floats, Floats]:
    """For (N, H, W) products A conj(B): how far down and across A lies from B, (N, 2), and by how
    many standard deviations that match beats chance, (N,).

    With `any_phase`, a phase that all frequencies share is ignored. `cross` is overwritten.
    """
    count, *shape = cross.shape
    chance = np.linalg.norm(cross.reshape(count, -1), axis=1) / np.sqrt(2) + 1e-30
    match = np.abs(to_image(cross)) if any_phase else to_image(cross).real
    each = np.arange(count)
    peaks = np.column_stack(np.divmod(match.reshape(count, -1).argmax(axis=1), shape[1]))
    top = match[each, *peaks.T]
    shifts = (peaks + np.floor_divide(shape, 2)) % shape - np.floor_divide(shape, 2)
    between = []
    for step in np.eye(2, dtype=int):
        before, after = (match[each, *((peaks + side * step) % shape).T] for side in (-1, 1))
        between.append(vertex(before, top, after))
    return shifts + np.column_stack(between), top / chance


def ramps(shifts_px: Floats, rows: Floats, columns: Floats) -> Complexes:
    """(..., H, W): what moves an image by (..., 2) down and across, at these cycles a pixel."""
    down, across = (
        np.exp(-2j * np.pi * shifts_px[..., axis, None] * cycles).astype(np.complex64)
        for axis, cycles in enumerate((rows, columns))
    )
    return np.asarray(down[..., :, None] * across[..., None, :])
