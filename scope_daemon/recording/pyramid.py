"""Amplitude and phase of a whole slide at several scales, as OME-Zarr or OME-TIFF.

Fields are put in one at a time, so that a slide needs no more memory than a field.
"""

import itertools
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
import tifffile
import zarr

from scope_daemon.arrays import Array, Complexes
from scope_daemon.errors import ScopeError
from scope_daemon.files import replacing, sync
from scope_daemon.recording.tiff import CHANNELS, NAMESPACE, ome_options, phase

TILE = 512
CODEC: dict[str, Any] = {"id": "blosc", "cname": "lz4", "clevel": 1, "shuffle": 1}


def _halved(image: Array, top: int, left: int) -> Array:
    """Means of the slide's own blocks of 2 x 2, so that all scales line up."""
    image = image[top % 2 :, left % 2 :]
    rows, columns = len(image) // 2, image.shape[1] // 2
    return cv2.resize(
        image[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA
    )


class Pyramid:
    """An OME-Zarr 0.4 folder. Where there is no field, amplitude and phase are 0."""

    def __init__(self, folder: Path, shape: tuple[int, int], pixel_um: float) -> None:
        self.notes: dict[str, Any] = {}
        self._pixel_um = pixel_um
        self._group = zarr.create_group(folder, zarr_format=2)
        self._levels = [
            self._group.create_array(
                str(level),
                shape=(2, *(max(side >> level, 1) for side in shape)),
                chunks=(1, TILE, TILE),
                dtype="<f4",
                fill_value=0,
                chunk_key_encoding={"name": "v2", "separator": "/"},
                compressors=CODEC,
            )
            for level in range(1 + max(1, math.ceil(math.log2(max(shape) / TILE))))
        ]
        self._filled: list[set[tuple[int, ...]]] = [set() for _ in self._levels]

    def put(self, field: Complexes, top: int, left: int) -> None:
        amplitude = np.abs(field)
        # A mean of phases would be wrong where they wrap, so the complex values are averaged.
        pairs = np.ascontiguousarray(field).view(np.float32).reshape(*field.shape, 2)
        for level, filled in zip(self._levels, self._filled, strict=True):
            bottom, right = top + len(amplitude), left + amplitude.shape[1]
            level[0, top:bottom, left:right] = amplitude
            level[1, top:bottom, left:right] = phase(pairs.view(np.complex64)[..., 0])
            rows = range(top // TILE, math.ceil(bottom / TILE))
            filled.update(itertools.product(rows, range(left // TILE, math.ceil(right / TILE))))
            if min(amplitude.shape) < 3:
                break
            amplitude, pairs = _halved(amplitude, top, left), _halved(pairs, top, left)
            top, left = math.ceil(top / 2), math.ceil(left / 2)

    def describe(self) -> None:
        def dataset(level: int) -> dict[str, Any]:
            size_um = self._pixel_um * 2**level
            shift_um = (size_um - self._pixel_um) / 2
            steps = [
                {"type": "scale", "scale": [1.0, size_um, size_um]},
                {"type": "translation", "translation": [0.0, shift_um, shift_um]},
            ]
            return {"path": str(level), "coordinateTransformations": steps}

        axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
        scales: dict[str, Any] = {
            "version": "0.4",
            "name": "amplitude and phase",
            "axes": [{"name": "c", "type": "channel"}, *axes],
            "datasets": [dataset(level) for level in range(len(self._levels))],
        }
        channels: list[Any] = [
            {
                "label": label,
                "color": "FFFFFF",
                "active": label == CHANNELS[0],
                "window": {"min": low, "start": low, "end": high, "max": high},
            }
            for label, (low, high) in zip(CHANNELS, ((0, 1.5), (-math.pi, math.pi)), strict=True)
        ]
        self._group.attrs.update(
            {"multiscales": [scales], "omero": {"channels": channels}, NAMESPACE: self.notes}
        )

    def _tiles(self, level: int) -> Iterator[bytes]:
        """Deflate shrinks the empty tiles, and only wraps the others, which hardly compress."""
        stored = self._levels[level]
        empty = bytes(imagecodecs.deflate_encode(bytes(4 * TILE**2)))
        for channel, row, column in np.ndindex(stored.cdata_shape):
            if (row, column) in self._filled[level]:
                part = np.asarray(stored.blocks[channel, row, column])[0]
                tile = np.pad(part, [(0, TILE - side) for side in part.shape])
                yield bytes(imagecodecs.deflate_encode(tile.tobytes(), level=0))
            else:
                yield empty

    def write_tiff(self, path: Path) -> None:
        with tifffile.TiffWriter(path, bigtiff=True, byteorder="<", ome=True) as tiff:
            for level, stored in enumerate(self._levels):
                options = ome_options(self._pixel_um * 2**level, self.notes)
                if level:
                    options |= {"subfiletype": 1, "metadata": None}
                else:
                    options |= {"subifds": len(self._levels) - 1}
                tiff.write(
                    self._tiles(level),
                    shape=stored.shape,
                    dtype=stored.dtype,
                    tile=(TILE, TILE),
                    compression="zlib",
                    **options,
                )


def _check_replaceable(path: Path) -> None:
    attributes = path / ".zattrs"
    if path.exists() and not (attributes.is_file() and NAMESPACE in attributes.read_text()):
        raise ScopeError(f"{path} exists, and `reconstruct` did not write it. Choose another name.")


@contextmanager
def writing_pyramid(path: Path, shape: tuple[int, int], pixel_um: float) -> Iterator[Pyramid]:
    """The suffix chooses the format. What is at `path` is replaced only once all is written."""
    if is_zarr := path.suffix.lower() == ".zarr":
        _check_replaceable(path)
    with tempfile.TemporaryDirectory(prefix=".part.", dir=path.parent) as scratch:
        yield (pyramid := Pyramid(draft := Path(scratch, "new"), shape, pixel_um))
        if is_zarr:
            pyramid.describe()
            if path.exists():
                path.rename(Path(scratch, "old"))
            draft.rename(path)
            sync(path.parent)
        else:
            with replacing(path) as file:
                pyramid.write_tiff(file)
