"""A square of a field under a colour page's light: where the page lies, and the tint that it shows.

A colour frame is set against the frame that the green reconstruction predicts for the same light.
The two share their blur and their phase contrast, so what is left of their ratio is stain.
"""

from functools import cached_property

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

MARGIN = 16
EDGE = 8
"""Pixels this near the sensor's edge hold light from beyond it, which nothing predicts."""
SEARCH_UM = np.arange(-8, 8.1, 2)
"""How far a colour frame's focus may lie from the green frames', with the bench's drift."""
MATCHED = 8.0
"""Standard deviations above chance at which a colour frame is taken to show the same cells."""
NUDGE_UM = 0.05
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
    return np.asarray(cv2.log(image + np.float32(DARKEST * cv2.mean(image)[0] + 1e-12)))


def _moved_back(image: Floats, shift_px: Floats) -> Floats:
    """Cubic interpolation. For one shift everywhere, two short filters do it."""
    whole = np.floor(shift_px).astype(int)
    away = np.abs(np.arange(-1, 3) - (shift_px - whole)[:, None])
    near, far = (1.25 * away - 2.25) * away**2 + 1, -0.75 * (away - 1) * (away - 2) ** 2
    down, across = np.where(away < 1, near, far)
    return np.roll(cv2.sepFilter2D(image, -1, across, down, anchor=(1, 1)), -whole, (0, 1))


class Block:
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
            cv2.Sobel(seen, -1, across, 1 - across, ksize=1, scale=-0.5) for across in (0, 1)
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
        tint /= float(np.mean(np.where(sines < 0.8 * self._rig.optics.na, 1, 0.5)))
        return np.asarray(tint)
