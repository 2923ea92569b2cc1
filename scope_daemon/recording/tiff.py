"""Stacks of frames in TIFF files, however their writer laid them out."""

import json
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from scope_daemon import __version__
from scope_daemon.arrays import Array, Complexes, Floats, as_pairs
from scope_daemon.errors import ScopeError
from scope_daemon.files import replacing
from scope_daemon.recording.axes import Layout, find_layout, layouts

STRIP = 16
"""Rows are worked out as they are written, so that a field is not in memory twice."""
CHANNELS = ["amplitude", "phase (rad)"]
NAMESPACE = "scope-daemon"
"""Under which an image's metadata has our own notes."""
# Damage is reported here, in one sentence.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Stack:
    """The frames in an open file. Their pixels are read when asked for."""

    layout: Layout
    description: str
    others: int
    """How many more stacks of this shape the file holds."""
    stored: Callable[[], Array]

    def read(self) -> Array:
        """(L, H, W, channels)."""
        return self.layout.apply(self.stored())


def _is_cut_short(tiff: tifffile.TiffFile) -> bool:
    """Whether the file points, or counts its frames, beyond its own end."""
    file, first = tiff.filehandle, tiff.pages.first
    ends = [
        offset + size
        for page in tiff.pages
        for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True)
    ]
    if len(tiff.pages) == 1 and first.is_contiguous:
        # ImageJ lists only the first frame of a large stack, and the others follow it.
        images = (tiff.imagej_metadata or {}).get("images", 1)
        ends.append(first.dataoffsets[0] + images * first.nbytes)
    file.seek(tiff.pages.next_page_offset or 0)
    link = file.read(tiff.tiff.offsetsize).ljust(tiff.tiff.offsetsize, b"\xff")
    return (
        max(*ends, int.from_bytes(link, "big" if tiff.byteorder == ">" else "little")) > file.size
    )


def _find_stack(path: Path, tiff: tifffile.TiffFile, count: int, led_axis: int | None) -> Stack:
    if _is_cut_short(tiff):
        raise ScopeError(f"{path} is cut short. Copy or record it again.")
    series = max(tiff.series, key=lambda series: series.size)
    if series.kind == "ome" and None in series.pages:
        raise ScopeError(f"{path} lists frames that are missing. Copy its whole folder.")
    description, shape = tiff.pages.first.description, series.shape
    if ways := layouts(shape, count):
        # Where a frame's side is as long as the list of LEDs, the pages are the LEDs.
        layout = find_layout(path, shape, count, ways[0].order[0] if led_axis is None else led_axis)
        others = sum(other.shape == shape for other in tiff.series) - 1
        return Stack(layout, description, others, lambda: series.asarray(maxworkers=1))
    # Pages that were appended one by one are each a series. Smaller ones are thumbnails.
    pages = [page.aspage() for page in tiff.pages]
    full = [page for page in pages if page.shape == series.keyframe.shape]
    if len(full) == count:
        if len({page.dtype for page in full}) > 1:
            raise ScopeError(f"The pages of {path} differ in bit depth.")
        layout = find_layout(path, (count, *full[0].shape), count, led_axis or 0)
        return Stack(layout, description, 0, lambda: np.stack([page.asarray() for page in full]))
    if len(pages) == count:
        raise ScopeError(f"The pages of {path} differ in size.")
    held = max(len(full), math.prod(shape) // series.keyframe.size)
    raise ScopeError(
        f"{path} has {held} pages of the shape {series.keyframe.shape}, but {count} frames are "
        "needed, one for each LED. Check that the rig belongs to these frames."
    )


@contextmanager
def open_stack(path: Path, count: int, led_axis: int | None = None) -> Iterator[Stack]:
    try:
        with tifffile.TiffFile(path) as tiff:
            yield _find_stack(path, tiff, count, led_axis)
    except (ScopeError, MemoryError):
        raise
    except OSError as error:
        raise ScopeError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # A damaged file can fail anywhere in the reader or a codec.
        raise ScopeError(
            f"{path} is not a whole TIFF file: {error}. Copy or record it again."
        ) from None


def read_stack(path: Path, count: int) -> tuple[Array, str]:
    """(count, H, W) grey frames, and the first page's description."""
    with open_stack(path, count) as stack:
        if stack.layout.shape[3] > 1:
            raise ScopeError(f"{path} has colour pages. Save one grey page for each LED.")
        if stack.others:
            raise ScopeError(f"{path} holds {stack.others + 1} fields. Save each by itself.")
        return np.ascontiguousarray(stack.read()[..., 0]), stack.description


def write_stack(path: Path, frames: Array, description: str = "") -> None:
    with replacing(path) as draft:
        tifffile.imwrite(
            draft, frames, photometric="minisblack", description=description, metadata=None
        )


def phase(field: Complexes) -> Floats:
    """Of (H, W). It is within 0.0002 rad of `np.angle`, which can take twenty times as long."""
    real, imaginary = cv2.split(as_pairs(field.astype(np.complex64, copy=False)))
    return np.copysign(cv2.phase(real, np.abs(imaginary)), imaginary)


def amplitude_and_phase(field: Complexes) -> Array:
    return np.array([np.abs(field), phase(field)], np.float32)


def ome_options(pixel_um: float, notes: dict[str, Any]) -> dict[str, Any]:
    """What tifffile needs to describe amplitude and phase. Each note's value is kept as JSON."""
    return {
        "photometric": "minisblack",
        "resolution": (1e4 / pixel_um,) * 2,
        "resolutionunit": "CENTIMETER",
        "metadata": {
            "axes": "CYX",
            "Creator": f"scope-daemon {__version__}",
            "Channel": {"Name": CHANNELS},
            "PhysicalSizeX": pixel_um,
            "PhysicalSizeY": pixel_um,
            "MapAnnotation": {"Namespace": NAMESPACE}
            | {key: json.dumps(value) for key, value in notes.items()},
        },
    }


def write_ome(
    path: Path | str, field: Complexes, pixel_um: float, notes: dict[str, Any] | None = None
) -> None:
    with replacing(Path(path)) as draft:
        parts = [field[top : top + STRIP] for top in range(0, len(field), STRIP)]
        strips = (plane(part).tobytes() for plane in (np.abs, phase) for part in parts)
        layout: dict[str, Any] = {
            "shape": (2, *field.shape),
            "dtype": np.float32,
            "rowsperstrip": STRIP,
        }
        tifffile.imwrite(draft, strips, ome=True, **layout | ome_options(pixel_um, notes or {}))
