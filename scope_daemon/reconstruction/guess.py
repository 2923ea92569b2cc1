"""The best guess at a field's optics, tried on a few tiles, and Newton's steps towards a better."""

from dataclasses import dataclass, replace

import numpy as np

from scope_daemon.arrays import Array, Floats
from scope_daemon.optics.pupil import ZERNIKE, depth_of_field_um
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.epie import LAST_RATE, Batch
from scope_daemon.reconstruction.epry import newton_step
from scope_daemon.reconstruction.leaps import PLAIN_PASSES, solve
from scope_daemon.reconstruction.sampling import Sample
from scope_daemon.reconstruction.shortcut import Shortcut
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.rig import Rig

MAX_ROUNDS = 7
SETTLED = 0.03
"""Newton's steps end below this: in depths of field, radians, and twice as many pixels."""


@dataclass(frozen=True)
class Guess:
    sample: Sample
    calibration: Calibration
    focus: Surface
    """Defocus in um."""
    motion: Floats
    """(L, 3): each frame's pixels down and across, and its own defocus in um."""
    moving: Array
    """The pages whose motion is fitted."""
    passes: int = PLAIN_PASSES
    shortcut: Shortcut | None = None
    thick: bool = False

    @property
    def rig(self) -> Rig:
        return self.calibration.rig

    @property
    def depth_um(self) -> float:
        return depth_of_field_um(self.rig.optics)

    def with_rig(self, rig: Rig) -> "Guess":
        return replace(self, calibration=replace(self.calibration, rig=rig))

    def with_aberrations(self, aberrations_rad: dict[str, float]) -> "Guess":
        return self.with_rig(
            self.rig.but(optics=self.rig.optics.but(aberrations_rad=aberrations_rad))
        )

    def refocused(self, points_um: Floats, by_um: Floats) -> "Guess":
        """With a smooth focus that lies so much higher at each of these points."""
        found_um = self.focus(points_um) + by_um
        return replace(self, focus=Surface.fit(points_um, found_um, 0.1 * self.depth_um))

    def batch(self) -> Batch:
        sample = self.sample
        return self.aim(Batch(sample.frames, self.calibration, sample.corners, sample.size))

    def aim(self, batch: Batch) -> Batch:
        batch.set_pupils(self.focus(batch.points_um), self.rig.optics.aberrations_rad, self.motion)
        return batch

    def misfits(self, batch: Batch, passes: int) -> Floats:
        """(T,): of a whole solution from a flat object."""
        self.aim(batch).restart()
        solve(batch, passes)
        return batch.unexplained


def _newton(guess: Guess, batch: Batch, fit_focus: bool, fit_pupil: bool) -> tuple[Guess, bool]:
    """One step from the batch's present estimate, and whether it was small."""
    step, depth_um = newton_step(batch, guess.moving, fit_pupil), guess.depth_um
    change_um = np.clip(step.defocus_um / depth_um, -0.5, 0.5) * depth_um * fit_focus
    if fit_focus:
        guess = guess.refocused(batch.points_um, change_um)
    if fit_pupil:
        known, changes = guess.rig.optics.aberrations_rad, np.clip(step.aberrations_rad, -0.3, 0.3)
        sizes = {
            name: round(known.get(name, 0) + by, 4)
            for name, by in zip(ZERNIKE, changes.tolist(), strict=True)
        }
        guess = guess.with_aberrations(sizes)
    units = np.array([2, 2, depth_um])
    moves = np.clip(step.motion / units, -0.5, 0.5)
    sizes_now = (
        np.median(change_um) / depth_um,
        np.linalg.norm(step.aberrations_rad),
        np.abs(moves).max() / 2,
    )
    return replace(guess, motion=guess.motion + moves * units), bool(
        np.abs(sizes_now).max() < SETTLED
    )


def settle(guess: Guess, batch: Batch, fit_focus: bool, fit_pupil: bool) -> Guess:
    """Alternate between the object and the pupils until the pupils stop moving."""
    for _ in range(MAX_ROUNDS):
        guess, settled = _newton(guess, batch, fit_focus, fit_pupil)
        if settled:
            break
        guess.aim(batch).sweep(1)
        batch.sweep(LAST_RATE)
    return guess
