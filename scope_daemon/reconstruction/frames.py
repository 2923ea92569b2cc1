"""A field's frames, with what the sensor added to them measured and taken out."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from scope_daemon.arrays import Array, Floats, Mask
from scope_daemon.errors import ScopeError
from scope_daemon.optics.illumination import edge_distance, irradiance
from scope_daemon.reconstruction.kernels import fused
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.rig import Rig

BRIGHT = 0.35
"""A frame with less than this share of the axial one's light is dark-field."""


def as_counts(frames: Array) -> Array:
    """As one of the three types that the solver takes."""
    if frames.dtype.kind == "f" and not np.isfinite(frames.sum(dtype=float)):
        raise ScopeError("The frames hold values that are not finite. Replace them with zeros.")
    return frames if frames.dtype in (np.uint8, np.uint16) else frames.astype("f4", copy=False)


@dataclass(frozen=True)
class SensorMaps:
    """From dark and flat frames: (H, W) float32 each."""

    offset: Floats
    """Each pixel's dark counts beyond the rig's black level."""
    gain: Floats
    """The factor that evens out pixel response and dust, leaving smooth vignetting."""
    colour_gains: Floats | None = None
    """(P, H, W): the same for each colour page."""

    @classmethod
    def of(cls, pages: Floats | None) -> "SensorMaps | None":
        """From the pages of a recording's sensor.tif, if it has one."""
        if pages is None:
            return None
        return cls(pages[0], pages[1], pages[2:] if len(pages) > 2 else None)


@fused
def _even_out(
    out: Floats, offset: Floats, gains: Floats, top: int, left: int, full: np.float32
) -> None:
    """Apply the maps to the part of a tile that is on the sensor. A full pixel stays full.

    `gains` has one page for all of the tile's, or one for each.
    """
    first, last = max(left, 0), min(left + out.shape[2], offset.shape[1])
    for row in range(max(top, 0), min(top + out.shape[1], len(offset))):
        for page in range(len(out)):
            dark, factor = offset[row, first:], gains[page % len(gains), row, first:]
            seen = out[page, row - top, first - left :]
            for x in range(last - first):
                seen[x] = seen[x] if seen[x] >= full else (seen[x] - dark[x]) * factor[x]


@dataclass(frozen=True)
class Frames:
    counts: Array
    """(L, H, W) as recorded. Never changed."""
    rig: Rig
    sensor: "SensorMaps | None" = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.counts.shape[1], self.counts.shape[2]

    def points_um(self, rows: Array, columns: Array) -> Floats:
        """(..., 2): x and y from the image's centre."""
        x, y = columns - (self.shape[1] - 1) / 2, rows - (self.shape[0] - 1) / 2
        return np.stack(np.broadcast_arrays(x, y), axis=-1) * self.rig.pixel_um

    def block_points_um(self, blocks: tuple[int, ...]) -> Floats:
        """(rows, columns, 2): the centres of a grid of blocks that covers the frame."""
        rows, columns = (
            (np.arange(count) + 0.5) * side / count - 0.5
            for count, side in zip(blocks, self.shape, strict=True)
        )
        return self.points_um(rows[:, None], columns)

    def furthest_um(self, focus: Surface) -> float:
        """The largest defocus over the field, either way."""
        return float(np.abs(focus(self.block_points_um((3, 3)))).max())

    @cached_property
    def axial(self) -> int:
        return self.rig.leds.axial

    @cached_property
    def sample(self) -> Floats:
        """(L, h, w): an even sample of the pixels, for statistics."""
        stride = max(1, round(np.sqrt(self.counts[0].size / 50_000)))
        return self.counts[:, stride // 2 :: stride, stride // 2 :: stride].astype(np.float32)

    @property
    def bit_depth(self) -> int | None:
        return 8 if self.counts.dtype == np.uint8 else self.rig.camera.bit_depth

    @cached_property
    def ceiling(self) -> float:
        """The count at which a pixel is saturated."""
        top, depth = float(self.sample.max()), self.bit_depth
        if depth and top < 2**depth:
            return float(2**depth - 1)
        # With no depth that fits, clipping shows as many pixels at the very same top value.
        return top if np.mean(self.sample == top) > 1e-3 else np.inf

    @cached_property
    def black_level(self) -> float:
        """As the rig gives it, or else the frames' floor if some part of them has no light."""
        if self.rig.camera.black_level is not None:
            return self.rig.camera.black_level
        floor = float(np.percentile(self.sample, 0.02, axis=(1, 2)).min())
        bright = float(np.median(self.sample[self.axial]))
        # Nearer the boundary, a ring that is a little out of place may light the frame after all.
        if edge_distance(self.rig, self.block_points_um((8, 8))).min() < -6:
            return min(floor, 0.25 * bright)
        return floor if floor < 0.03 * bright else 0.0

    @property
    def full(self) -> np.float32:
        """A saturated pixel's counts above black."""
        return np.float32(self.ceiling) - np.float32(self.black_level)

    @cached_property
    def glass(self) -> Surface:
        """The axial frame's counts above black on empty glass, vignetting included."""
        side = min(8, *self.shape)
        rows, columns = (max(1, min(8, pixels // 160)) for pixels in self.shape)
        height, width = self.shape[0] // side // rows, self.shape[1] // side // columns
        frame = self.counts[self.axial, : rows * height * side, : columns * width * side]
        means = cv2.resize(frame, (columns * width, rows * height), interpolation=cv2.INTER_AREA)
        levels = np.percentile(means.reshape(rows, height, columns, width), 85, axis=(1, 3))
        levels = np.maximum(levels - self.black_level, 1e-12)
        if np.median(levels) < 0.25 * (clear := np.percentile(means, 99.5) - self.black_level):
            return Surface.flat(float(clear))  # It is mostly opaque, as a negative target is.
        points = self.block_points_um((rows, columns)).reshape(-1, 2)
        return Surface.fit(points, levels.ravel(), tolerance=0.02 * float(np.median(levels)))

    def bright(self) -> Mask:
        """(L,): the frames that are bright-field over most of the field, whatever the rig says."""
        light = irradiance(self.rig, np.zeros(2)) * np.array(self.rig.camera.exposures_ms or 1.0)
        levels = np.median(self.sample[:, ::3, ::3], axis=(1, 2)) - (
            self.rig.camera.black_level or 0
        )
        levels = levels / light
        return np.asarray(levels >= BRIGHT * max(levels[self.axial], 0))

    def seen_with(self, fitted: Rig) -> "Frames":
        """With the black level of a better rig, which knows better what is dark."""
        if self.rig.camera.black_level is not None:
            return self
        better = Frames(self.counts, fitted.but(camera=self.rig.camera))
        camera = self.rig.camera.but(black_level=better.black_level)
        return Frames(self.counts, self.rig.but(camera=camera), self.sensor)

    def beside(self, colour: Array) -> "Frames":
        """The same field's (P, H, W) colour frames, from the same sensor."""
        if colour.shape != (len(self.rig.colour_pages), *self.shape):
            raise ScopeError(
                f"The colour frames have the shape {colour.shape}, but the rig and the field need "
                f"{(len(self.rig.colour_pages), *self.shape)}."
            )
        sensor = self.sensor
        if sensor and sensor.colour_gains is not None:
            sensor = SensorMaps(sensor.offset, sensor.colour_gains)
        camera = self.rig.camera.but(black_level=self.black_level)
        return Frames(as_counts(colour), self.rig.but(camera=camera), sensor)

    def hot_pixels(self) -> Array:
        """(2, N) rows and columns of pixels that stand above their neighbours under every LED."""
        frame, margin = self.counts[self.axial], 0.08 * float(self.glass(np.zeros(2)))
        ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
        peaks = cv2.subtract(frame, cv2.dilate(frame, ring))[1:-1, 1:-1] > margin
        rows, columns = np.add(np.divmod(np.flatnonzero(peaks), max(peaks.shape[1], 1)), 1)
        excess = self.counts[:, rows, columns] - self._neighbours(rows, columns)
        hot = excess.min(axis=0) > np.maximum(margin / 2, 0.25 * np.median(excess, axis=0))
        return np.stack([rows[hot], columns[hot]])

    def _neighbours(self, rows: Array, columns: Array) -> Floats:
        steps = [(-1, 0), (1, 0), (0, -1), (0, 1)]
        return np.asarray(np.mean([self.counts[:, rows + r, columns + c] for r, c in steps], 0))

    def cut(self, top: int, left: int, hot_pixels: Array, out: Floats) -> None:
        """Fill (L, h, w) with counts above black. Beyond the sensor, its edge is repeated."""
        size = out.shape[1:]
        window = np.s_[..., max(top, 0) : top + size[0], max(left, 0) : left + size[1]]
        part = self.counts[window]
        row, column, (rows, columns) = max(-top, 0), max(-left, 0), part.shape[1:]
        seen = out[:, row : row + rows, column : column + columns]
        for page, target in zip(part, seen, strict=True):
            cv2.addWeighted(page, 1, page, 0, -self.black_level, target, cv2.CV_32F)
        if self.sensor:
            gains = self.sensor.gain.reshape(-1, *self.shape)
            _even_out(out, self.sensor.offset, gains, top, left, self.full)
        out[:, :row], out[:, row + rows :] = out[:, row, None], out[:, row + rows - 1, None]
        out[..., :column] = out[..., column, None]
        out[..., column + columns :] = out[..., column + columns - 1, None]
        local, inner = hot_pixels.T - (top, left), np.array(self.shape) - 1
        here = (local >= 0) & (local < size) & (hot_pixels.T > 0) & (inner > hot_pixels.T)
        rows, columns = hot_pixels[:, here.all(axis=1)]
        if len(rows):
            out[:, rows - top, columns - left] = self._neighbours(rows, columns) - self.black_level
