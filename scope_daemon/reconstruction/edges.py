"""Find the pupil's edge in the frames' spectra, whatever their focus and motion.

A bright frame's spectrum is two discs of the pupil's size, centred on plus and minus its LED's
direction. A thin object has more power inside them than outside. A thick one may have less, because
its light then interferes with itself so as to even the frame out.
"""

from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from scope_daemon.arrays import Array, Complexes, Floats, as_pairs
from scope_daemon.optics.correlation import faded_spectra
from scope_daemon.optics.fourier import to_image, to_spectrum
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.sampling import log_intensity
from scope_daemon.reconstruction.views import bin_na

SIZE = 256
FAR, REACH = 0.45, 1.2
"""In NA. Only beyond the first does an edge show its disc's size. Beyond the second, a blood film
has too little detail to show it at all."""
COMPRESSION = 0.15
"""The power of the spectra that is searched. The logarithm puts edges too far out, and the
amplitude too far in."""


def _step(depth_bins: Floats) -> Floats:
    """Positive just inside an edge and negative just outside it."""
    depth = np.clip(depth_bins, -8, 8)
    return np.asarray(depth * np.exp(-(depth**2) / 2))


class Edges:
    """How much more power each of some bright pages has than the others, at each frequency."""

    def __init__(self, frames: Frames, pages: Array) -> None:
        self.pages, self._na = pages, frames.rig.optics.na
        size = min(SIZE, 2 * (min(frames.shape) // 2))
        self.bin = bin_na(frames.rig, size)
        offsets = np.array([-1, 0, 1]) * size * 2 // 3
        starts = [
            np.unique(np.clip((side - size) // 2 + offsets, 0, side - size))
            for side in frames.shape
        ]
        power = np.full((2, len(pages), size, size), 1e-20, np.float32)
        for top, left in np.stack(np.meshgrid(*starts), axis=-1).reshape(-1, 2):
            logs = log_intensity(frames, pages, (top, left), size)
            power += np.abs(faded_spectra(np.stack([logs, np.exp(logs)]))) ** 2
        power = (power / power.mean(axis=1, keepdims=True)) ** COMPRESSION
        thin, thick = power - power.mean(axis=1, keepdims=True)
        # One complex number serves both kinds of object.
        self._excess = (thin - 1j * thick).astype(np.complex64)
        bins = np.fft.fftfreq(size, 1 / size).astype(np.float32)
        self._bins = bins + 1j * bins[:, None]

    def maps(self, na: float) -> Floats:
        """(P, N, N, 2): a disc's fit at each centre, in standard deviations, if thin and thick."""
        radii = np.abs(self._bins)
        fade = np.exp(-((radii * self.bin / (REACH * self._na)) ** 4))
        step = _step(na / self.bin - radii)
        step -= np.abs(step) * step.sum() / np.abs(step).sum()
        fits = to_image(
            to_spectrum(self._excess * fade) * to_spectrum(step.astype(np.complex64)).real
        )
        pair = as_pairs(fits)
        return np.asarray(pair / (pair[:, ::3, ::3].std(axis=(1, 2), keepdims=True) + 1e-30))

    @cached_property
    def _far(self) -> tuple[Complexes, Floats]:
        """The frequencies well away from zero, and the excess there in standard deviations."""
        radii = np.abs(self._bins) * self.bin / self._na
        far = (radii > FAR) & (radii < REACH)
        excess = self._excess[:, far].ravel()
        kinds = np.stack([excess.real, excess.imag])
        return self._bins[far], kinds / (kinds.std(axis=1, keepdims=True) + 1e-30)

    def far_fit(self, directions: Floats, na: float) -> Floats:
        """(2,): the same for all pages' discs (P, 2) together, well away from zero frequency."""
        bins, excess = self._far
        centres = (directions @ [1, 1j] / self.bin).astype(np.complex64)
        depth = (np.float32(na / self.bin) - np.abs(bins - centres[:, None])).ravel()
        step = _step(depth[near := np.flatnonzero(np.abs(depth) < 4)])
        return np.asarray(excess[:, near] @ step / (np.linalg.norm(step) + 1e-30))


def best_of(maps: Floats, centres: Floats) -> tuple[int, int]:
    """Of (G, P, 2) centres, about two bins apart, and (P, N, N, K) maps: the best of each."""
    size = maps.shape[1]
    columns, rows = np.moveaxis(np.rint(centres).astype(np.int32) % size, -1, 0)
    total = np.zeros((len(centres), maps.shape[3]), np.float32)
    for page, places in zip(maps, (rows * size + columns).T, strict=True):
        total += (
            cv2.dilate(page, np.ones((3, 3), np.uint8)).reshape(size**2, -1).take(places, axis=0)
        )
    return divmod(int(total.argmax()), total.shape[1])


def mean_fit(maps: Floats, centres: Floats) -> float:
    """Of (P, N, N) maps, each at its own centre (P, 2)."""
    where = [np.arange(len(centres)), *centres.T[::-1]]
    return float(ndimage.map_coordinates(maps, where, order=1, mode="grid-wrap").mean())
