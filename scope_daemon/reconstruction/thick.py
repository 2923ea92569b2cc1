"""The focus, the motion and the passes for a thick object, such as a dry film."""

from dataclasses import replace

import numpy as np

from scope_daemon.optics.correlation import vertex
from scope_daemon.optics.illumination import parallax_px
from scope_daemon.reconstruction.epie import LAST_RATE, Batch
from scope_daemon.reconstruction.epry import newton_step
from scope_daemon.reconstruction.guess import SETTLED, Guess
from scope_daemon.reconstruction.leak import missing_defocus_um
from scope_daemon.reconstruction.leaps import leaps
from scope_daemon.reconstruction.surface import Surface

THICK = 0.45
"""An object is thick if less than this share of its light goes straight through: 2 rad or more."""
STRONG_VARIANCE, LOST = 0.015, 0.38
"""A thick object makes the frames' amplitude vary by more than the first, and two plain passes
leave more than the second of that unexplained. Noise alone can do the second, but not the first."""
STRIDE, MOMENTUM, MOTION_ROUNDS = 2.5, 0.6, 14
"""They bring 6 um of drift on a dry film to within 0.2 um."""
UNSOLVED = 0.7
STILL = 0.15
"""In pixels and um. Thick cells alone give so much apparent motion on a bench that is still."""
AXIAL_BIAS = 0.25
"""In depths of field."""
LEAK_DOUBT = 0.04
"""How far the focus that an estimate shows may be off, in depths of field."""
THICK_PASSES, MAX_PASSES = 4, 20
"""A thick object's misfit is compared after the first many."""


def is_thick(batch: Batch) -> bool:
    lost = np.median(batch.unexplained) > LOST and np.median(batch.variance) > STRONG_VARIANCE
    return bool(lost or np.median(batch.unscattered) < THICK)


def _search_focus(guess: Guess, batch: Batch, step: float, reach: int, passes: int) -> Guess:
    """Try `reach` steps either way, each of `step` depths of field.

    Thick cells act as lenses, and draw both the frames' shifts and Newton's steps to their own
    focus. Only the misfit of a whole solution is least at the true one.
    """
    focus, step_um = guess.focus, step * guess.depth_um
    offsets_um = step_um * np.arange(-reach, reach + 1)
    misfits = np.array(
        [replace(guess, focus=focus.raised(by)).misfits(batch, passes) for by in offsets_um]
    )
    best = misfits.argmin(axis=0).clip(1, 2 * reach - 1)
    before, least, after = np.take_along_axis(misfits, best + np.arange(-1, 2)[:, None], 0) ** 2
    downhill = np.sign(before - after)
    between = np.where(before + after > 2 * least, vertex(before, least, after), downhill)
    found_um = focus(batch.points_um) + offsets_um[best] + step_um * between.clip(-1, 1)
    return replace(guess, focus=Surface.fit(batch.points_um, found_um, 0.1 * guess.depth_um))


def _passes_to_converge(batch: Batch) -> int:
    """Until a leap gains less than 3%, and then the last pass."""
    batch.restart()
    before = np.inf
    for count in leaps(batch, MAX_PASSES):
        if (now := float(np.mean(batch.unexplained))) > 0.97 * before and count > 2:
            break
        before = now
    batch.sweep(LAST_RATE)
    return count + 1


def _thick_motion(guess: Guess, batch: Batch) -> Guess:
    """A thick object takes up most of an error of motion, so Newton's steps are several times too
    short. They are lengthened, and given momentum."""
    start, change = guess, np.zeros_like(guess.motion)
    if (guess.motion[guess.moving].std(axis=0) < STILL).all():
        return replace(guess, motion=change)
    for _ in range(MOTION_ROUNDS):
        guess.misfits(batch, THICK_PASSES)
        batch.sweep(LAST_RATE)
        change = STRIDE * newton_step(batch, guess.moving, False).motion + MOMENTUM * change
        guess = replace(guess, motion=guess.motion + np.clip(change, -1, 1))
        if np.sqrt(np.mean(change**2)) < SETTLED:
            break
    # Under another fault, such as a wrong LED order, the steps wander and would hide it.
    return guess if np.median(batch.unexplained) < UNSOLVED else start


def _axial_on_trend(guess: Guess) -> Guess:
    """The stain is read off the axial frame, whose own defocus thick cells bias by a few tenths of
    a micrometre. Unless it is plainly elsewhere, it follows the drift of the other frames."""
    axial, motion = guess.sample.frames.axial, guess.motion.copy()
    if len(others := np.setdiff1d(guess.moving, [axial])) > 2:
        trend_um = np.polynomial.Polynomial.fit(others, motion[others, 2], 1)(axial)
        if abs(trend_um - motion[axial, 2]) < AXIAL_BIAS * guess.depth_um:
            motion[axial, 2] = trend_um
    return replace(guess, motion=motion)


def _in_own_focus(guess: Guess, batch: Batch) -> Guess:
    """Shake leaves the focus uncertain, and 0.2 um of that can hide a dry film's parasites. The
    more the bench shook, the more the estimate is believed over the frames' shifts."""
    outwards = parallax_px(guess.rig)
    shake_px = guess.motion[guess.moving, :2].std(axis=0).mean()
    doubt = (shake_px / np.linalg.norm(outwards[guess.moving]) / (LEAK_DOUBT * guess.depth_um)) ** 2
    if (trust := doubt / (1 + doubt)) < 0.3:
        return guess
    guess.misfits(batch, guess.passes)
    by_um = float(
        trust * np.clip(missing_defocus_um(batch), -guess.depth_um / 2, guess.depth_um / 2)
    )
    motion = guess.motion - by_um * np.pad(outwards, ((0, 0), (0, 1)))
    return replace(guess, focus=guess.focus.raised(by_um), motion=motion)


def tune_thick(guess: Guess, batch: Batch, fit_focus: bool) -> Guess:
    if fit_focus:
        guess = _search_focus(guess, batch, step=0.45, reach=3, passes=4)
    guess = _axial_on_trend(_thick_motion(guess, batch))
    if fit_focus:
        guess = _search_focus(guess, batch, step=0.13, reach=2, passes=5)
    guess = replace(guess, passes=_passes_to_converge(guess.aim(batch)), thick=True)
    return _in_own_focus(guess, batch) if fit_focus else guess
