"""Read and reconstruct a recording's fields, each while the one before is still being judged."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scope_daemon.analysis.reports import Fitted
from scope_daemon.arrays import Array
from scope_daemon.errors import ScopeError
from scope_daemon.findings import Finding
from scope_daemon.reconstruction import Calibration, Reconstruction, reconstruct
from scope_daemon.reconstruction.frames import SensorMaps, as_counts
from scope_daemon.recording import Recording
from scope_daemon.recording.folder import SENSOR, read_field
from scope_daemon.threads import own_the_cores


class Imaged(NamedTuple):
    image: Reconstruction
    shape: tuple[int, int]
    """Of the frames."""
    colour_findings: list[Finding]
    reading_share: float
    """Of the time, the share that went on the files."""


def calibration_of(fitted: Fitted) -> Calibration:
    return Calibration(fitted.rig, np.array(fitted.hot_pixels, int).reshape(-1, 2).T)


def colour_of(
    recording: Recording, number: int, shape: tuple[int, int]
) -> tuple[Array | None, list[Finding]]:
    """A field's colour frames. If their file is spoilt, the green ones are still worth reading."""
    try:
        colour = recording.colour(number)
        if colour is None or colour.shape[1:] == shape:
            return None if colour is None else as_counts(colour), []
    except ScopeError:
        pass
    message = "The colour file is damaged or is another field's, so green alone was read."
    return None, [Finding(code="colour_unused", message=message)]


def _version(path: Path) -> tuple[Path, int | None]:
    """A file may be written again under its name."""
    return path, path.stat().st_mtime_ns if path.exists() else None


def _inputs(path: Path, fitted: Fitted | None) -> object:
    """What tells one reconstruction from another."""
    return _version(path), fitted and (fitted.rig, fitted.hot_pixels, fitted.shape)


class Images:
    """Some steps of a field use one core. Working a field ahead keeps the others busy."""

    def __init__(self) -> None:
        own_the_cores()  # A thread that is started before this keeps none of its freed memory.
        self._thread = ThreadPoolExecutor(1)
        self._ahead: tuple[object, Future[Imaged]] | None = None
        self._sensor: tuple[object, SensorMaps | None] = None, None

    def _imaged(
        self, recording: Recording, number: int, path: Path, fitted: Fitted | None
    ) -> Imaged:
        began = time.perf_counter()
        counts, rig = read_field(path, recording.rig)
        shape = (counts.shape[1], counts.shape[2])
        colour, colour_findings = colour_of(recording, number, shape)
        if self._sensor[0] != (version := _version(recording.folder / SENSOR)):
            self._sensor = version, SensorMaps.of(recording.sensor_maps())
        reading = time.perf_counter() - began
        known = calibration_of(fitted) if fitted and fitted.shape == shape else None
        image = reconstruct(counts, rig, colour=colour, calibration=known, sensor=self._sensor[1])
        return Imaged(image, shape, colour_findings, reading / (time.perf_counter() - began))

    def take(self, recording: Recording, number: int, path: Path, fitted: Fitted | None) -> Imaged:
        ahead, self._ahead = self._ahead, None
        if ahead and ahead[0] == _inputs(path, fitted):
            imaged = ahead[1].result()
        else:
            imaged = self._thread.submit(self._imaged, recording, number, path, fitted).result()
        later = [field for field in recording.fields().items() if field[0] > number]
        if fitted and later:
            inputs = _inputs(later[0][1], fitted)
            self._ahead = inputs, self._thread.submit(self._imaged, recording, *later[0], fitted)
        return imaged
