"""Crops as our microscope shows them: laid on a simulated slide, imaged and reconstructed."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from math import ceil, sqrt

import cv2
import numpy as np
from numpy.random import Generator

from scope_daemon.analysis.display import around, picture
from scope_daemon.arrays import Floats
from scope_daemon.cells import WhiteKind
from scope_daemon.detection.cell_views import Place, view
from scope_daemon.errors import ScopeError
from scope_daemon.reconstruction import FieldImage, reconstruct
from scope_daemon.simulator.drawing import red_cell
from scope_daemon.simulator.imaging import Focus
from scope_daemon.simulator.instrument import Instrument
from scope_daemon.simulator.photograph import Photograph, rim_density
from scope_daemon.simulator.specimen import GREEN, PIXEL_UM, Mounting, add_patch
from scope_daemon.simulator.white_cells import LOOKS, white_cell
from scope_daemon.training.white_cells.crops import GLASS, Crop, centred

TILE = 168
"""In the specimen's pixels: 29 um, so that a view of it can be turned to any angle."""
TILE_UM = TILE * PIXEL_UM
PER_FIELD = 256
FIELDS_AT_ONCE = 3
MOST_DRAWN = 80
"""Of each kind."""
PHASES_RAD = (0.3, 0.6, 1.0, 1.0, 2.0, 3.5)
"""A red cell's delay, field by field: from a film in oil to a dry one."""


def _density(crop: Crop) -> Floats:
    """It fades to glass at the rim, where it meets the next."""
    place = Place(0, 0, crop.pixel_um)
    rgb = view(crop.rgb, place, TILE, PIXEL_UM, border=cv2.BORDER_REFLECT)
    fade = (np.minimum(np.arange(TILE), np.arange(TILE)[::-1]) / 8).clip(0, 1).astype(np.float32)
    return -np.log((rgb / np.float32(GLASS)).clip(0.02, 1.2)) * np.outer(fade, fade)[..., None]


def _imaged(rng: Generator, density: Floats, phase_rad: float) -> FieldImage:
    specimen = Photograph(density, rim_density(density[::4, ::4, GREEN]))
    mounting, focus = Mounting(phase_rad), Focus(rng.uniform(-1.5, 1.5))
    built = Instrument.built(rng, (len(density) // 2, density.shape[1] // 2))
    counts = built.frames(built.scene(specimen, mounting), focus, rng)
    colour = built.colour_frames(specimen, mounting, focus, rng)
    return reconstruct(counts, built.described, colour=colour)


def _one_field(rng: Generator, crops: Sequence[Crop], phase_rad: float) -> list[Crop]:
    across = max(4, ceil(sqrt(len(crops))))
    density = np.zeros((across * TILE, across * TILE, 3), np.float32)
    for number in range(across**2):
        row, column = divmod(number, across)
        add_patch(density, _density(crops[number % len(crops)]), column * TILE, row * TILE)
    image, copies = _imaged(rng, density, phase_rad), []
    # A scan would not name the cells of a field whose colour cannot be read.
    for number, crop in enumerate(crops if image.tint is not None else []):
        y_um, x_um = ((index + 0.5) * TILE_UM for index in divmod(number, across))
        rgb = picture(around(image, x_um, y_um, TILE_UM), "amplitude")
        copies.append(replace(crop, rgb=rgb, pixel_um=image.pixel_um, microscope=True))
    return copies


def through_microscope(
    crops: Sequence[Crop], seed: int, phases_rad: Sequence[float] = PHASES_RAD
) -> list[Crop]:
    """In a random order, so that no label has a field, an instrument or a phase to itself."""
    rng = np.random.default_rng(seed)
    fields = np.array_split(rng.permutation(len(crops)), ceil(len(crops) / PER_FIELD))
    jobs = zip(rng.spawn(len(fields)), ([crops[n] for n in f] for f in fields), cycle(phases_rad))
    with ThreadPoolExecutor(FIELDS_AT_ONCE) as pool:
        return [copy for field in pool.map(lambda job: _one_field(*job), jobs) for copy in field]


def drawn_crop(rng: Generator, kind: WhiteKind) -> Crop:
    """One of the simulator's own white cells, among red ones."""
    density = np.zeros((TILE, TILE, 3), np.float32)
    angles = rng.uniform(0, 2 * np.pi) + np.flatnonzero(rng.random(8) < 0.6) * np.pi / 4
    ring = [(red_cell(rng), rng.uniform(9, 14) * np.exp(1j * angle)) for angle in angles]
    for sprite, at_um in [(white_cell(rng, kind), 0j), *ring]:
        corner = at_um / PIXEL_UM + (1 + 1j) * (TILE - len(sprite.density)) / 2
        add_patch(density, sprite.density, round(corner.real), round(corner.imag))
    rgb = cv2.convertScaleAbs(np.exp(-density), alpha=GLASS)
    return replace(centred(rgb, Place(0, 0, PIXEL_UM), kind.value), drawn=True)


def drawn_like(crops: Sequence[Crop], seed: int) -> list[Crop]:
    """A few drawn cells of the kinds that are on glass, so that `--simulate` names its own."""
    rng, counts = np.random.default_rng(seed), Counter(c.label for c in crops if not c.on_black)
    return [drawn_crop(rng, kind) for kind in LOOKS for _ in range(min(counts[kind], MOST_DRAWN))]


def with_scanned_copies(crops: Sequence[Crop], seed: int) -> list[Crop]:
    crops = [*crops, *drawn_like(crops, seed)]
    on_glass = [crop for crop in crops if not crop.on_black]
    if not on_glass:
        raise ScopeError("--microscope needs cells on glass, and these are all on black.")
    return crops + through_microscope(on_glass, seed)
