"""One field's frames to amplitude and phase."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.errors import ScopeError
from scope_daemon.findings import Finding
from scope_daemon.optics.illumination import upsampling
from scope_daemon.reconstruction import screening
from scope_daemon.reconstruction.advice import corrections
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.colour import measure_tint
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.frames import Frames, SensorMaps, as_counts
from scope_daemon.reconstruction.guess import Guess
from scope_daemon.reconstruction.lighting import Lighting
from scope_daemon.reconstruction.registration import Registration
from scope_daemon.reconstruction.sampling import Sample
from scope_daemon.reconstruction.sharpness import vibration
from scope_daemon.reconstruction.stitching import Tiles, stitch
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.reconstruction.tuning import tune
from scope_daemon.rig import PAPER_RIG, Rig
from scope_daemon.threads import own_the_cores

MIN_SIDE = 16
COLOUR_UNUSED = Finding(
    code="colour_unused",
    message="The colour frames do not show this field, so it was read in green alone. Check the "
    "red and blue LEDs, and that the slide did not move.",
)


@dataclass(frozen=True)
class Options:
    crop: tuple[int, int, int, int] | None = None
    """Left, top, width and height in camera pixels. Calibration still sees the whole frames."""
    passes: int | None = None
    """By default, as many as a sample of tiles needs."""
    defocus_um: float | None = None
    """By default, measured."""
    fit_pose: bool = True
    fit_brightness: bool = True
    fit_pupil: bool = True
    mend_hot_pixels: bool = True
    level_glass: bool = True


@dataclass(frozen=True)
class FieldImage:
    field: Complexes
    """(U*H, U*W) complex64, 1 on empty glass. Pixel (U*r, U*c) lies on camera pixel (r, c)."""
    pixel_um: float
    tint: Floats | None
    """(2, H, W): the density in red and in blue less that in green, if there were colour frames."""


@dataclass(frozen=True)
class Reconstruction(FieldImage):
    calibration: Calibration
    focus: Surface
    """Defocus in um."""
    motion: Floats
    """(L, 3): each frame's pixels down and across from the axial one, and its own defocus in um."""
    passes: int
    tiles: Tiles
    findings: tuple[Finding, ...]


def _check(counts: Array, rig: Rig, options: Options) -> tuple[int, int, int, int]:
    if counts.ndim != 3 or len(counts) != rig.leds.count or min(counts.shape[1:]) < MIN_SIDE:
        raise ScopeError(
            f"The frames have the shape {counts.shape}, but the rig needs {rig.leds.count} grey "
            f"frames of {MIN_SIDE} x {MIN_SIDE} pixels or more."
        )
    rows, columns = counts.shape[1:]
    left, top, width, height = crop = options.crop or (0, 0, columns, rows)
    if not (0 <= left < left + width <= columns and 0 <= top < top + height <= rows):
        raise ScopeError(f"The crop {crop} does not lie within the {columns} x {rows} frames.")
    return crop


def _faults(
    sample: Sample, guess: Guess, found: Registration, batch: Batch, focused: bool
) -> list[Finding]:
    """One fault makes later checks fail too, so only the first in this order is named."""
    frames, rig = sample.frames, guess.rig
    worst_um = frames.furthest_um(guess.focus)
    lighting = Lighting(sample)
    findings: list[Finding] = []
    checks: list[Callable[[], list[Finding]]] = [
        lambda: screening.exposure(frames),
        lambda: screening.mosaic(frames),
        lambda: lighting.faults(frames.rig, rig, batch.ill_explained) if batch.mostly_clear else [],
        lambda: screening.dead_leds(frames, guess.calibration.dead_pages),
        lambda: screening.focus(focused, worst_um, rig),
        lambda: screening.motion(guess.motion, found.torn, rig),
        lambda: screening.noise(frames),
        lambda: screening.fit(batch),
        lambda: corrections(frames.rig, rig),
        # A wrong magnification is fitted too roughly for this.
        lambda: [] if any(f.code == "magnification" for f in findings) else vibration(batch),
    ]
    for check in checks:
        if not any(finding.unfit for finding in findings):
            findings += check()
    return findings


def reconstruct(
    counts: Array,
    rig: Rig,
    options: Options = Options(),
    *,
    colour: Array | None = None,
    calibration: Calibration | None = None,
    sensor: SensorMaps | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Reconstruction:
    """Reconstruct (L, H, W) frames of intensity, one for each of the rig's LEDs.

    The rig's values are nominal: the rest is measured from the frames. Give the `calibration` of an
    earlier field of the same instrument to measure only the focus and the motion. `advance` is
    called from several threads with each share of the work done.
    """
    crop = _check(counts, rig, options)
    if sensor and sensor.gain.shape != counts.shape[1:]:
        raise ScopeError(
            "The dark and flat frames have another size than the field. Calibrate again."
        )
    own_the_cores()
    frames, first = Frames(as_counts(counts), rig, sensor), calibration is None
    if calibration:
        frames = frames.seen_with(calibration.rig)
    colour_frames = None if colour is None else frames.beside(colour)
    calibration = calibration or Calibration(rig)
    if first and options.mend_hot_pixels:
        calibration = replace(calibration, hot_pixels=frames.hot_pixels())
    calibration = replace(
        calibration,
        rig=calibration.rig.but(camera=rig.camera),
        dead_pages=screening.dead_pages(frames),
    )
    guess, found, batch = tune(
        sample := Sample.of(frames),
        calibration,
        defocus_um=options.defocus_um,
        fit_pose=first and options.fit_pose,
        fit_pupil=first and options.fit_pupil,
        fit_brightness=first and options.fit_brightness,
    )
    findings = _faults(sample, guess, found, batch, found.found or options.defocus_um is not None)
    frames, calibration = guess.sample.frames, guess.calibration
    passes = options.passes or guess.passes
    field, tiles = stitch(
        frames,
        calibration,
        guess.focus,
        motion=guess.motion,
        passes=passes,
        shortcut=None if options.passes else guess.shortcut,
        crop=crop,
        level_glass=options.level_glass,
        advance=advance,
    )
    if not any(finding.unfit for finding in findings):
        findings += screening.tiles(tiles, guess.thick and batch.mostly_clear)
    pixel_um = rig.pixel_um / upsampling(rig)
    tint = None
    if colour_frames and not any(finding.unfit for finding in findings):
        tint = measure_tint(colour_frames, calibration, guess.focus, field, crop)
        findings += [COLOUR_UNUSED] if tint is None else []
    return Reconstruction(
        field,
        pixel_um,
        tint,
        calibration,
        guess.focus,
        guess.motion,
        passes,
        tiles,
        tuple(findings),
    )


def warm_up() -> None:
    """Load the solver's machine code, or compile it if this is the first run since installation."""
    noise = np.random.default_rng(0).integers(1000, 1100, (PAPER_RIG.leds.count, 64, 64), np.uint16)
    reconstruct(noise, PAPER_RIG, Options(defocus_um=0, fit_pose=False))
