"""The focus and the passes for a thick object, such as a dry film."""

from dataclasses import replace

import numpy as np

from scope_daemon.optics.illumination import parallax_px
from scope_daemon.reconstruction import leaps
from scope_daemon.reconstruction.alignment import aligned
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.guess import Guess
from scope_daemon.reconstruction.leak import missing_defocus
from scope_daemon.reconstruction.shortcut import learn
from scope_daemon.reconstruction.stitching import TILE

THICK = 0.45
"""An object is thick if less than this share of its light goes straight through: 2 rad or more."""
STRONG_VARIANCE, LOST = 0.015, 0.38
"""A thick object makes the frames' amplitude vary by more than the first, and two plain passes
leave more than the second of that unexplained. Noise alone can do the second, but not the first."""
LEAK_DOUBT = 0.03
"""How far the focus that an estimate shows may be off, in depths of field."""
THICK_PASSES, MAX_PASSES = 4, 20
"""A thick object's misfit is compared after the first many."""


def is_thick(batch: Batch) -> bool:
    lost = np.median(batch.unexplained) > LOST and np.median(batch.variance) > STRONG_VARIANCE
    return bool(lost or np.median(batch.unscattered) < THICK)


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
    guess = aligned(guess, batch, fit_focus)
    # A small tile climbs more slowly, so the passes are found on tiles like the field's own.
    whole = replace(guess, sample=guess.sample.enlarged(TILE, 3)).batch()
    passes = _passes_to_converge(whole)
    guess = _in_own_focus(guess, whole) if fit_focus else guess
    return replace(guess, passes=passes, shortcut=learn(whole, passes), thick=True)
