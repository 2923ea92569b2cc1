"""Place a thick object's frames, by setting each against what a whole solution predicts of it.

Thick cells act as lenses, and draw both registration and the steps of `epry` to their own focus.
"""

from dataclasses import replace

import numpy as np

from scope_daemon.arrays import Floats
from scope_daemon.optics.illumination import parallax_px
from scope_daemon.reconstruction import leaps
from scope_daemon.reconstruction.epie import LAST_RATE, Batch
from scope_daemon.reconstruction.guess import SETTLED, Guess

FIRST_LEAPS, ROUNDS, RATE = 5, 14, 1.3
"""Each round is a step of the frames' places, and then a leap at that rate."""
STRIDE, MOMENTUM = 1.5, 0.6
"""The object takes up most of an error of motion, so the steps are lengthened."""
NUDGE_UM, BORDER = 0.05, 12
ON_TREND = 0.3
"""How firmly each frame's defocus is held to the drift of them all, against its own evidence."""
REACH = np.array([2.5, 2.5, 8])
"""In pixels and um: how far thick cells can mislead registration."""
UNSOLVED = 0.7


def _moments(guess: Guess, batch: Batch) -> Floats:
    """(P, T, 4, 4): of a frame's change with each of its motions, and of what is unexplained."""
    pages = guess.moving
    before, inner, after = (slice(BORDER + by, by - BORDER, 2) for by in (-1, 0, 1))
    expected = batch.predicted(pages, guess.motion)
    deeper = batch.predicted(pages, guess.motion + np.array([0, 0, NUDGE_UM]))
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

    # The unknowns are each frame's own motion, each tile's defocus, and the drift.
    unknowns = np.eye(3 * count + tiles + 1)
    own, of_tiles = unknowns[: 3 * count].reshape(count, 3, -1), unknowns[3 * count : -1]
    moves = own.copy()
    moves[:, 2, -1] = pages / len(guess.motion) - 0.5
    felt = moves[:, None] + fit_focus * np.eye(3)[2, :, None] * of_tiles[:, None]
    curvature = np.einsum("ptan,ptab,ptbm->nm", felt, moments[..., :3, :3], felt, optimize=True)
    slope = np.einsum("ptan,pta->n", felt, moments[..., :3, 3])

    # As in registration, what moves the frames along their LEDs' directions is the focus.
    outwards = np.einsum("pa,pan->n", parallax_px(guess.rig)[pages], own[:, :2])
    typical = np.trace(curvature) / len(slope) + 1e-30
    curvature += typical * (100 * np.outer(outwards, outwards) + 1e-3 * unknowns)
    defocus_um = guess.motion[pages, 2]
    trend_um = np.polynomial.Polynomial.fit(pages[ring], defocus_um[ring], 1)(pages)
    firmness = ON_TREND * moments[ring, :, 2, 2].sum(axis=1).mean()
    curvature += firmness * own[:, 2].T @ own[:, 2]
    slope -= firmness * (defocus_um - trend_um) @ own[:, 2]

    step, motion = np.linalg.solve(curvature, slope), np.zeros_like(guess.motion)
    motion[pages] = moves @ step
    return motion, of_tiles @ step


def aligned(guess: Guess, batch: Batch, fit_focus: bool) -> Guess:
    """Alternate between the object and the frames' places, until those stop moving."""
    start, moves, change_um = guess, np.zeros_like(guess.motion), np.zeros(len(batch.spectra))
    guess.aim(batch).restart()
    list(leaps.leaps(batch, FIRST_LEAPS))
    batch.sweep(LAST_RATE)
    if len(guess.moving) < 4 or batch.size < 4 * BORDER or not np.isfinite(batch.misfit).all():
        return start
    for _ in range(ROUNDS):
        moves, change_um = (
            np.clip(STRIDE * step + MOMENTUM * before, -1, 1)
            for step, before in zip(_step(guess, batch, fit_focus), (moves, change_um), strict=True)
        )
        motion = np.clip(guess.motion + moves, start.motion - REACH, start.motion + REACH)
        guess = replace(guess, motion=motion).refocused(batch.points_um, change_um)
        if max(np.abs(moves).max(), abs(np.median(change_um))) < SETTLED:
            break
        guess.aim(batch).sweep(RATE, steps=leaps.orders(batch)[1])
        leaps.flatten(batch)
        batch.sweep(LAST_RATE)
    # Under another fault, such as a wrong LED order, the steps wander and would hide it.
    return guess if np.median(batch.unexplained) < UNSOLVED else start
