"""Embedded pupil recovery (EPRY), with Newton steps on a few modes.

Plain EPRY moves each pixel of the pupil down the error's gradient. With 13 frames that crawls,
because the object absorbs most of any error in the pupil. Here the same gradient is projected on
each tile's defocus, the low Zernike modes and each frame's motion, and the step allows for what the
object can absorb.
"""

from typing import NamedTuple

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.optics.illumination import central_directions
from scope_daemon.optics.pupil import ZERNIKE
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.kernels import Pupils, Views, fused
from scope_daemon.threads import in_parallel

OWN = 3
"""A frame's own modes are its shifts down and across, and its defocus."""


class Step(NamedTuple):
    defocus_um: Floats
    """(T,)"""
    aberrations_rad: Floats
    motion: Floats
    """(L, 3)"""


@fused
def _add(curvature: Floats, felt: Array, one: Floats, count: int, weight: float) -> None:
    for m in range(count):
        for k in range(count):
            curvature[felt[m], felt[k]] += weight * one[m] * one[k]


@fused
def _normal_equations(
    spectrum: Complexes,
    pupils: Pupils,
    changes: Complexes,
    views: Views,
    tile: int,
    modes: Floats,
    slots: Array,
) -> tuple[Floats, Floats]:
    """For one tile. `modes` (K, K, M) end with the own ones, and `slots` (L,) say where each
    frame's own parameters start, or are -1 for a frame that takes no part.

    A frequency that a frame sees on one side of the pupil tells only how that frame differs from
    the others that see it, since the object takes up their mean. The axial frame sees both sides.
    """
    count, middle, block = modes.shape[2], len(spectrum) // 2, len(modes)
    shared, size = count - OWN, slots.max() + OWN
    curvature, gradient = np.zeros((size, size)), np.zeros(size)
    own, slope, twin = np.arange(count), np.empty(count), np.empty(count)
    felt, total = np.arange(shared + OWN * len(changes)), np.empty(shared + OWN * len(changes))
    inner, outer = (views.radius - 1.5) ** 2, (views.radius + 1.5) ** 2
    corners, centres, order = views.corner[tile], views.centre[tile], views.order[tile]
    of_tile, of_frames = pupils.of_tiles[tile], pupils.of_frames
    for row in range(-middle + 1, middle):
        for column in range(-middle + 1 + row % 2, middle, 2):
            value, seen, errors = spectrum[middle + row, middle + column], 0, 0.0
            # Coarse detail has the most power, but also the most error from the tile's edge.
            fine = float(row * row + column * column)
            weight = (value.real**2 + value.imag**2) * fine
            for m in range(shared):
                total[m] = 0
            for step in range(len(changes)):
                led = order[step]
                top, left = corners[led, 0], corners[led, 1]
                centre_y, centre_x = centres[led, 0], centres[led, 1]
                y, x = row - top, column - left
                if (
                    slots[led] < 0
                    or (y - centre_y) ** 2 + (x - centre_x) ** 2 > inner
                    or not weight
                ):
                    continue
                mirror = (row + top + centre_y) ** 2 + (column + left + centre_x) ** 2
                y0, x0 = min(max(-top, 0), block - 1), min(max(-left, 0), block - 1)
                for m in range(count):
                    slope[m] = modes[y, x, m] - modes[y0, x0, m]
                for m in range(OWN):
                    own[shared + m] = slots[led] + m
                wave = value * of_tile[y, x] * of_frames[led, y, x]
                if mirror > outer:
                    error = 2 * (changes[step, y, x] / wave).imag
                    _add(curvature, own, slope, count, weight)
                    for m in range(count):
                        gradient[own[m]] += weight * slope[m] * error
                    for m in range(shared):
                        total[m] += slope[m]
                    for m in range(OWN):
                        felt[shared + OWN * seen + m] = own[shared + m]
                        total[shared + OWN * seen + m] = slope[shared + m]
                    seen, errors = seen + 1, errors + error
                elif step == 0 and mirror < inner:
                    y1, x1 = -row - top, -column - left
                    direct = spectrum[middle, middle] * of_tile[y0, x0] * of_frames[led, y0, x0]
                    other = spectrum[middle - row, middle - column]
                    other *= of_tile[y1, x1] * of_frames[led, y1, x1]
                    other = other.conjugate() * direct / (direct.conjugate() + 1e-30)
                    for m in range(count):
                        change = 1j * (
                            slope[m] * wave - (modes[y1, x1, m] - modes[y0, x0, m]) * other
                        )
                        gradient[own[m]] += fine * (change.conjugate() * changes[step, y, x]).real
                        slope[m], twin[m] = change.real, change.imag
                    _add(curvature, own, slope, count, fine / 2)
                    _add(curvature, own, twin, count, fine / 2)
            if seen:
                _add(curvature, felt, total, shared + OWN * seen, -weight / seen)
                for m in range(shared + OWN * seen):
                    gradient[felt[m]] -= weight * total[m] * errors / seen
    return curvature, gradient


def _equations(batch: Batch, names: tuple[str, ...], pages: Array) -> tuple[Floats, Floats]:
    """Over each tile's defocus, the named modes, and the motion of each of `pages`."""
    tiles, block = batch.pupils.of_tiles.shape[:2]
    changes = np.empty((*batch.views.order.shape, block, block), np.complex64)

    def keep(step: int, change: Complexes) -> None:
        changes[:, step] = change[:, :block, :block]

    batch.sweep(0, keep)
    ramp, defocus = -2 * np.pi / batch.size * np.arange(block), batch.mode("defocus")
    shapes = (defocus, *map(batch.mode, names), ramp[:, None], ramp, defocus)
    modes = np.stack(np.broadcast_arrays(*shapes), axis=-1).astype(np.float64)
    slots = np.full(batch.rig.leds.count, -1)
    slots[pages] = 1 + len(names) + OWN * np.arange(len(pages))
    size = tiles + len(names) + OWN * len(pages)
    curvature, gradient = np.zeros((size, size)), np.zeros(size)

    def of_tile(n: int) -> tuple[Floats, Floats]:
        return _normal_equations(
            batch.spectra[n], batch.pupils, changes[n], batch.views, n, modes, slots
        )

    for tile, (own_curvature, own_gradient) in enumerate(in_parallel(of_tile, range(tiles))):
        felt = np.r_[tile, tiles:size]
        curvature[np.ix_(felt, felt)] += own_curvature
        gradient[felt] += own_gradient
    return curvature, gradient


def _unseen_motions(batch: Batch, pages: Array) -> Floats:
    """(6, 3P): those that the object or the focus can stand in for, and then astigmatism's two."""
    x, y = central_directions(batch.rig)[pages].T / batch.rig.optics.na
    ring = (np.hypot(x, y) > 0.25) * 1.0
    x, y, none = ring * (x - x.mean()), ring * (y - y.mean()), 0 * ring
    patterns = [
        (ring, none, none),
        (none, ring, none),
        (none, none, ring),
        (y, x, none),
        (-y, x, none),
        (x, y, none),
    ]
    return np.stack([np.column_stack(pattern).ravel() for pattern in patterns])


def newton_step(batch: Batch, pages: Array, fit_pupil: bool) -> Step:
    """`pages` are the frames that take part, each with a motion of its own."""
    names, tiles = tuple(ZERNIKE) if fit_pupil else (), len(batch.spectra)
    curvature, gradient = _equations(batch, names, pages)
    typical, first = np.trace(curvature) / len(gradient) + 1e-30, tiles + len(names)
    held = np.pad(_unseen_motions(batch, pages)[: None if fit_pupil else -2], ((0, 0), (first, 0)))
    curvature += typical * (100 * held.T @ held + 1e-3 * np.eye(len(gradient)))
    step = np.linalg.solve(curvature, gradient)
    motion = np.zeros((batch.rig.leds.count, OWN))
    motion[pages] = step[first:].reshape(-1, OWN)
    return Step(step[:tiles], step[tiles:first] if fit_pupil else np.zeros(len(ZERNIKE)), motion)
