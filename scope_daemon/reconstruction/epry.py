"""Embedded pupil recovery (EPRY), with Newton steps on a few modes.

Plain EPRY moves each pixel of the pupil down the error's gradient. With 13 frames that crawls,
because the object absorbs most of any error in the pupil. Here the same gradient is projected on
defocus and the low Zernike modes, and the step allows for what the object can absorb.
"""

import numpy as np

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.optics.pupil import ZERNIKE
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.kernels import Views, fused
from scope_daemon.threads import in_parallel


@fused
def _normal_equations(
    spectrum: Complexes,
    pupil: Complexes,
    changes: Complexes,
    views: Views,
    tile: int,
    modes: Floats,
) -> tuple[Floats, Floats]:
    """Sum over the frequencies that two or more bright frames see on one side of the pupil."""
    count, middle = modes.shape[2], len(spectrum) // 2
    curvature, gradient = np.zeros((count, count)), np.zeros(count)
    slopes, errors = np.empty((len(changes), count)), np.empty(len(changes))
    weights = np.empty(len(changes))
    inner, outer = (views.radius - 1.5) ** 2, (views.radius + 1.5) ** 2
    for row in range(-middle, middle):
        for column in range(-middle + row % 2, middle, 2):
            value, seen = spectrum[middle + row, middle + column], 0
            for step in range(len(changes)):
                led = views.order[tile, step]
                top, left = views.corner[tile, led]
                centre_y, centre_x = views.centre[tile, led]
                y, x = row - top, column - left
                passes = (y - centre_y) ** 2 + (x - centre_x) ** 2 < inner
                mirrored = (row + top + centre_y) ** 2 + (column + left + centre_x) ** 2 < outer
                if passes and not mirrored and views.bright[tile, led] > 0.8 and abs(value) > 0:
                    slopes[seen] = modes[y, x]
                    slopes[seen] -= modes[-top, -left]
                    errors[seen] = 2 * (changes[step, y, x] / (value * pupil[y, x])).imag
                    # Coarse detail has the most power, but also the most error from the tile's
                    # edge.
                    weights[seen] = abs(value) ** 2 * (row * row + column * column)
                    seen += 1
            if seen > 1:
                for m in range(count):
                    slopes[:seen, m] -= slopes[:seen, m].mean()
                for n in range(seen):
                    for m in range(count):
                        gradient[m] += weights[n] * slopes[n, m] * errors[n]
                        for k in range(count):
                            curvature[m, k] += weights[n] * slopes[n, m] * slopes[n, k]
    return curvature, gradient


def _equations(batch: Batch, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Each tile's curvature (T, M, M) and gradient (T, M) for M modes, at the present estimate."""
    block = batch.pupils.shape[1]
    changes = np.empty((*batch.views.order.shape, block, block), np.complex64)

    def keep(step: int, change: Complexes) -> None:
        changes[:, step] = change[:, :block, :block]

    batch.sweep(0, keep)
    modes = np.stack([batch.mode(name) for name in names], axis=-1).astype(np.float64)
    pairs = in_parallel(
        lambda n: _normal_equations(
            batch.spectra[n], batch.pupils[n], changes[n], batch.views, n, modes
        ),
        range(len(changes)),
    )
    return np.stack([pair[0] for pair in pairs]), np.stack([pair[1] for pair in pairs])


def newton_step(batch: Batch, aberrations: bool) -> tuple[Floats, Floats]:
    """The change in each tile's own defocus (T,), and in the aberrations that all share."""
    curvature, gradient = _equations(batch, ("defocus", *ZERNIKE) if aberrations else ("defocus",))
    own = curvature[:, 0, 0] + 1e-30
    if not aberrations:
        return gradient[:, 0] / own, np.zeros(len(ZERNIKE))
    coupling = curvature[:, 0, 1:] / own[:, None]
    matrix = curvature[:, 1:, 1:].sum(axis=0) - coupling.T @ curvature[:, 0, 1:]
    matrix += np.eye(len(ZERNIKE)) * (1e-3 * np.trace(matrix) + 1e-30)
    shared = np.linalg.solve(matrix, gradient[:, 1:].sum(axis=0) - gradient[:, 0] @ coupling)
    return gradient[:, 0] / own - coupling @ shared, shared
