"""Frames under the LEDs: exposure, and checks that a frame is what it should be."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from scope_daemon.acquisition.survey import survey
from scope_daemon.arrays import Array
from scope_daemon.errors import ScopeError
from scope_daemon.hardware.protocols import (
    MAX_EXPOSURE_MS,
    Camera,
    Cancel,
    Colour,
    DeviceError,
    Light,
    Microscope,
)
from scope_daemon.optics.illumination import (
    central_sines,
    irradiance,
)
from scope_daemon.reconstruction.focus import (
    defocus_from_all,
    defocus_from_opposites,
    spoilt_by_motion,
)
from scope_daemon.recording import FieldNotes
from scope_daemon.rig import ColourPage, Rig

FOCUS_SHAPE, MOTION_SHAPE = (512, 512), (256, 512)
TAKES = 3
TARGET = 0.6
"""Of full scale, for the axial frame's brightest hundredth.

Cell rims overshoot that out of focus.
"""
NO_LIGHT = "The camera sees no light. Check the LEDs' wiring and that the light path is open."


def middle(frame: Array, shape: tuple[int, int]) -> Array:
    top, left = np.maximum(np.subtract(frame.shape, shape) // 2, 0)
    return frame[top : top + shape[0], left : left + shape[1]].copy()


def _sample(frame: Array) -> Array:
    stride = max(1, round(np.sqrt(frame.size / 20_000)))
    return frame[::stride, ::stride]


def _bright(frame: Array) -> float:
    return float(np.percentile(_sample(frame), 99))


def _bright_field(rig: Rig) -> list[int]:
    """The LEDs within the aperture. The innermost ring counts even if rig.toml has it outside."""
    sines = central_sines(rig)
    limit = max(rig.optics.na, 1.05 * np.delete(sines, rig.leds.axial).min())
    return np.flatnonzero(sines <= limit).tolist()


class Imager:
    def __init__(self, rig: Rig, camera: Camera, light: Light) -> None:
        self.rig, self._camera, self._light = rig, camera, light
        if rig.camera.bit_depth not in (None, camera.bit_depth):
            raise ScopeError(
                f"The camera gives {camera.bit_depth} bits, where {rig.camera.bit_depth} were "
                "expected. It was off at the start, or was set anew: start scope-daemon again."
            )
        self.full_scale: int = 2**camera.bit_depth - 1
        places = rig.leds.xy_mm
        self.axial = rig.leds.axial
        self.colour = Colour.nearest(rig.optics.wavelength_um)
        self.bright_field = _bright_field(rig)
        outer = max(self.bright_field, key=lambda led: round(np.hypot(*places[led])))
        self._opposites = (outer, int(np.linalg.norm(places + places[outer], axis=1).argmin()))
        self.exposures_ms: tuple[float, ...] = ()
        self.colour_exposures_ms: tuple[float, ...] = ()
        self._shape: tuple[int, ...] | None = None

    def _is_dark(self, frame: Array) -> bool:
        """Any light brings shot noise, so an unlit frame is the only kind with no spread."""
        low, high = np.percentile(_sample(frame), [5, 95])
        return bool(high - low < max(0.003 * self.full_scale, 1.5) and high < 0.1 * self.full_scale)

    def grab(self, leds: Sequence[int], exposure_ms: float, colour: Colour | None = None) -> Array:
        """One frame under some LEDs, or in the dark under none."""
        self._camera.set_exposure(exposure_ms)
        if leds:
            self._light.show(leds, colour or self.colour)
        else:
            self._light.off()
        frame = self._camera.grab()
        for _ in range(2):
            # Some cameras give a dark frame or two after the light changes.
            if set(leds) & set(self.bright_field) and self._is_dark(frame):
                frame = self._camera.grab()
        # The answer also tells that the LED stayed lit to the end.
        self._light.off()
        self._shape = self._shape or frame.shape
        if frame.shape != self._shape:
            raise DeviceError("The camera's frame size changed. Close other programs that use it.")
        return frame

    def frame(self, led: int) -> Array:
        frame = self.grab([led], self.exposures_ms[led])
        if led == self.axial and self._is_dark(frame):
            raise DeviceError(NO_LIGHT)
        return frame

    def exposure_for(self, leds: Sequence[int], colour: Colour | None = None) -> float:
        exposure_ms = 8 / len(leds)
        for _ in range(8):
            level = _bright(frame := self.grab(leds, exposure_ms, colour)) / self.full_scale
            if self._is_dark(frame) and exposure_ms >= MAX_EXPOSURE_MS:
                raise DeviceError(NO_LIGHT)
            change = 0.25 if level > 0.98 else min(TARGET / max(level, 1e-3), 8)
            exposure_ms = self._camera.set_exposure(min(exposure_ms * change, MAX_EXPOSURE_MS))
            if 0.7 < change < 1.5:
                break
        return exposure_ms

    def expose(self) -> None:
        """Set each LED's exposure from the axial one's, since an outer frame may be dark-field."""
        light = irradiance(self.rig, np.zeros(2))
        # Oblique light makes stronger highlights, so outer LEDs get only part of their falloff
        # back, unless the rig gives their ratios.
        shares = np.array(self.rig.camera.exposures_ms or light**-0.5)
        wanted = self.exposure_for([self.axial]) * shares / shares[self.axial]
        self.exposures_ms = tuple(
            self._camera.set_exposure(min(ms, MAX_EXPOSURE_MS)) for ms in wanted
        )

    def defocus_um(self) -> float | None:
        seen = {led: middle(self.frame(led), FOCUS_SHAPE) for led in self._opposites}
        pair = np.stack(list(seen.values()))
        found = defocus_from_opposites(pair, self.rig, self._opposites[0])
        if found is not None or survey(pair[0], self.rig.pixel_um).verdict == "bare":
            return found
        leds = range(self.rig.leds.count)
        seen |= {led: middle(self.frame(led), FOCUS_SHAPE) for led in leds if led not in seen}
        return defocus_from_all(
            np.stack([seen[led] for led in leds]), self.notes().applied_to(self.rig)
        )

    def colour_frames(self, pages: Sequence[ColourPage]) -> Array:
        """(P, H, W). Their exposures are set at the first call."""
        lights = [(page.leds, Colour.nearest(page.wavelength_um)) for page in pages]
        if not self.colour_exposures_ms:
            self.colour_exposures_ms = tuple(self.exposure_for(*light) for light in lights)
        frames = [
            self.grab(leds, exposure_ms, colour)
            for (leds, colour), exposure_ms in zip(lights, self.colour_exposures_ms, strict=True)
        ]
        if any(map(self._is_dark, frames)):
            raise DeviceError(NO_LIGHT)
        return np.stack(frames)

    def field(
        self, axial: Array, colour_pages: Sequence[ColourPage] = (), out: Array | None = None
    ) -> tuple[Array, Array | None]:
        """(L, H, W) round an axial frame that has been taken already, and the colour frames."""
        frames = np.empty((self.rig.leds.count, *axial.shape), axial.dtype) if out is None else out
        colour = self.colour_frames(colour_pages) if colour_pages else None
        for led in range(len(frames)):
            frames[led] = axial if led == self.axial else self.frame(led)
        if (
            sum(self._is_dark(frames[led]) for led in self.bright_field)
            > len(self.bright_field) // 6
        ):
            raise DeviceError(NO_LIGHT)
        return frames, colour

    def steady_field(
        self, axial: Array, colour_pages: Sequence[ColourPage] = (), out: Array | None = None
    ) -> tuple[Array, Array | None, bool]:
        """As `field`, but taken again if the slide moved too far, and whether that helped."""
        for take in range(TAKES):
            frames, colour = self.field(
                self.frame(self.axial) if take else axial, colour_pages, out
            )
            middles = np.stack([middle(frame, MOTION_SHAPE) for frame in frames])
            if not spoilt_by_motion(middles, self.notes().applied_to(self.rig)):
                return frames, colour, True
        return frames, colour, False

    def notes(self) -> FieldNotes:
        return FieldNotes(
            exposures_ms=self.exposures_ms, colour_exposures_ms=self.colour_exposures_ms or None
        )


@contextmanager
def open_imager(microscope: Microscope, cancel: Cancel) -> Iterator[Imager]:
    with microscope.light(cancel) as light, microscope.camera(cancel) as camera:
        yield Imager(microscope.rig, camera, light)
