"""The focus, the motion and the passes for a thick object, such as a dry film.

Thick cells act as lenses. They draw registration's shifts, and the steps of `epry`, to their own
focus. So here each frame is set against the frame that a whole solution predicts.
"""

from dataclasses import replace

import numpy as np

from scope_daemon.arrays import Floats
from scope_daemon.optics.illumination import parallax_px
from scope_daemon.reconstruction import leaps
from scope_daemon.reconstruction.epie import LAST_RATE, Batch
from scope_daemon.reconstruction.guess import SETTLED, Guess
from scope_daemon.reconstruction.leak import missing_defocus
from scope_daemon.reconstruction.shortcut import learn
from scope_daemon.reconstruction.stitching import TILE
from scope_daemon.reconstruction.surface import Surface

THICK = 0.45
"""An object is thick if less than this share of its light goes straight through: 2 rad or more."""
STRONG_VARIANCE, LOST = 0.015, 0.38
"""A thick object makes the frames' amplitude vary by more than the first, and two plain passes
leave more than the second of that unexplained. Noise alone can do the second, but not the first."""
STRIDE, MOMENTUM, ROUNDS = 1.5, 0.6, 14
"""The object takes up most of an error of motion, so the steps are lengthened."""
NUDGE_UM, BORDER = 0.05, 12
ON_TREND = 0.3
"""How firmly each frame's defocus is held to the drift of them all, against its own evidence."""
REACH = np.array([2.5, 2.5, 8])
"""In pixels and um: how far thick cells can mislead registration."""
UNSOLVED = 0.7
LEAK_DOUBT = 0.03
"""How far the focus that an estimate shows may be off, in depths of field."""
THICK_PASSES, MAX_PASSES = 4, 20
"""A thick object's misfit is compared after the first many."""


def is_thick(batch: Batch) -> bool:
    lost = np.median(batch.unexplained) > LOST and np.median(batch.variance) > STRONG_VARIANCE
    return bool(lost or np.median(batch.unscattered) < THICK)


def _moments(guess: Guess, batch: Batch) -> Floats:
    """(P, T, 4, 4): of a frame's change with each of its motions, and of what is unexplained."""
    pages, inner = guess.moving, slice(BORDER, -BORDER, 2)
    expected = batch.predicted(pages, guess.motion)
    deeper = batch.predicted(pages, guess.motion + np.array([0, 0, NUDGE_UM]))
    before, after = slice(BORDER - 1, -BORDER - 1, 2), slice(BORDER + 1, -BORDER + 1, 2)
    down = (expected[..., before, inner] - expected[..., after, inner]) / 2
    across = (expected[..., inner, before] - expected[..., inner, after]) / 2
    expected, deeper = expected[..., inner, inner], deeper[..., inner, inner]
    seen = np.sqrt(np.maximum(batch.counts[:, pages, inner, inner], 0))
    seen = (seen * batch.gains[:, pages, None, None]).swapaxes(0, 1)
    terms = np.stack([down, across, (deeper - expected) / NUDGE_UM, seen - expected, expected], 2)
    terms = terms.reshape(*terms.shape[:3], -1)
    terms -= terms.mean(axis=-1, keepdims=True)
    both = (terms @ terms.swapaxes(-1, -2)).astype(float)
    # A frame may have more or less contrast than is expected, wherever it lies.
    return both[..., :4, :4] - both[..., :4, 4:] * both[..., 4:, :4] / (both[..., 4:, 4:] + 1e-12)


def _step(guess: Guess, batch: Batch, fit_focus: bool) -> tuple[Floats, Floats]:
    """Gauss and Newton's change of the frames' motion (L, 3), and of the tiles' defocus (T,)."""
    pages, moments = guess.moving, _moments(guess, batch)
    count, tiles = moments.shape[:2]
    # In the axial frame a thick cell's defocus passes for stain, so that frame follows the others.
    ring = pages != guess.sample.frames.axial
    moments[~ring, :, 2] = moments[~ring, :, :, 2] = 0
    unknowns = np.eye(3 * count + tiles + 1)
    own, of_tiles, drift = (
        unknowns[: 3 * count].reshape(count, 3, -1),
        unknowns[3 * count : -1],
        unknowns[-1],
    )
    moves = own.copy()
    moves[:, 2] += np.outer(pages / len(guess.motion) - 0.5, drift)
    felt = moves[:, None] + fit_focus * np.eye(3)[2, :, None] * of_tiles[:, None]
    curvature = np.einsum("ptan,ptab,ptbm->nm", felt, moments[..., :3, :3], felt, optimize=True)
    slope = np.einsum("ptan,pta->n", felt, moments[..., :3, 3])

    firmness, defocus_um = (
        ON_TREND * moments[ring, :, 2, 2].sum(axis=1).mean(),
        guess.motion[pages, 2],
    )
    trend_um = np.polynomial.Polynomial.fit(pages[ring], defocus_um[ring], 1)(pages)
    slope -= firmness * (defocus_um - trend_um) @ own[:, 2]
    # As in registration, what moves the frames along their LEDs' directions is the focus.
    outwards = np.einsum("pa,pan->n", parallax_px(guess.rig)[pages], own[:, :2])
    typical = np.trace(curvature) / len(slope) + 1e-30
    curvature += firmness * own[:, 2].T @ own[:, 2]
    curvature += typical * (100 * np.outer(outwards, outwards) + 1e-3 * unknowns)
    step, motion = np.linalg.solve(curvature, slope), np.zeros_like(guess.motion)
    motion[pages] = moves @ step
    return motion, of_tiles @ step


def _aligned(guess: Guess, batch: Batch, fit_focus: bool) -> Guess:
    """Alternate between the object and the frames' places, until those stop moving."""
    start, moves, change_um = guess, np.zeros_like(guess.motion), np.zeros(len(batch.spectra))
    guess.aim(batch).restart()
    list(leaps.leaps(batch, THICK_PASSES + 1))
    batch.sweep(LAST_RATE)
    for _ in range(ROUNDS if len(guess.moving) > 3 and np.isfinite(batch.gains).all() else 0):
        moves, change_um = (
            np.clip(STRIDE * step + MOMENTUM * before, -1, 1)
            for step, before in zip(_step(guess, batch, fit_focus), (moves, change_um), strict=True)
        )
        found_um = guess.focus(batch.points_um) + change_um
        focus = Surface.fit(batch.points_um, found_um, 0.1 * guess.depth_um)
        motion = np.clip(guess.motion + moves, start.motion - REACH, start.motion + REACH)
        guess = replace(guess, motion=motion, focus=focus)
        if max(np.abs(moves).max(), abs(np.median(change_um))) < SETTLED:
            break
        guess.aim(batch).sweep(1.3, steps=leaps.orders(batch)[1])
        leaps.flatten(batch)
        batch.sweep(LAST_RATE)
    # Under another fault, such as a wrong LED order, the steps wander and would hide it.
    return guess if np.median(batch.unexplained) < UNSOLVED else start


def _passes_to_converge(batch: Batch) -> int:
    """Until a leap gains less than 3%, and then the last pass."""
    before = np.inf
    for count in leaps.leaps(batch, MAX_PASSES):
        if (now := float(np.mean(batch.unexplained))) > 0.97 * before and count > 2:
            break
        before = now
    leaps.last_pass(batch, leaps.THICK_LAST_RATE)
    return count + 1


def _in_own_focus(guess: Guess, batch: Batch) -> Guess:
    """Shake leaves the focus uncertain, and 0.2 um of that can hide a dry film's parasites. The
    more the bench shook, the more the estimate is believed over the frames' shifts."""
    outwards = parallax_px(guess.rig)
    shake_px = guess.motion[guess.moving, :2].std(axis=0).mean()
    doubt = (shake_px / np.linalg.norm(outwards[guess.moving]) / (LEAK_DOUBT * guess.depth_um)) ** 2
    by_um = doubt / (1 + doubt) * guess.depth_um * float(np.clip(missing_defocus(batch), -0.5, 0.5))
    motion = guess.motion - by_um * np.pad(outwards, ((0, 0), (0, 1)))
    return replace(guess, focus=guess.focus.raised(by_um), motion=motion)


def tune_thick(guess: Guess, batch: Batch, fit_focus: bool) -> Guess:
    guess = _aligned(guess, batch, fit_focus)
    # A small tile climbs more slowly, so the passes are found on tiles like the field's own.
    whole = replace(guess, sample=guess.sample.enlarged(TILE, 3)).batch()
    passes = _passes_to_converge(whole)
    guess = _in_own_focus(guess, whole) if fit_focus else guess
    return replace(guess, passes=passes, shortcut=learn(whole, passes), thick=True)
