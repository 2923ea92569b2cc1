"""Measure each frame's displacement and defocus from the frames alone, with no reconstruction.

A defocus moves each image along its LED's direction, and no frames can tell that from a bench that
moved in just that way. So the displacements are taken to have no such part.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from scope_daemon.arrays import Array, Complexes, Floats, Mask
from scope_daemon.optics.correlation import best_shifts, vertex
from scope_daemon.optics.illumination import parallax_px
from scope_daemon.optics.pupil import (
    ZERNIKE,
    depth_of_field_um,
    phasor,
)
from scope_daemon.reconstruction.pairs import DEFOCUS, DRIFT, SHARED, Pairs, paired_pages
from scope_daemon.reconstruction.sampling import Sample
from scope_daemon.rig import Rig

MATCHED = 6.0
"""Standard deviations above chance. The best of a tile's 16,000 shifts reaches 4.5 by luck."""
FOCUS_STEPS, FOCUS_RANGE = 1024, 6
"""Each tile's focus is searched over this many depths of field on either side of the field's."""
DRIFT_RANGE = 6
"""In depths of field, from the first frame to the last."""
MODEL_ERROR_RAD = 0.03
"""A pair's phase is never trusted more closely, since a real object is not a weak one."""
ABERRATION_RAD = 0.15
"""The size expected of each of an objective's aberrations."""
HARMLESS_RAD, REAL = 0.025, 20
"""Aberrations count if their chi-square passes the second, which chance does once in 200 times."""
ROUNDS, SETTLED = 4, 0.1
"""The steps end once no frame moves by the second, in pixels or um. The solver's do the rest."""


@dataclass(frozen=True)
class Registration:
    defocus_um: Floats
    """(T,): each tile's, at the middle of the frames' drift. NaN where it shows nothing."""
    motion: Floats
    """(L, 3): each frame's pixels down and across from the axial one, and its own defocus in um."""
    aberrations_rad: dict[str, float] | None
    """None if they were not asked for, or the rig's will do."""
    paired: Mask
    """(L,): the frames whose motion was measured. The others have the drift's trend."""
    torn: bool = False
    """The frames fall into groups that show different places."""

    @property
    def found(self) -> bool:
        return not np.isnan(self.defocus_um).all()


def _drift_um(pairs: Pairs, sums: list[Complexes], depth_um: float) -> float:
    """Where the ring closes, neighbours were taken far apart in time. They show the whole drift."""
    tried_um = depth_um * np.arange(-DRIFT_RANGE, DRIFT_RANGE + 0.1, 0.5)
    scores = 1 - 1e-3 * np.abs(tried_um)
    for (one, other), overlap, cross in zip(pairs.links, pairs.overlaps, sums, strict=True):
        if abs(pairs.moments[one] - pairs.moments[other]) > 0.5:
            rate = pairs.modes[one, DRIFT, overlap] - pairs.modes[other, DRIFT, overlap]
            grids = pairs.on_grid(
                list(cross * phasor(-np.outer(tried_um, rate))), [overlap] * len(tried_um)
            )
            scores += np.maximum(best_shifts(grids, any_phase=True)[1], MATCHED)
    return float(tried_um[scores.argmax()])


def _chain(pairs: Pairs, sums: list[Complexes]) -> tuple[Floats, Array]:
    """Each frame's shift (P, 2) from where the pairs match best, and the group that it is in."""
    shifts_px, strengths = best_shifts(pairs.on_grid(sums, pairs.overlaps), any_phase=True)
    count, matched = len(pairs.pages), strengths > MATCHED
    steps = np.diff(np.eye(count)[np.array(pairs.links)[:, ::-1]], axis=1)[:, 0]
    weights = strengths * matched
    for _ in range(6):
        found = np.linalg.lstsq(steps * weights[:, None], shifts_px * weights[:, None])[0]
        weights = strengths * matched / (1 + ((steps @ found - shifts_px) ** 2).sum(axis=1))
    return found, connected_components(steps[matched].T @ steps[matched] != 0)[1]


def _normal_equations(pairs: Pairs, sums: list[Complexes], start: Floats) -> tuple[Floats, Floats]:
    """The curvature and slope of how well the pairs agree. `sums` have nothing undone yet."""
    curvature, slope = np.zeros((len(start), len(start))), np.zeros(len(start))
    for (one, other), overlap, cross in zip(pairs.links, pairs.overlaps, sums, strict=True):
        if len(overlap) < 32:
            continue
        own, others = pairs.modes[one].take(overlap, 1), pairs.modes[other].take(overlap, 1)
        modes = np.vstack([own[:SHARED] - others[:SHARED], own[SHARED:], -others[SHARED:]])
        felt = np.r_[pairs.own(one), pairs.own(other)[SHARED:]]
        cross = cross * phasor(-start[felt].astype(np.float32) @ modes)
        total, size = cross.sum(), np.abs(cross)
        if (strength := abs(total) / (np.linalg.norm(size) + 1e-30)) < MATCHED / 2:
            continue
        # A phase that all frequencies share is free: near the dark-field boundary there is one.
        modes -= (modes @ size / size.sum())[:, None]
        trust = 1 / (MODEL_ERROR_RAD**2 + 0.5 / strength**2)
        curvature[np.ix_(felt, felt)] += trust * (modes * size) @ modes.T / size.sum()
        slope[felt] += trust * modes @ (cross / total).imag
    return curvature, slope


def _refined(
    pairs: Pairs,
    sums: list[Complexes],
    start: Floats,
    outwards: Floats,
    depth_um: float,
    fit_pupil: bool,
) -> tuple[Floats, bool]:
    """Newton's steps, held back by how much this bench is itself seen to move.

    On a steady bench that leaves no motion at all, and gives to the aberrations what they explain.
    Also says whether the aberrations found are more than chance.
    """
    parameters, count = start.copy(), len(pairs.pages)
    spreads = np.array([3.0, 3.0, depth_um / 2])
    shared = [100 * depth_um, 2 * depth_um, *[ABERRATION_RAD if fit_pupil else 1e-6] * len(ZERNIKE)]
    for _ in range(ROUNDS):
        before = parameters
        curvature, slope = _normal_equations(pairs, sums, parameters)
        target = slope + curvature @ parameters
        for _ in range(4):
            prior = np.diag(np.r_[shared, np.tile(spreads, count)] ** -2.0)
            doubt = np.linalg.inv(curvature + prior + 1e6 * np.outer(outwards, outwards))
            parameters = doubt @ target
            down, across, own = (
                (parameters**2 + doubt.diagonal() / 2)[SHARED:].reshape(-1, 3).mean(axis=0)
            )
            spreads = np.sqrt([(down + across) / 2] * 2 + [own]) + 1e-3
        if np.abs(parameters - before)[SHARED:].max() < SETTLED:
            break
    sizes, doubts = (values[DRIFT + 1 : SHARED] for values in (parameters, doubt.diagonal()))
    return parameters, bool((sizes**2 / (doubts + HARMLESS_RAD**2)).sum() > REAL)


def best_defocus(
    crosses: Complexes, rates: Floats, reach_um: float, any_phase: bool = False
) -> tuple[Floats, Floats]:
    """Where each row of (N, F) products that turn at `rates` rad/um adds up best, or NaN where it
    does not beat chance, and how strongly. One FFT tries every defocus within reach."""
    span_um, reach = 4 * reach_um, FOCUS_STEPS // 4
    slots = np.round(rates * span_um / (2 * np.pi)).astype(int) % FOCUS_STEPS
    binned = [
        np.bincount(slots, row.real, FOCUS_STEPS) + 1j * np.bincount(slots, row.imag, FOCUS_STEPS)
        for row in crosses
    ]
    sums = np.roll(np.fft.fft(binned), reach, axis=1)[:, : 2 * reach]
    agreement = np.abs(sums) if any_phase else sums.real
    peaks = agreement[:, 1:-1].argmax(axis=1) + 1
    before, top, after = np.take_along_axis(agreement, peaks[:, None] + [-1, 0, 1], 1).T
    strengths = top / (np.linalg.norm(crosses, axis=1) + 1e-30)
    between = vertex(before, top, after)
    clear = (strengths > MATCHED) & (top >= np.maximum(before, after))
    return np.where(clear, (peaks + between - reach) * span_um / FOCUS_STEPS, np.nan), strengths


def _tile_defocus_um(pairs: Pairs, crosses: list[Complexes], depth_um: float) -> Floats:
    rate = pairs.modes[:, DEFOCUS]
    rates = [
        rate[a, at] - rate[b, at] for (a, b), at in zip(pairs.links, pairs.overlaps, strict=True)
    ]
    return best_defocus(np.hstack(crosses), np.concatenate(rates), FOCUS_RANGE * depth_um)[0]


def _axial_shift(pairs: Pairs, values: Complexes) -> Floats | None:
    """The axial frame mixes f and -f, in a way that is the same for both. That part cancels."""
    cross = pairs.axial * values.sum(axis=1).conj()
    grids = pairs.on_grid(list(cross), [np.arange(len(pairs.band))] * len(cross))
    twice = (grids * np.roll(grids[:, ::-1, ::-1], 1, (1, 2)).conj()).sum(axis=0)
    (shift_px,), (strength,) = best_shifts((twice / (np.abs(twice) ** 0.5 + 1e-30))[None])
    if strength > 1.5 * MATCHED:
        return np.asarray(shift_px / 2)
    # A frame with as much detail as the others, and no match, shows another place.
    detailed = np.abs(pairs.axial).mean() > 0.9 * np.abs(values[values != 0]).mean()
    return None if detailed else np.zeros(2)


def register(sample: Sample, rig: Rig, live: Array, fit_pupil: bool = False) -> Registration:
    """`live` are the pages that have light."""
    motion, paired = np.zeros((rig.leds.count, 3)), np.zeros(rig.leds.count, bool)
    tile_um, known = np.zeros(len(sample.corners)), rig.optics.aberrations_rad
    nothing = Registration(tile_um + np.nan, motion, None, paired)
    if sample.size < 32 or len(pages := paired_pages(sample, rig, live)) < 2:
        return nothing
    pairs, depth_um = Pairs(sample, rig, pages), depth_of_field_um(rig.optics)
    parameters: Floats = np.zeros(SHARED + 3 * len(pages))

    def sums(undone: Floats) -> list[Complexes]:
        return [cross.sum(axis=0) for cross in pairs.crosses(pairs.undone(undone, tile_um))]

    plain = sums(parameters)
    parameters[DRIFT] = _drift_um(pairs, plain, depth_um)
    shifts_px, groups = _chain(pairs, sums(parameters) if parameters.any() else plain)
    sizes = np.bincount(groups)
    if sizes.max() < 2:
        return nothing
    joined = groups == sizes.argmax()
    directions = parallax_px(rig)[pages]
    directions = (directions - directions[joined].mean(axis=0)) * joined[:, None]
    parameters[DEFOCUS] = np.vdot(directions, shifts_px) / np.vdot(directions, directions)
    own = parameters[SHARED:].reshape(-1, 3)
    own[:, :2] = shifts_px * joined[:, None] - parameters[DEFOCUS] * directions
    outwards = np.r_[np.zeros(SHARED), np.pad(directions, ((0, 0), (0, 1))).ravel()]

    parameters, fit_pupil = _refined(pairs, plain, parameters, outwards, depth_um, fit_pupil)
    found_um = _tile_defocus_um(pairs, pairs.crosses(pairs.undone(parameters, tile_um)), depth_um)
    tile_um = np.nan_to_num(found_um)
    parameters, _ = _refined(pairs, sums(0 * parameters), parameters, outwards, depth_um, fit_pupil)

    motion[:, 2] = parameters[DRIFT] * np.linspace(-0.5, 0.5, len(motion))
    motion[pages] += parameters[SHARED:].reshape(-1, 3)
    paired[pages] = joined
    axial_px = _axial_shift(pairs, pairs.undone(parameters, tile_um) * joined[:, None])
    if axial_px is not None:
        motion[np.arange(len(motion)) != rig.leds.axial, :2] -= axial_px
    changes = dict(zip(ZERNIKE, parameters[DRIFT + 1 : SHARED].tolist(), strict=True))
    aberrations = {name: known.get(name, 0) + changes[name] for name in ZERNIKE}
    return Registration(
        found_um + parameters[DEFOCUS],
        motion,
        aberrations if fit_pupil else None,
        paired,
        torn=bool((sizes > 1).sum() > 1 or axial_px is None),
    )
