"""Fit, on a few tiles, all that the solver must be told of a field.

| What                                      | From                                   | When        |
|-------------------------------------------|----------------------------------------|-------------|
| NA, the LEDs' distance, rotation, offset  | the misfit (`geometry`)                | first field |
| focus, each frame's motion                | `registration`, then Newton (`epry`)   | every field |
| aberrations                               | the same                               | first field |
| each LED's brightness                     | the solver's gains (`brightness`)      | first field |
| the passes                                | how much light the object scatters     | every field |
"""

from dataclasses import replace

import numpy as np

from scope_daemon.arrays import Array
from scope_daemon.optics.correlation import best_shifts, faded_spectra, whitened
from scope_daemon.optics.illumination import central_sines, parallax_px
from scope_daemon.optics.pupil import depth_of_field_um
from scope_daemon.reconstruction import brightness
from scope_daemon.reconstruction.alignment import aligned
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.epie import LAST_RATE, Batch
from scope_daemon.reconstruction.geometry import (
    find_edges,
    fit_geometry,
    from_edges,
    ring_sine,
    widened,
)
from scope_daemon.reconstruction.guess import Guess, settle
from scope_daemon.reconstruction.leaps import PLAIN_PASSES, solve
from scope_daemon.reconstruction.registration import MATCHED, Registration, register
from scope_daemon.reconstruction.sampling import Sample
from scope_daemon.reconstruction.stitching import TILE
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.reconstruction.thick import THICK, THICK_PASSES, is_thick, tune_thick
from scope_daemon.rig import Rig

PASSES_BY_UNSCATTERED_SHARE = ((THICK, 0.7), (4, PLAIN_PASSES))
"""The passes after which a simulated film's error stops falling."""
OFF_EDGE, OFF_EDGE_PASSES = 0.05, 6
"""Only LEDs at the pupil's edge show coarse phase at once. If most lie further from it than this
share of the NA, inside or outside, more passes are needed."""
MOST_MOVING = 25
"""Of a larger array, only the frames that registration paired get a motion of their own."""


def _registered(
    sample: Sample, calibration: Calibration, found: Registration, defocus_um: float | None
) -> Guess:
    live = calibration.live_pages
    if len(live) > MOST_MOVING:
        live = np.union1d(np.flatnonzero(found.paired), [sample.frames.axial])
    if defocus_um is not None or not found.found:
        motion = found.motion if found.found else 0 * found.motion
        return Guess(sample, calibration, Surface.flat(defocus_um or 0), motion, live)
    clear = ~np.isnan(found.defocus_um)
    tolerance_um = 0.1 * depth_of_field_um(calibration.rig.optics)
    focus = Surface.fit(sample.points_um[clear], found.defocus_um[clear], tolerance_um)
    return Guess(
        replace(sample, corners=sample.corners[clear]), calibration, focus, found.motion, live
    )


def _with_geometry(
    sample: Sample, calibration: Calibration, defocus_um: float | None
) -> Calibration:
    given, live = calibration.rig, calibration.live_pages
    edges = find_edges(sample.frames, live)
    starts = [
        rig for rig in (from_edges(edges, given) if edges else None, widened(sample.frames)) if rig
    ]
    for start in starts:
        if (found := register(sample, start, live)).found:
            break
    else:
        return calibration
    guess = _registered(sample, replace(calibration, rig=start), found, defocus_um)
    guess = replace(guess, sample=guess.sample.enlarged(TILE))
    guess.misfits(trial := guess.batch(), PLAIN_PASSES)
    passes = THICK_PASSES if (thick := is_thick(trial)) else PLAIN_PASSES
    guess = aligned(guess, trial, defocus_um is None) if thick else guess

    def misfit(rig: Rig) -> float:
        # The focus was measured by how far it moves the images, which goes with the LEDs' angle.
        scale = ring_sine(start) / ring_sine(rig) if defocus_um is None else 1
        tried = replace(guess.with_rig(rig), focus=guess.focus.times(scale))
        return float(tried.misfits(tried.batch(), passes).mean())

    return replace(calibration, rig=fit_geometry(starts, given, edges, misfit))


def _with_dark_frames_placed(guess: Guess, paired: Array, fit_focus: bool) -> Guess:
    """A frame that is nowhere bright-field is set against what the others predict of it."""
    dark = np.setdiff1d(guess.moving, [*np.flatnonzero(paired), guess.sample.frames.axial])
    if not len(dark) or not paired.any():
        return guess
    calibration = replace(guess.calibration, dead_pages=(*guess.calibration.dead_pages, *dark))
    solve(batch := replace(guess, calibration=calibration).batch(), PLAIN_PASSES + 1)
    seen = np.sqrt(np.maximum(batch.counts[:, dark], 0)).swapaxes(0, 1)
    one, other = whitened(faded_spectra(np.stack([seen, batch.predicted(dark)])))
    shifts_px, strengths = best_shifts((one * other.conj()).sum(axis=1))
    motion = guess.motion.copy()
    motion[dark, :2] += shifts_px * (strengths > 2 * MATCHED)[:, None]
    # As in registration, what moves the frames along their LEDs' directions is the focus.
    outwards = parallax_px(guess.rig)
    centred = outwards[guess.moving] - outwards[guess.moving].mean(axis=0)
    by_um = fit_focus * float(
        np.vdot(centred, motion[guess.moving, :2]) / np.vdot(centred, centred)
    )
    motion[guess.moving, :2] -= by_um * outwards[guess.moving]
    return replace(guess, focus=guess.focus.raised(by_um), motion=motion)


def tune(
    sample: Sample,
    calibration: Calibration,
    *,
    defocus_um: float | None,
    fit_pose: bool = False,
    fit_pupil: bool = False,
    fit_brightness: bool,
) -> tuple[Guess, Registration, Batch]:
    """Also gives what registration alone found, and the sample's tiles as they were last solved."""
    if fit_pose:
        calibration = _with_geometry(sample, calibration, defocus_um)
        sample = replace(sample, frames=sample.frames.seen_with(calibration.rig))
    found = register(sample, calibration.rig, calibration.live_pages, fit_pupil)
    guess = _registered(sample, calibration, found, defocus_um)
    fit_focus, fit_pupil = defocus_um is None, found.aberrations_rad is not None
    if fit_focus and not found.found:
        return guess, found, guess.batch()
    if found.aberrations_rad:
        guess = guess.with_aberrations(found.aberrations_rad)
    guess = _with_dark_frames_placed(guess, found.paired, fit_focus)
    batch = guess.batch()
    if fit_brightness and (rig := brightness.with_dark_exposure(batch)):
        batch = (guess := guess.with_rig(rig)).batch()
    batch.sweep(1)
    batch.sweep(LAST_RATE)
    if is_thick(batch):
        if fit_pupil:  # Thick cells are lenses, and pass for 0.3 rad of spherical aberration.
            return tune(sample, calibration, defocus_um=defocus_um, fit_brightness=fit_brightness)
        guess = tune_thick(guess, batch, fit_focus)
    else:
        guess = settle(guess, batch, fit_focus, fit_pupil)
        passes = np.interp(np.median(batch.unscattered), *PASSES_BY_UNSCATTERED_SHARE)
        guess = replace(guess, passes=round(passes))
    sines = central_sines(guess.rig) / guess.rig.optics.na
    if np.median(np.abs(sines - 1)) > OFF_EDGE:
        guess = replace(guess, passes=max(guess.passes, OFF_EDGE_PASSES))
    if fit_brightness:
        guess = guess.with_rig(brightness.measured(guess.rig, batch, sample.frames.axial))
    # The result lies on the axial frame, and the focus is the frames' mean.
    mean_um = float(guess.motion[:, 2].mean())
    motion = guess.motion - [*guess.motion[sample.frames.axial, :2], mean_um]
    return replace(guess, focus=guess.focus.raised(mean_um), motion=motion), found, batch
