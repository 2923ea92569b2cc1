"""Cover a field with overlapping tiles, solve them, and blend them into one image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import product

import cv2
import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats, as_pairs
from scope_daemon.optics.illumination import upsampling
from scope_daemon.reconstruction import leaps
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.glass import glass_phase, smoothing
from scope_daemon.reconstruction.kernels import Share, blend
from scope_daemon.reconstruction.shortcut import Shortcut
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.reconstruction.views import TAPER
from scope_daemon.threads import in_parallel

TILE = 256
MARGIN, NARROW_MARGIN = 20, 12
"""A tile's outer pixels are spoilt by what lies beyond it, and are left to its neighbour."""
NARROW_PASSES, NARROW_REACH_PX = 3, 9
"""The narrow margin does for a thin object, if motion and defocus move light no further."""
BATCH, WORTH_A_GPU = 4, 64
COARSE = TILE // 4
GLASS_SCALE = 3.4
"""The reach of phase levelling, in wavelengths over NA."""


def spans(first: int, length: int, factor: int, margin: int) -> list[tuple[int, Share]]:
    """Starts and shares of the tiles for `length` camera pixels from `first`. Weights sum to 1."""
    slack = length + 2 * TAPER - TILE
    count = 1 + max(0, -(-slack // (TILE - 2 * margin)))
    starts = np.linspace(0, slack, count).round() if count > 1 else np.array([slack // 2])
    starts = starts.astype(int) - TAPER
    seams = [-np.inf, *(starts[1:] + starts[:-1] + TILE) / 2, np.inf]
    pixels, feather = np.arange(length * factor) / factor, margin - TAPER // 2
    result = []
    for start, before, after in zip(starts.tolist(), seams, seams[1:], strict=False):
        rise, fall = (np.clip((pixels - seam) / feather + 0.5, 0, 1) for seam in (before, after))
        used = np.flatnonzero(rise - fall)
        low, high = int(used[0]), int(used[-1]) + 1
        weight = (rise - fall)[low:high].astype(np.float32)
        result.append((first + start, Share(low - start * factor, low, weight)))
    return result


@dataclass(frozen=True)
class Tiles:
    """Figures for each tile of a field, as (rows, columns) arrays."""

    unexplained: Floats
    """The share of the frames' contrast that the result does not explain: 0 is a perfect fit."""
    contrast: Floats
    """The frames' standard deviation of amplitude, where empty glass has the amplitude 1."""


class _Leveller:
    def __init__(self, frames: Frames, level_glass: bool) -> None:
        optics, pixel_um = frames.rig.optics, frames.rig.pixel_um * TILE / COARSE
        sigma = GLASS_SCALE * optics.wavelength_um / optics.na / pixel_um if level_glass else COARSE
        self._smoothings = [smoothing(COARSE, min(sigma, COARSE / 4) * wider) for wider in (1, 3)]
        self._glass = frames.glass
        offsets = (np.arange(4) - 1.5) * pixel_um * COARSE / 4
        self._grid = np.stack(np.meshgrid(offsets, offsets), axis=-1)

    def __call__(self, batch: Batch, tile: int, image: Complexes) -> Complexes:
        """The (COARSE, side) factor that makes the glass 1 in a tile's image."""
        seen = np.outer(*batch.views.window[tile, :, :: TILE // COARSE])
        level = glass_phase(image, seen, *self._smoothings).conj()
        vignetting = self._glass(batch.points_um[tile] + self._grid) / batch.glass[tile]
        level *= cv2.resize(np.clip(vignetting, 0.25, 4).astype(np.float32) ** -0.5, level.shape)
        pairs = cv2.resize(as_pairs(level), (len(image), COARSE))
        return pairs.view(np.complex64)[..., 0]


def _margin(frames: Frames, focus: Surface, motion: Floats, passes: int) -> int:
    rig = frames.rig
    defocus_um = frames.furthest_um(focus) + np.abs(motion[:, 2]).max()
    reach_px = defocus_um * np.tan(np.arcsin(rig.optics.na)) / rig.pixel_um
    reach_px += np.abs(motion[:, :2]).max()
    return NARROW_MARGIN if passes <= NARROW_PASSES and reach_px <= NARROW_REACH_PX else MARGIN


def _solver(
    tiles: int, passes: int, shortcut: Shortcut | None
) -> tuple[Callable[[Batch], None], int]:
    """How tiles are solved, and how many at once: on a GPU if the `gpu` extra is installed."""
    if tiles >= WORTH_A_GPU and find_spec("numba_cuda") and find_spec("cupy"):
        from scope_daemon.reconstruction import gpu

        if gpu.available():
            return partial(gpu.solve, passes=passes), gpu.BATCH
    return shortcut.solve if shortcut else partial(leaps.solve, passes=passes), BATCH


def stitch(
    frames: Frames,
    calibration: Calibration,
    focus: Surface,
    *,
    motion: Floats | None = None,
    passes: int,
    shortcut: Shortcut | None = None,
    crop: tuple[int, int, int, int],
    level_glass: bool = True,
    advance: Callable[[float], None] = lambda share: None,
) -> tuple[Complexes, Tiles]:
    """Solve the crop (left, top, width, height). `advance` gets each share of the work done."""
    factor = upsampling(frames.rig)
    left, top, width, height = crop
    moved = np.zeros((len(frames.counts), 3)) if motion is None else motion
    margin = _margin(frames, focus, moved, passes)
    rows, columns = spans(top, height, factor, margin), spans(left, width, factor, margin)
    field = np.zeros((height * factor, width * factor), np.complex64)
    tiles = Tiles(np.zeros((len(rows), len(columns))), np.zeros((len(rows), len(columns))))
    leveller = _Leveller(frames, level_glass)
    solver, at_once = _solver(tiles.contrast.size, passes, shortcut)

    def solve(places: Array) -> None:
        corners = np.array([(rows[row][0], columns[column][0]) for row, column in places])
        batch = Batch(frames, calibration, corners, TILE)
        batch.set_pupils(focus(batch.points_um), calibration.rig.optics.aberrations_rad, moved)
        solver(batch)
        tiles.unexplained[tuple(places.T)] = batch.unexplained
        tiles.contrast[tuple(places.T)] = np.sqrt(np.median(batch.variance, axis=1))
        for tile, (row, column) in enumerate(places):
            (image,) = batch.image(TILE * factor, slice(tile, tile + 1))
            level = leveller(batch, tile, image)
            blend(image, level, rows[row][1], columns[column][1], field)
        advance(len(places) / tiles.contrast.size)

    # Tiles of one colour of the chequerboard never share an output pixel, so threads need no lock
    # and the sums come out the same every time.
    for row, column in product(range(2), range(2)):
        places = np.array(list(product(range(row, len(rows), 2), range(column, len(columns), 2))))
        in_parallel(solve, (places[n : n + at_once] for n in range(0, len(places), at_once)))
    return field, tiles
