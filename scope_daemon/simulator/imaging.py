"""The light that reaches the sensor from a thin object under one LED.

The whole field is lit by the LED's spherical wave. The object is split into its mean, whose
passage round the pupil's edge has a closed form, and the rest, which is propagated by FFT. That
gives the fringes of the dark-field boundary without a millimetre of padding round the sensor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import factorial
from operator import iadd

import cv2
import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.optics.correlation import ramps
from scope_daemon.optics.fourier import to_image, to_spectrum
from scope_daemon.optics.illumination import (
    central_directions,
    edge_distance,
    irradiance,
    past_edge,
    rays,
)
from scope_daemon.optics.pupil import aberration_rad, defocus_rad_per_um, phasor
from scope_daemon.rig import Leds, Optics, Rig
from scope_daemon.threads import in_parallel

GUARD = 24
"""Camera pixels of the object that are imaged on each side of the sensor."""
STEP = 8
"""Smooth maps are computed on every so many pixels."""
EMITTERS = (
    (0.0, 0.0, 1.0),
    (0.08, 0.04, 0.964),
    (-0.04, 0.08, 1.036),
    (-0.08, -0.04, 1.015),
    (0.04, -0.08, 0.985),
)
"""Points of a 0.2 mm die as x and y in mm, each with a relative wavelength from a 35 nm band."""
PIXEL_POINTS = np.array([(0, 0), (0.4, 0.2), (-0.4, -0.2), (0.2, -0.4), (-0.2, 0.4)])
"""Each emitter is seen at its own point of the pixel, so that their sum covers the pixel's area."""


@dataclass(frozen=True)
class Focus:
    """Defocus at the field's centre, and the slide's slope along x and y."""

    defocus_um: float = 0.0
    tilt_um_per_mm: tuple[float, float] = (0.0, 0.0)
    shift_px: tuple[float, float] = (0.0, 0.0)
    """How far down and across the image has moved."""


@dataclass(frozen=True)
class Objective:
    """How a real pupil differs from any that the solver can describe."""

    rim_loss: float = 0.0
    """The share of the amplitude that is lost at the pupil's edge."""
    ripple_rad: float = 0.0
    """A four-leaved aberration's phase at the edge."""

    def transmission(self, optics: Optics, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Amplitude and phase at these direction cosines, with the optics' named aberrations."""
        x2, y2 = np.minimum((x / optics.na) ** 2, 1.2), np.minimum((y / optics.na) ** 2, 1.2)
        fourth = (x2 + y2) ** 2
        phase = aberration_rad(optics, x, y) + self.ripple_rad * (fourth - 8 * x2 * y2)
        return 1 - self.rim_loss * fourth, phase


def padded(pixels: int) -> int:
    """The side, in camera pixels, of the object that `Scene` needs for a sensor's side."""
    return STEP * int(cv2.getOptimalDFTSize(-(-(pixels + 2 * GUARD) // STEP)))


def _fine(coarse: Array) -> Array:
    """Interpolate a map of block centres, with a border of one block, to every pixel."""
    if np.iscomplexobj(coarse):
        pairs = np.stack([coarse.real, coarse.imag], axis=-1)
        return _fine(pairs).view(np.complex64)[..., 0]
    fine = cv2.resize(coarse.astype(np.float32), None, fx=STEP, fy=STEP)
    return fine[STEP:-STEP, STEP:-STEP]


def _power(values: Floats, exponent: int) -> Floats:
    return np.asarray(cv2.pow(values, exponent))


class Scene:
    """One field of a thin object from GUARD pixels before it, sampled twice a pixel or more."""

    def __init__(
        self,
        rig: Rig,
        thin_object: Complexes,
        shape: tuple[int, int],
        objective: Objective = Objective(),
    ) -> None:
        self._rig, self._shape, self._objective = rig, shape, objective
        self._mean = complex(thin_object.mean())
        rest = thin_object - np.complex64(self._mean)
        fade = np.linspace(0, 1, GUARD, dtype=np.float32)
        for side in (rest, rest[::-1], rest.T, rest.T[::-1]):
            side[:GUARD] *= fade[:, None]
        self._spectrum = to_spectrum(rest)
        self._grid = rows, columns = padded(shape[0]), padded(shape[1])
        y, x = (
            (np.arange(-STEP, side + STEP, STEP) + (STEP - 1) / 2 - GUARD - (seen - 1) / 2)
            for side, seen in zip(self._grid, shape, strict=True)
        )
        self._points_um = rig.pixel_um * np.stack(np.meshgrid(x, y), axis=-1)
        self._bin = rig.optics.wavelength_um / rig.pixel_um / np.array([columns, rows])

    def intensity(self, led: int, focus: Focus, emitters: int = len(EMITTERS)) -> Floats:
        """(H, W) float32, 1 on empty glass under a perfect LED on the axis."""
        points = PIXEL_POINTS[:emitters]
        return self._lit_by(led, focus, EMITTERS[:emitters], points - points.mean(axis=0))

    def together(self, leds: Sequence[int], focus: Focus) -> Floats:
        """Under several LEDs. They average each other's fringes, so one emitter of each will do."""
        if len(leds) < len(EMITTERS):
            return np.asarray(sum(self.intensity(led, focus) for led in leds))
        turns = np.arange(len(leds)) % len(EMITTERS)
        return np.asarray(
            sum(
                self._lit_by(led, focus, EMITTERS[n : n + 1], PIXEL_POINTS[n : n + 1])
                for led, n in zip(leds, turns, strict=True)
            )
        )

    def _lit_by(
        self, led: int, focus: Focus, emitters: Sequence[tuple[float, ...]], points_px: Floats
    ) -> Floats:
        rig = self._alone(led)
        centre = central_directions(rig)[0]
        shift = np.round(centre / self._bin).astype(int)
        # Waves are held without their mean slope, so each bin's place in the pupil is shifted.
        rows, columns = (
            (np.arange(side) + by + side // 2) % side - side // 2
            for side, by in zip(self._grid, shift[::-1], strict=True)
        )
        u, v = (columns * self._bin[0]).astype("f4"), (rows * self._bin[1]).astype("f4")[:, None]
        band = self._spectrum[rows - shift[1]].take(columns - shift[0], axis=1)
        scattered, direct = self._behind_objective(rig, focus, band, shift * self._bin, (u, v))
        cycles = [
            (bins - by) / side
            for bins, by, side in zip((rows, columns), shift[::-1], self._grid, strict=True)
        ]

        def emitted(number: int) -> Floats:
            (x_mm, y_mm, colour), point_px = emitters[number], points_px[number]
            optics = rig.optics.but(wavelength_um=rig.optics.wavelength_um * colour)
            emitter = rig.but(leds=rig.leds.moved(0, x_mm, y_mm, 0), optics=optics)
            x, y = (centre - central_directions(emitter)[0] / colour).tolist()
            passes = (u - x) ** 2 < (optics.na / colour) ** 2 - (v - y) ** 2
            wave = ramps(point_px + focus.shift_px, *cycles)
            wave *= scattered
            wave *= passes
            to_image(wave)
            wave += direct * _fine(past_edge(edge_distance(emitter, self._points_um)[..., 0]))
            return np.square(np.abs(wave))

        total = reduce(iadd, in_parallel(emitted, range(len(emitters))))
        total *= _fine(irradiance(rig, self._points_um)[..., 0] / len(emitters))
        return total[GUARD : GUARD + self._shape[0], GUARD : GUARD + self._shape[1]]

    def _alone(self, led: int) -> Rig:
        leds = self._rig.leds
        one = Leds.model_construct(
            distance_mm=leds.distance_mm,
            positions_mm=(tuple(leds.xy_mm[led]),),
            brightness=leds.brightness and (leds.brightness[led],),
        )
        return self._rig.but(leds=one)

    def _behind_objective(
        self, rig: Rig, focus: Focus, band: Complexes, slope: Floats, pupil: tuple[Floats, Floats]
    ) -> tuple[Complexes, Complexes]:
        """The scattered light's spectrum and the direct wave, before the pupil cuts them."""
        optics = rig.optics
        directions, distance_um = rays(rig, self._points_um)
        path_um = distance_um[..., 0] - self._points_um @ slope
        curvature = 2 * np.pi / optics.wavelength_um * (path_um - path_um.mean())
        scattered = to_spectrum(to_image(band) * phasor(_fine(curvature)))

        # Taking out the pupil's middle value halves the phases, and shortens the series below.
        middle = float(defocus_rad_per_um(optics, np.array(optics.na), np.array(0.0))) / 2
        rate = np.maximum(defocus_rad_per_um(optics, *pupil), 2.3 * middle) - middle
        amplitude, phase = self._objective.transmission(optics, *pupil)
        scattered *= amplitude * phasor(focus.defocus_um * rate + phase)
        height_um = self._points_um @ np.array(focus.tilt_um_per_mm) / 1000
        worst_rad = abs(middle) * np.abs(height_um).max()
        x, y = directions[..., 0, 0], directions[..., 0, 1]
        direct_rate = defocus_rad_per_um(optics, x, y) - middle
        if terms := next(n for n in range(99) if worst_rad ** (n + 1) < 0.01 * factorial(n + 1)):
            height = _fine(height_um)

            def term(n: int) -> Complexes:
                wave = to_image(scattered * (_power(rate, n) * np.complex64(1j**n / factorial(n))))
                return np.multiply(wave, _power(height, n), out=wave)

            wave = reduce(iadd, in_parallel(term, range(terms + 1)))
            # A tilted slide does not turn the direct light, nor the rest against the pupil's edge.
            scattered = to_spectrum(wave * phasor(_fine(-height_um * direct_rate)))

        delay = focus.defocus_um * direct_rate
        amplitude, phase = self._objective.transmission(optics, x, y)
        direct = phasor(_fine(curvature + delay + phase))
        return scattered, direct * np.complex64(self._mean * amplitude.mean())
