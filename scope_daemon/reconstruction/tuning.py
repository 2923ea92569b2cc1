"""Fit focus, pupil and LED brightness on a few tiles, and find how many passes the field needs."""

from dataclasses import dataclass, replace

import numpy as np

from scope_daemon.arrays import Array, Floats
from scope_daemon.findings import Finding
from scope_daemon.optics.pupil import ZERNIKE
from scope_daemon.reconstruction import screening
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.epie import LAST_RATE, PLAIN_PASSES, Batch
from scope_daemon.reconstruction.epry import newton_step
from scope_daemon.reconstruction.focus import depth_of_field_um, measure_tiles
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.pose import fit_to_misfit
from scope_daemon.reconstruction.sampling import sample_corners
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.reconstruction.views import centres_um
from scope_daemon.rig import Rig

THICK = 0.45
"""An object is thick if less than this share of its light goes straight through."""
BLURS_EDGES = 0.62
"""Below this share, the spectra's edges are too faint to give the pose alone."""
PASSES_BY_UNSCATTERED_SHARE = ((THICK, BLURS_EDGES, 0.74), (5, 3, PLAIN_PASSES))
MAX_PASSES = 20
MAX_ROUNDS = 7
NO_FOCUS = Finding(
    code="no_focus",
    message="No focus can be found: there is no slide, it is bare, or it is far out of focus.",
    unfit=True,
)


@dataclass(frozen=True)
class Tuning:
    rig: Rig
    focus: Surface
    passes: int
    findings: list[Finding]


def _settle(
    batch: Batch, focus: Surface, fit_focus: bool, fit_pupil: bool
) -> tuple[Surface, Floats]:
    """Alternate between the object and the pupil until the pupil stops moving."""
    optics = batch.rig.optics
    depth_um = depth_of_field_um(optics)
    aberrations = np.array([optics.aberrations_rad.get(name, 0) for name in ZERNIKE], float)
    for _ in range(MAX_ROUNDS):
        defocus_um = focus(batch.points_um)
        batch.set_pupils(defocus_um, dict(zip(ZERNIKE, aberrations.tolist(), strict=True)))
        batch.sweep(1)
        batch.sweep(LAST_RATE)
        steps_um, change = newton_step(batch, fit_pupil)
        steps_um = np.clip(steps_um, -depth_um / 2, depth_um / 2) * fit_focus
        step_um = float(np.median(steps_um))
        if fit_focus:
            focus = Surface.fit(batch.points_um, defocus_um + steps_um, 0.1 * depth_um)
        aberrations += np.clip(change, -0.3, 0.3)
        if abs(step_um) < 0.03 * depth_um and np.linalg.norm(change) < 0.03:
            break
    return focus, aberrations


def _is_thick(batch: Batch) -> bool:
    """An estimate that is still far from strong frames says nothing: the object is then thick."""
    lost = np.median(batch.unexplained) > 0.38 and np.median(batch.variance) > 0.015
    return bool(lost or np.median(batch.unscattered) < THICK)


def _passes_to_converge(batch: Batch) -> int:
    """Until the fit stops improving, and a few more for tiles worse than the sample."""
    batch.restart()
    best = np.inf
    for passes in range(1, MAX_PASSES):
        batch.leap()
        if (now := float(np.mean(batch.unexplained))) > 0.985 * best and passes > 3:
            break
        best = now
    batch.sweep(LAST_RATE)
    return round(1.3 * passes) + PLAIN_PASSES


def _misfits(
    batch: Batch, focus: Surface, aberrations_rad: dict[str, float], passes: int
) -> Floats:
    batch.set_pupils(focus(batch.points_um), aberrations_rad)
    batch.restart()
    batch.solve(passes)
    return batch.unexplained


def _misfit(batch: Batch, focus: Surface, aberrations_rad: dict[str, float], passes: int) -> float:
    return float(np.mean(_misfits(batch, focus, aberrations_rad, passes)))


def _brightness(batch: Batch, axial: int) -> tuple[float, ...]:
    """Relative to the axial LED. One that is nowhere bright-field keeps its value."""
    for _ in range(4):
        batch.sweep(1)
    ratios, bright = (batch.nominal_gains / batch.gains) ** 2, batch.views.bright > 0.9
    found = [
        np.median(own[lit]) if lit.any() else 1 for own, lit in zip(ratios.T, bright.T, strict=True)
    ]
    brightness = np.clip(found, 0.05, 20) * np.array(batch.rig.leds.brightness or 1.0)
    return tuple((brightness / brightness[axial]).tolist())


def _with_dark_exposure(batch: Batch) -> Rig:
    """LEDs that are nowhere bright-field are often exposed longer, or scaled, without a record."""
    rig, never_bright = batch.rig, batch.views.bright.max(axis=0) < 0.1
    if never_bright.sum() < 12:
        return rig
    factor = float(np.median(batch.gains_of_dark_frames(12))) ** -2
    if not 0 < factor < np.inf or 0.6 < factor < 1.7:
        return rig
    brightness = np.where(never_bright, factor, 1) * np.array(rig.leds.brightness or 1.0)
    return rig.but(leds=rig.leds.but(brightness=tuple(brightness.tolist())))


class _Sample:
    """A few tiles of one field, and the best guess so far at its rig and focus."""

    def __init__(self, frames: Frames, calibration: Calibration, corners: Array, size: int) -> None:
        self._frames, self._calibration = frames, calibration
        self._corners, self._size = corners, size
        self.batch = self._batch_for(calibration.rig, corners)

    def _batch_for(self, rig: Rig, corners: Array) -> Batch:
        return Batch(self._frames, replace(self._calibration, rig=rig), corners, self._size)

    def trial(self, rig: Rig) -> Batch:
        return self._batch_for(rig, self._corners[:: -(-len(self._corners) // 4)])

    def adopt(self, rig: Rig) -> bool:
        if changed := rig != self.batch.rig:
            self.batch = self._batch_for(rig, self._corners)
        return changed

    def search_pose(self, focus: Surface) -> bool:
        return self.adopt(
            fit_to_misfit(self.batch.rig, lambda rig: _misfit(self.trial(rig), focus, {}, 6))
        )


def _search_focus(batch: Batch, focus: Surface, step: float, reach: int, passes: int) -> Surface:
    """Try `reach` steps either way, each of `step` depths of field.

    Thick cells act as lenses, and draw both the frames' shifts and Newton's steps to their own
    focus. Only the misfit of a whole solution is least at the true one.
    """
    optics = batch.rig.optics
    depth_um = depth_of_field_um(optics)
    offsets_um = step * depth_um * np.arange(-reach, reach + 1)
    misfits = np.array(
        [_misfits(batch, focus.raised(by), optics.aberrations_rad, passes) for by in offsets_um]
    )
    best = misfits.argmin(axis=0).clip(1, 2 * reach - 1)
    before, least, after = np.take_along_axis(misfits, best + np.arange(-1, 2)[:, None], 0) ** 2
    between = (before - after) / np.maximum(2 * (before - 2 * least + after), 1e-9)
    found_um = focus(batch.points_um) + offsets_um[best] + step * depth_um * between.clip(-1, 1)
    return Surface.fit(batch.points_um, found_um, 0.1 * depth_um)


def _tune_thick(
    sample: _Sample, focus: Surface, fit_focus: bool, fit_pose: bool
) -> tuple[Surface, int]:
    if fit_focus:
        focus = _search_focus(sample.batch, focus, step=0.45, reach=4, passes=5)
    if fit_pose:
        sample.search_pose(focus)
    if fit_focus:
        focus = _search_focus(sample.batch, focus, step=0.13, reach=2, passes=9)
    sample.batch.set_pupils(focus(sample.batch.points_um), sample.batch.rig.optics.aberrations_rad)
    return focus, _passes_to_converge(sample.batch)


def _with_pupil(batch: Batch, focus: Surface, aberrations: Floats, passes: int) -> Rig:
    """A new pupil is kept only if it explains the frames better."""
    rig, fitted = batch.rig, dict(zip(ZERNIKE, aberrations.round(4).tolist(), strict=True))
    known = rig.optics.aberrations_rad
    if np.linalg.norm(aberrations - [known.get(name, 0) for name in ZERNIKE]) < 0.04:
        return rig
    old, new = (_misfit(batch, focus, pupil, passes + 1) for pupil in (known, fitted))
    return rig.but(optics=rig.optics.but(aberrations_rad=fitted)) if new < 0.98 * old else rig


def tune(
    frames: Frames,
    calibration: Calibration,
    *,
    defocus_um: float | None,
    fit_pose: bool,
    fit_pupil: bool,
    fit_brightness: bool,
) -> Tuning:
    optics, (corners, size) = calibration.rig.optics, sample_corners(frames)
    focus, fit_focus = Surface.flat(defocus_um or 0), defocus_um is None
    if fit_focus:
        measured = measure_tiles(frames, calibration, corners, size)
        if fit_pose and np.isnan(measured).all():
            # A small field of thick cells can mislead the pose so far that no focus fits it.
            calibration = replace(calibration, rig=frames.rig)
            measured = measure_tiles(frames, calibration, corners, size)
        if not (clear := ~np.isnan(measured)).any():
            return Tuning(calibration.rig, focus, PLAIN_PASSES, [NO_FOCUS])
        corners = corners[clear]
        focus = Surface.fit(
            centres_um(frames, corners, size), measured[clear], 0.1 * depth_of_field_um(optics)
        )
    sample = _Sample(frames, calibration, corners, size)
    if fit_pose:
        # Real pupils are not as sharp as the model's, and can mislead the pose. So the solver must
        # agree.
        nominal, fitted = (
            _misfit(sample.trial(rig), focus, {}, PLAIN_PASSES)
            for rig in (frames.rig, calibration.rig)
        )
        sample.adopt(frames.rig if nominal < 0.85 * fitted else calibration.rig)
    if fit_brightness:
        sample.batch.set_pupils(focus(sample.batch.points_um), optics.aberrations_rad)
        sample.adopt(_with_dark_exposure(sample.batch))
    settled, aberrations = _settle(sample.batch, focus, fit_focus, fit_pupil)
    if _is_thick(sample.batch):
        focus, passes = _tune_thick(sample, focus, fit_focus, fit_pose)
        _, aberrations = _settle(sample.batch, focus, False, fit_pupil)
    else:
        focus, share = settled, np.median(sample.batch.unscattered)
        passes = round(np.interp(share, *PASSES_BY_UNSCATTERED_SHARE))
        if fit_pose and share < BLURS_EDGES and sample.search_pose(focus):
            focus, aberrations = _settle(sample.batch, focus, fit_focus, fit_pupil)

    batch = sample.batch
    # Dark frames hold little light, but need more passes when they are most of the stack.
    passes = max(passes, 6) if np.median(batch.views.bright) < 0.1 else passes
    rig = _with_pupil(batch, focus, aberrations, passes)
    if fit_brightness:
        rig = rig.but(leds=rig.leds.but(brightness=_brightness(batch, frames.axial)))
    return Tuning(rig, focus, passes, screening.fit(batch))
