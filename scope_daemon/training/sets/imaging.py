"""Pass a film through the simulated microscope and the real reconstruction."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.cells import Label
from scope_daemon.reconstruction import Calibration, Options, Reconstruction, reconstruct
from scope_daemon.rig import Rig
from scope_daemon.simulator.imaging import Focus
from scope_daemon.simulator.instrument import NOMINAL_RIG, Instrument
from scope_daemon.simulator.specimen import Mounting
from scope_daemon.training.sets.coco import IGNORED
from scope_daemon.training.sets.film import Film, Mark

HALF_FIELD_MM = (0.62, 0.44)
LEAST_LIKENESS = 0.45
"""The correlation between a cell's true fine detail and what is reconstructed of it."""


def _bench(
    rng: Generator,
    film: Film,
    phase_rad: float,
    design: Rig = NOMINAL_RIG,
    aberration_rad: float = 0,
) -> tuple[Instrument, Mounting, Focus]:
    """A careless build, seen at a random place of the full field."""
    rows, columns = (side // 2 for side in film.picture.shape[:2])
    built = Instrument.built(
        rng,
        (rows, columns),
        care=0,
        aberration_rad=aberration_rad + rng.uniform(0, 0.08),
        design=design,
    )
    x_mm, y_mm = rng.uniform(-1, 1, 2) * HALF_FIELD_MM
    rig, design = (r.but(leds=r.leds.moved(0, x_mm, y_mm, 0)) for r in (built.rig, built.design))
    mounting = Mounting(phase_rad, rng.uniform(0.12, 0.5), rng.uniform(0, 1) ** 2)
    return replace(built, rig=rig, design=design), mounting, Focus(rng.uniform(-3.5, 3.5))


def as_scanned(
    rng: Generator,
    film: Film,
    phase_rad: float,
    design: Rig = NOMINAL_RIG,
    aberration_rad: float = 0,
) -> Reconstruction:
    """The solver is given the frames and the nominal rig, and nothing else."""
    built, mounting, focus = _bench(rng, film, phase_rad, design, aberration_rad)
    counts = built.frames(built.scene(film.specimen, mounting), focus, rng, rng.uniform(4, 10))
    colour = built.colour_frames(film.specimen, mounting, focus, rng)
    return reconstruct(counts, built.described, colour=colour)


def for_training(rng: Generator, film: Film, phase_rad: float) -> Reconstruction:
    """About twice as quick.

    It lights with two points of each die, and hands the solver the pose and the focus with errors
    like those of self-calibration, in place of measuring them.
    """
    built, mounting, focus = _bench(rng, film, phase_rad)
    scene, rig, exposure_ms = (
        built.scene(film.specimen, mounting),
        built.described,
        rng.uniform(4, 10),
    )
    light = (scene.intensity(led, focus, 2) for led in range(rig.leds.count))
    counts = np.stack([built.read_out(intensity, exposure_ms, rng) for intensity in light])
    colour = []
    for page in rig.colour_pages:
        # A real cell's delay falls with the wavelength, by an amount that its dispersion sets.
        ratio = (rig.optics.wavelength_um / page.wavelength_um) ** rng.uniform(-0.2, 1.1)
        own = replace(mounting, phase_rad=ratio * phase_rad)
        colour += list(built.colour_frames(film.specimen, own, focus, rng, [page]))
    rig = rig.but(
        leds=built.rig.leds.moved(*rng.normal(0, (0.4, 0.03, 0.03, 0.06))),
        camera=rig.camera.but(black_level=built.black_level * rng.uniform(0.5, 1.2)),
    )
    options = Options(defocus_um=focus.defocus_um + rng.normal(0, 0.06 + 0.025 * phase_rad))
    known = Calibration(rig, built.hot_pixels)
    return reconstruct(counts, rig, options, colour=np.stack(colour), calibration=known)


def _fine_detail(density: Floats) -> Floats:
    return np.asarray(cv2.GaussianBlur(density, (0, 0), 1.2) - cv2.GaussianBlur(density, (0, 0), 3))


def legible(film: Film, field: Complexes) -> list[Mark]:
    """The marks, with each infected cell ignored that the reconstruction has garbled.

    To learn from those would teach a detector that a garbled cell is infected.
    """
    true, seen = _fine_detail(film.green), _fine_detail(-np.log(np.abs(field) + np.float32(0.01)))

    def garbled(mark: Mark) -> bool:
        centre, size = mark.box[:2], tuple(round(side) + 1 for side in mark.box[2:])
        one, other = (cv2.getRectSubPix(image, size, centre) for image in (true, seen))
        return bool((one * other).sum() < LEAST_LIKENESS * cv2.norm(one) * cv2.norm(other))

    return [
        replace(mark, label=IGNORED) if mark.label == Label.infected and garbled(mark) else mark
        for mark in film.marks
    ]
