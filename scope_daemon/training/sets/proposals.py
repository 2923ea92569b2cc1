"""Make a set from a laboratory's own recordings or photographs, with a model's boxes to correct."""

from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
from numpy.random import Generator

from scope_daemon.analysis import display
from scope_daemon.analysis.images import colour_of
from scope_daemon.analysis.reports import colouring_of
from scope_daemon.cells import boxes
from scope_daemon.detection.detector import Detector
from scope_daemon.detection.planes import View
from scope_daemon.errors import ScopeError
from scope_daemon.performance import Colouring
from scope_daemon.reconstruction import FieldImage, SensorMaps, reconstruct
from scope_daemon.recording import Recording
from scope_daemon.recording.folder import read_field
from scope_daemon.recording.pictures import read_rgb
from scope_daemon.simulator.instrument import NOMINAL_RIG
from scope_daemon.simulator.synthesis import sensor_for
from scope_daemon.training.sets import corrections
from scope_daemon.training.sets.film import SIDE, Mark
from scope_daemon.training.sets.imaging import as_scanned
from scope_daemon.training.sets.photographs import film_of
from scope_daemon.training.sets.writing import Entry, write_set

PHOTOGRAPH_PHASE_RAD = 1.0


def _tiles(rng: Generator, image: FieldImage) -> list[View]:
    """In random order. Picking those with candidates would flatter the model that is measured."""
    view, spans = View.of(image.field, image.pixel_um, image.tint), []
    for side in image.field.shape:
        edges = np.linspace(0, side // 2, max(round(side / SIDE), 1) + 1).astype(int) * 2
        spans.append(list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)))
    tiles = [view.part(*rows, *columns) for rows, columns in product(*spans)]
    return [tiles[n] for n in rng.permutation(len(tiles))]


def _from_recording(rng: Generator, recording: Recording, count: int) -> Iterator[View]:
    fields, sensor = recording.fields(), SensorMaps.of(recording.sensor_maps())
    for number, path in fields.items():
        counts, rig = read_field(path, recording.rig)
        colour, _ = colour_of(recording, number, (counts.shape[1], counts.shape[2]))
        image = reconstruct(counts, rig, colour=colour, sensor=sensor)
        if not any(finding.unfit for finding in image.findings):
            yield from _tiles(rng, image)[: -(-count // len(fields))]


def _from_photograph(rng: Generator, path: Path, pixel_um: float | None) -> list[View]:
    if pixel_um is None:
        raise ScopeError(f"{path} is no recording's folder. For photographs, give --pixel-um.")
    rgb = read_rgb(path, str(path))
    sensor_for(rgb, pixel_um, NOMINAL_RIG.pixel_um)
    return _tiles(rng, as_scanned(rng, film_of(rgb, pixel_um), PHOTOGRAPH_PHASE_RAD))


def propose(
    sources: list[Path],
    folder: Path,
    detector: Detector,
    count: int,
    pixel_um: float | None,
    advance: Callable[[], None],
) -> None:
    """Up to `count` tiles of each source. Its folder's name stands for its patient."""
    if folder.exists() and any(folder.iterdir()):
        raise ScopeError(f"{folder} is not empty. Give a new folder, so that nothing is lost.")
    rng, entries = np.random.default_rng(0), list[Entry]()
    for source in sources:
        if source.is_dir():
            recording, patient = Recording.open(source), source.resolve().name
            tiles, colouring = _from_recording(rng, recording, count), colouring_of(recording.rig)
        else:
            tiles, colouring = iter(_from_photograph(rng, source, pixel_um)), Colouring.centre
            patient = source.resolve().parent.name
        for tile in islice(tiles, count):
            cells = detector.detect(tile.field, tile.pixel_um, tile.tint)
            marks = [
                Mark(tuple(box), label)
                for box, label in zip(boxes(cells) / tile.pixel_um, cells["label"], strict=True)
            ]
            tints = {} if tile.tint is None else {colouring: tile.tint.copy()}
            about = {"patient": patient, "pixel_um": tile.pixel_um, "reviewed": False}
            entries.append(Entry(tile.field.copy(), tints, marks, about))
        advance()
    if not entries:
        raise ScopeError("No field could be reconstructed. `analyze` says why.")
    write_set([lambda _, entry=entry: entry for entry in entries], folder, 0)
    for number, entry in enumerate(entries):
        image = FieldImage(
            entry.field, entry.about["pixel_um"], next(iter(entry.tints.values()), None)
        )
        corrections.write_picture(folder, number, display.picture(image, "amplitude"))
    corrections.write_boxes(folder)
