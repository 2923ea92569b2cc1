"""Small tiles spread over a field, on which calibration is done."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.optics.correlation import faded_spectra
from scope_daemon.optics.illumination import central_sines
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.views import centres_um
from scope_daemon.threads import in_parallel

SAMPLE = 128
MOST_PAGES = 48
"""Of a large array, only so many LEDs nearest the axis and the pupil's edge are sampled."""


def log_intensity(
    frames: Frames, pages: Array, corner: Array | tuple[int, int], size: int
) -> Floats:
    """(P, size, size). It is nearly linear in a thin object."""
    top, left = corner
    counts = frames.counts[pages, top : top + size, left : left + size].astype(np.float32)
    counts = np.maximum(counts - np.float32(frames.black_level), 0)
    return np.log(counts / (counts.mean(axis=(1, 2), keepdims=True) + 1e-20) + np.float32(0.1))


def spectra(frames: Frames, pages: Array, corner: Array, size: int) -> Complexes:
    return faded_spectra(log_intensity(frames, pages, corner, size))


def sample_corners(frames: Frames) -> tuple[Array, int]:
    """The corners (T, 2) and size of the most detailed tile in each of up to 12 regions."""
    size = min(SAMPLE, 2 * (min(frames.shape) // 2))
    starts = [
        np.linspace(0, side - size, min(side // size, 3 * most)).astype(int).tolist()
        for side, most in zip(frames.shape, (3, 4), strict=True)
    ]
    rows, columns = (
        np.array_split(places, min(most, -(-len(places) // 2)))
        for places, most in zip(starts, (3, 4), strict=True)
    )
    frame = frames.counts[frames.axial]

    def detail(corner: tuple[int, int]) -> float:
        tile = frame[corner[0] : corner[0] + size : 3, corner[1] : corner[1] + size : 3]
        return float(np.abs(np.diff(tile.astype(np.float32))).mean())

    best = [
        max(((top, left) for top in tops for left in lefts), key=detail)
        for tops in rows
        for lefts in columns
    ]
    return np.array(best), size


@dataclass(frozen=True)
class Sample:
    frames: Frames
    corners: Array
    """(T, 2)"""
    size: int

    @classmethod
    def of(cls, frames: Frames) -> "Sample":
        return cls(frames, *sample_corners(frames))

    def enlarged(self, size: int, most: int = 2) -> "Sample":
        """A few larger tiles."""
        size = min(size, 2 * (min(self.frames.shape) // 2))
        count = min(most, -(-len(self.corners) * self.size**2 // size**2))
        chosen = self.corners[
            np.linspace(0, len(self.corners) - 1, count + 2).round().astype(int)[1:-1]
        ]
        corners = np.clip(chosen - (size - self.size) // 2, 0, np.subtract(self.frames.shape, size))
        return Sample(self.frames, corners, size)

    @cached_property
    def points_um(self) -> Floats:
        return centres_um(self.frames, self.corners, self.size)

    @cached_property
    def pages(self) -> Array:
        rig = self.frames.rig
        from_edge = np.abs(central_sines(rig) - 0.9 * rig.optics.na)
        return np.union1d(np.argsort(from_edge)[:MOST_PAGES], [self.frames.axial])

    def index_of(self, pages: Array | int) -> Array:
        return np.searchsorted(self.pages, pages)

    @cached_property
    def spectra(self) -> Complexes:
        """(T, P, N, N): of each tile's `pages`."""
        pages, _ = self.pages, self.frames.black_level
        return np.stack(
            in_parallel(lambda at: spectra(self.frames, pages, at, self.size), self.corners)
        )
