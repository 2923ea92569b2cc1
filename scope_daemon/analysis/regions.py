"""Reconstruct a small part of an analysed field again, for viewing or for export."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import tifffile

from scope_daemon.analysis.images import calibration_of, colour_of
from scope_daemon.analysis.reports import FieldReport, Fitted
from scope_daemon.arrays import Array
from scope_daemon.errors import NotFoundError, ScopeError
from scope_daemon.reconstruction import FieldImage, SensorMaps
from scope_daemon.reconstruction.colour import measure_tint
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.stitching import stitch
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.recording import Recording
from scope_daemon.recording.folder import read_field

MARGIN = 12
"""A region is made with this many more pixels on each side, since its edge spoils its colour."""


@lru_cache(maxsize=2)
def _frames(folder: Path, number: int) -> tuple[Frames, Frames | None]:
    recording = Recording.open(folder)
    path = recording.field_path(number)
    try:
        counts: Array = tifffile.memmap(path, mode="r")
    except ValueError:  # An imported field may be compressed.
        counts = read_field(path, recording.rig)[0]
    rig = recording.notes(path).applied_to(recording.rig)
    frames = Frames(counts, rig, SensorMaps.of(recording.sensor_maps()))
    colour, _ = colour_of(recording, number, frames.shape)
    return frames, None if colour is None else frames.beside(colour)


def region(
    folder: Path, report: FieldReport, fitted: Fitted | None, left: int, top: int, side: int
) -> FieldImage:
    """The square at these camera pixels, cut short at the field's edge."""
    try:
        frames, colour = _frames(folder, report.number)
    except (ScopeError, OSError):
        raise NotFoundError(f"The file of field {report.number} is lost or damaged.") from None
    rows, columns = frames.shape
    x, y = max(left - MARGIN, 0), max(top - MARGIN, 0)
    crop = (x, y, min(left + side + MARGIN, columns) - x, min(top + side + MARGIN, rows) - y)
    calibration = calibration_of(
        fitted or Fitted(rig=frames.rig, hot_pixels=[], shape=frames.shape)
    )
    frames = frames.seen_with(calibration.rig)
    focus = Surface(report.focus_um)
    motion = np.array(report.motion) if report.motion else None
    field, _ = stitch(frames, calibration, focus, motion=motion, passes=report.passes, crop=crop)
    tint = measure_tint(colour, calibration, focus, field, crop) if colour else None

    def inner(image: Array) -> Array:
        step = image.shape[-1] // crop[2]
        start = image[..., step * (top - y) :, step * (left - x) :]
        return start[..., : step * side, : step * side].copy()

    return FieldImage(inner(field), report.pixel_um, None if tint is None else inner(tint))
