"""A field's colour. The green reconstruction gives the detail, and two more frames the tint.

A colour frame is set against the frame that the green reconstruction predicts for the same light.
The two share their blur and their phase contrast, so what is left of their ratio is stain.
"""

import math
from functools import cached_property
from itertools import product

import cv2
import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.optics.correlation import best_shifts, faded_spectra, whitened
from scope_daemon.optics.fourier import PAD, to_image, to_spectrum
from scope_daemon.optics.illumination import fresnel_distance, rays
from scope_daemon.optics.pupil import defocus_rad_per_um, phasor
from scope_daemon.reconstruction.boundary import direct_glow, direct_wave
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.kernels import fused
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.threads import in_parallel

BLOCK, MARGIN = 384, 16
EDGE = 8
"""Pixels this near the sensor's edge hold light from beyond it, which nothing predicts."""
SEARCH_UM = np.arange(-8, 8.1, 2)
"""How far a colour frame's focus may lie from the green frames', with the bench's drift."""
MATCHED = 8.0
"""Standard deviations above chance at which a colour frame is taken to show the same cells."""
MOST_SAMPLES, NUDGE_UM = 12, 0.05
SOFTENING = np.array([0.107, 0.786, 0.107])
COARSE = 4
GLASS_UM = 8.0
"""The reach over which the tint of empty glass is measured."""
DARKEST = np.float32(0.03)
"""Added to both images, in units of their mean, so that noise in the dark has no colour."""


@fused
def _pass(
    spectrum: Complexes, rows: Array, columns: Array, pupil: Complexes, wave: Complexes
) -> None:
    for y, row in enumerate(rows):
        source, target = spectrum[row], wave[row]
        for x, column in enumerate(columns):
            target[column] = source[column] * pupil[y, x]


@fused
def _detect(wave: Complexes, glow: np.float32, intensity: Floats) -> None:
    for y in range(len(intensity)):
        source, target = wave[y], intensity[y]
        for x in range(len(target)):
            target[x] += source[x].real ** 2 + source[x].imag ** 2 + glow


def _log(image: Floats) -> Floats:
    return np.asarray(np.log(image + np.float32(DARKEST * cv2.mean(image)[0] + 1e-12)))


def _moved_back(image: Floats, shift_px: Floats) -> Floats:
    """Cubic interpolation. For one shift everywhere, two short filters do it."""
    whole = np.floor(shift_px).astype(int)
    away = np.abs(np.arange(-1, 3) - (shift_px - whole)[:, None])
    near, far = (1.25 * away - 2.25) * away**2 + 1, -0.75 * (away - 1) * (away - 2) ** 2
    down, across = np.where(away < 1, near, far)
    return np.roll(cv2.sepFilter2D(image, -1, across, down, anchor=(1, 1)), -whole, (0, 1))


class _Block:
    """A square of the field, with a margin, under the light of each colour page.

    A page's setting is where it lies from the reconstruction: in um of defocus, and in pixels down
    and across.
    """

    def __init__(
        self,
        colour: Frames,
        calibration: Calibration,
        focus: Surface,
        field: Complexes,
        corner: tuple[int, int],
    ) -> None:
        """`field` is the square at the camera's pixels, and `corner` its place on the sensor."""
        self._rig, self._side, self._pages = calibration.rig, len(field), colour.rig.colour_pages
        self.point_um = colour.points_um(*np.add(corner, (self._side - 1) / 2))
        self._rays, self._defocus_um = rays(self._rig, self.point_um), float(focus(self.point_um))
        self._field, self._spectrum = field, to_spectrum(field.copy())
        self._counts = np.empty((len(colour.counts), *field.shape), np.float32)
        pixels = np.add.outer(corner, np.arange(self._side))
        inside = np.minimum(pixels, np.array(colour.shape)[:, None] - 1 - pixels)
        self._trust = np.clip(2 * inside / EDGE - 1, 0, 1).astype(np.float32)
        colour.cut(*corner, calibration.hot_pixels, self._counts)

    @cached_property
    def _modulus(self) -> Floats:
        return np.asarray(cv2.GaussianBlur(np.abs(self._field), (5, 5), 0.8))

    def _predicted(self, page: int, defocus_um: float) -> Floats:
        light, side = self._pages[page], self._side
        optics = self._rig.optics.but(wavelength_um=light.wavelength_um)
        period = light.wavelength_um / self._rig.pixel_um
        bins = (np.fft.fftfreq(side) * period).astype(np.float32)
        directions, distance = self._rays[0], fresnel_distance(optics, *self._rays)
        intensity = np.zeros((side, side), np.float32)
        z_um, mean = self._defocus_um + float(defocus_um), self._spectrum[0, 0]
        for led in light.leds:
            x, y = ((bins + float(u) + period / 2) % period - period / 2 for u in directions[led])
            columns, rows = (np.flatnonzero(np.abs(at) < optics.na) for at in (x, y))
            x, y = x[columns], y[rows, None]
            pupil = phasor(defocus_rad_per_um(optics, x, y) * z_um)
            pupil[x**2 >= optics.na**2 - y**2] = 0
            wave = np.zeros((side, side + PAD), np.complex64)
            _pass(self._spectrum, rows, columns, pupil, wave)
            own = defocus_rad_per_um(optics, *directions[led])
            wave[0, 0] = mean * np.exp(1j * own * z_um) * direct_wave(distance[led])
            to_image(wave[:, :side])
            _detect(wave, np.float32(abs(mean) ** 2 * direct_glow(distance[led])), intensity)
        return intensity

    def _match(self, page: int, defocus_um: float) -> tuple[float, Floats]:
        pair = np.stack([self._counts[page], self._predicted(page, defocus_um)])
        seen, expected = whitened(faded_spectra(pair))
        (shift_px,), (strength,) = best_shifts((seen * expected.conj())[None])
        return strength, np.array([defocus_um, *shift_px])

    def find(self, page: int) -> Floats | None:
        """The page's setting, if it shows these cells."""
        strength, setting = max((self._match(page, um) for um in SEARCH_UM), key=lambda m: m[0])
        if not (strength > MATCHED and np.abs(setting[1:]).max() < MARGIN):
            return None
        return self.refined(page, self.refined(page, setting))

    def _logs(self, page: int, setting: Floats) -> tuple[Floats, Floats]:
        """Of the frame as it is expected, and as it was seen."""
        seen = np.maximum(_moved_back(self._counts[page], setting[1:]), 0)
        return _log(self._predicted(page, setting[0])), _log(seen)

    def _fit(self, terms: list[Floats], tint: Floats) -> tuple[Floats, float]:
        """The factors and the constant with which these terms best explain the tint."""
        sparse = slice(MARGIN, -MARGIN, 3)
        sample = np.array([term[sparse, sparse].ravel() for term in (*terms, tint)])
        weights = np.outer(*self._trust[:, sparse]).ravel() + np.float32(1e-6)
        means = sample @ (weights := weights / weights.sum())
        sample -= means[:, None]
        moments = (sample * weights) @ sample.T + 1e-7 * np.eye(len(sample))
        factors = np.linalg.solve(moments[:-1, :-1], moments[:-1, -1]).astype(np.float32)
        return factors, float(means[-1] - factors @ means[:-1])

    def refined(self, page: int, setting: Floats) -> Floats:
        """The green stain takes part in the fit, so that it is not taken for an error."""
        expected, seen = self._logs(page, setting)
        deeper = (_log(self._predicted(page, setting[0] + NUDGE_UM)) - expected) / NUDGE_UM
        slopes: list[Array] = [
            cv2.Sobel(seen, -1, across, 1 - across, ksize=1, scale=0.5) for across in (0, 1)
        ]
        errors = self._fit([deeper, *slopes, self._modulus], expected - seen)[0][:3]
        return np.asarray(setting - np.clip(errors, -1.5, 1.5))

    def tint(self, page: int, setting: Floats) -> Floats:
        """The page's density over green, but for a constant."""
        tint = np.subtract(*self._logs(page, setting))
        if self._trust.min() < 1:
            (factor,), constant = self._fit([self._modulus], tint)
            tint += (1 - np.outer(*self._trust)) * (factor * self._modulus + constant - tint)
        # Light from the pupil's edge carries only one side of the spectrum, and so half the stain.
        sines = np.hypot(*self._rays[0][list(self._pages[page].leds)].T)
        gain = 1 / float(np.mean(np.where(sines < 0.8 * self._rig.optics.na, 1, 0.5)))
        return np.asarray(cv2.sepFilter2D(tint, -1, gain * SOFTENING, SOFTENING))


def _settings(blocks: list[_Block], page: int) -> list[Surface] | None:
    """An objective's colours part towards the field's edge, so a setting varies over the field."""
    if (setting := blocks[0].find(page)) is None:
        return None
    found = np.array([block.refined(page, setting) for block in blocks])
    points_um = np.array([block.point_um for block in blocks])
    return [Surface.fit(points_um, values, tolerance=0.1) for values in found.T]


def _level(tints: Floats, field: Complexes, pixel_um: float) -> None:
    """Take away what the nearby glass shows: the dies differ in brightness and in spread."""
    rows, columns = tints.shape[1:]
    step = len(field) // rows
    modulus = np.abs(field[:: COARSE * step, :: COARSE * step])
    modulus = cv2.blur(modulus, (3, 3))
    reach = 2 * round(GLASS_UM / (COARSE * pixel_um)) + 1

    def nearby(image: Array) -> Floats:
        return np.asarray(cv2.blur(cv2.blur(image, (reach, reach)), (reach, reach)))

    brightest = nearby(cv2.dilate(modulus, np.ones((reach, reach), np.uint8)))
    glass = np.exp(-np.square(np.clip((brightest - modulus) / 0.04, 0, 3)))
    share = nearby(glass)

    def level(tint: Floats) -> None:
        coarse = tint[::COARSE, ::COARSE]
        tint -= cv2.resize(nearby(coarse * glass) / share, (columns, rows))

    in_parallel(level, tints)


def measure_tint(
    colour: Frames,
    calibration: Calibration,
    focus: Surface,
    field: Complexes,
    crop: tuple[int, int, int, int],
) -> Floats | None:
    """(2, H, W) at the camera's pixels: the density in red and in blue, less that in green.

    `field` is the reconstruction of the crop. None if the colour frames do not show it.
    """
    left, top, width, height = crop
    step, pages = len(field) // height, colour.rig.red_and_blue
    across = math.ceil(max(width, height) / (BLOCK - 2 * MARGIN))
    side = 64 * math.ceil((max(width, height) / across + 2 * MARGIN) / 64)
    core = side - 2 * MARGIN
    tints = np.empty((2, height, width), np.float32)

    def block(row: int, column: int) -> _Block:
        y, x = row - MARGIN, column - MARGIN
        part = field[::step, ::step][max(y, 0) : y + side, max(x, 0) : x + side]
        edges = [(max(-y, 0), max(y + side - height, 0)), (max(-x, 0), max(x + side - width, 0))]
        square = np.pad(part, edges, "edge") if np.any(edges) else part
        return _Block(colour, calibration, focus, square, (top + y, left + x))

    def whole(corner: tuple[int, int]) -> list[int]:
        """A sliver at the edge is measured as the end of a whole block."""
        return np.clip(corner, 0, np.maximum(np.subtract((height, width), core), 0)).tolist()

    corners = list(product(range(0, height, core), range(0, width, core)))

    def detail(corner: tuple[int, int]) -> float:
        row, column = (step * start for start in whole(corner))
        return float(field[row : row + step * core : 64, column : column + step * core : 64].std())

    detailed = sorted(corners, key=detail)[len(corners) // 2 :]
    spread = sorted(detailed)[:: -(-len(detailed) // MOST_SAMPLES)]
    samples = [block(*whole(corner)) for corner in (detailed[len(detailed) // 2], *spread)]
    settings = [
        found for found in in_parallel(lambda page: _settings(samples, page), pages) if found
    ]
    if len(settings) < len(pages):
        return None

    def measure(corner: tuple[int, int]) -> None:
        own, (y, x) = block(*whole(corner)), MARGIN + np.subtract(corner, whole(corner))
        targets = tints[:, corner[0] : corner[0] + core, corner[1] : corner[1] + core]
        for target, page, surfaces in zip(targets, pages, settings, strict=True):
            tint = own.tint(page, np.array([surface(own.point_um) for surface in surfaces]))
            target[:] = tint[y:, x:][: len(target), : target.shape[1]]

    in_parallel(measure, corners)
    _level(tints, field, colour.rig.pixel_um)
    return tints
