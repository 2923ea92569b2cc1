"""One built instrument, with the flaws that its drawing does not show."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from scope_daemon.arrays import Array, Complexes, Floats, as_pairs
from scope_daemon.errors import ScopeError
from scope_daemon.optics.illumination import upsampling
from scope_daemon.optics.pupil import ZERNIKE
from scope_daemon.rig import FULL_SENSOR, PAPER_RIG, ColourPage, Rig
from scope_daemon.simulator.faults import Faults
from scope_daemon.simulator.imaging import GUARD, Focus, Objective, Scene, padded
from scope_daemon.simulator.specimen import GREEN, PIXEL_UM, WAVELENGTHS_UM, Mounting, Specimen

SMALL_SENSOR = (768, 1024)
NOMINAL_RIG = PAPER_RIG.but(simulated=True)
CORNER_PX = float(np.hypot(*FULL_SENSOR)) / 2
MAX_OBJECT_PIXELS = 150_000_000
FULL_WELL = 10_000
READ_NOISE = 3
ELECTRONS_PER_MS = 600
EXPOSURE_MS = 9.0
BAYER = np.array([[0.12, 1], [1, 0.35]], np.float32)
"""The share of green light that each pixel of a colour sensor takes."""


def channel_of(wavelength_um: float) -> int:
    return int(np.abs(np.subtract(WAVELENGTHS_UM, wavelength_um)).argmin())


@dataclass(frozen=True)
class Instrument:
    rig: Rig = NOMINAL_RIG
    """The rig as built. The analysis is given `described`."""
    shape: tuple[int, int] = SMALL_SENSOR
    black_level: float = 0.0
    vignetting: float = 0.0
    """The light lost in the full sensor's corners."""
    hot_pixels: Array = field(default_factory=lambda: np.empty((2, 0), int))
    objective: Objective = field(default_factory=Objective)
    colour_focus_um: tuple[float, float, float] = (0.0, 0.0, 0.0)
    colour_scale: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """With the focus: how the red, green and blue images differ."""
    faults: Faults = field(default_factory=Faults)
    design: Rig = NOMINAL_RIG

    def __post_init__(self) -> None:
        if np.prod(self.shape) * max(self.span, upsampling(self.rig)) ** 2 > MAX_OBJECT_PIXELS:
            raise ScopeError("This rig's field is too large to simulate. Give a smaller --sensor.")

    @classmethod
    def built(
        cls,
        rng: Generator,
        shape: tuple[int, int],
        care: float = 0.5,
        aberration_rad: float = 0.0,
        faults: Faults = Faults(),  # noqa: B008
        design: Rig = NOMINAL_RIG,
    ) -> "Instrument":
        """A random build. With no care the ring is up to 3 degrees and 0.3 mm out of place."""
        turn, away, up = (1 - care) * rng.uniform(-1, 1, 3) * (3, 0.3, 0.3)
        angle = rng.uniform(0, np.pi)
        leds = design.leds.moved(turn, away * np.cos(angle), away * np.sin(angle), up)
        brightness = rng.uniform(0.9, 1.1, leds.count) * (leds.brightness or 1)
        leds = leds.but(brightness=tuple(brightness.tolist()))
        sizes = aberration_rad * rng.standard_normal(len(ZERNIKE)) / len(ZERNIKE) ** 0.5
        aberrations = dict(zip(ZERNIKE, sizes.tolist(), strict=True)) if aberration_rad else {}
        optics = design.optics.but(aberrations_rad=aberrations or design.optics.aberrations_rad)
        hot = rng.integers(0, shape, (shape[0] * shape[1] // 100_000, 2)).T
        black_level, vignetting = rng.uniform(10, 40), rng.uniform(0.05, 0.2)
        black_level *= 2.0 ** ((design.camera.bit_depth or 12) - 12)
        # An apochromat's colours are up to 1 um apart, and a pixel at the full sensor's corner.
        red_um, blue_um, red_px, blue_px = rng.uniform(-1, 1, 4).tolist()
        return cls(
            design.but(leds=leds, optics=optics),
            shape,
            black_level if design.camera.black_level is None else design.camera.black_level,
            vignetting,
            hot,
            Objective(rng.uniform(0.03, 0.08), rng.uniform(-0.15, 0.15)),
            (red_um, 0.0, blue_um),
            (1 + red_px / CORNER_PX, 1.0, 1 + blue_px / CORNER_PX),
            faults,
            design,
        )

    @property
    def described(self) -> Rig:
        """What its rig.toml says."""
        return self.faults.described(self.design)

    @property
    def bit_depth(self) -> int:
        return self.design.camera.bit_depth or 12

    @property
    def channel(self) -> int:
        """The colour that the rig reconstructs in."""
        return channel_of(self.rig.optics.wavelength_um)

    @property
    def span(self) -> float:
        """The specimen's pixels in one of the camera's."""
        return self.rig.pixel_um / PIXEL_UM

    def thin_object(
        self, specimen: Specimen, mounting: Mounting, left: int, top: int, channel: int = GREEN
    ) -> Complexes:
        """The object under and round a sensor whose corner is at this pixel of the specimen."""
        rows, columns = map(padded, self.shape)
        height, width = (upsampling(self.rig) * side for side in (rows, columns))
        sizes = np.multiply((-GUARD, -GUARD, columns, rows), self.span).round().astype(int)
        window = (sizes + np.array([left, top, 0, 0])).tolist()
        green = specimen.density(*window)
        own = green if channel == GREEN else specimen.density(*window, channel)  # type: ignore[call-arg]
        whole = mounting.thin_object(
            green, specimen.cell_density, own * np.float32(self.faults.stain)
        )
        if whole.shape == (height, width):
            return whole
        how = cv2.INTER_AREA if len(whole) > height else cv2.INTER_CUBIC
        pairs = cv2.resize(as_pairs(whole), (width, height), interpolation=how)
        return pairs.view(np.complex64)[..., 0]

    def scene(
        self,
        specimen: Specimen,
        mounting: Mounting,
        left: int = 0,
        top: int = 0,
        channel: int = GREEN,
    ) -> Scene:
        given_um = [page.wavelength_um for page in self.rig.colour_pages]
        given_um.append(self.rig.optics.wavelength_um)
        wavelength_um = {channel_of(um): um for um in (*WAVELENGTHS_UM, *given_um)}[channel]
        rig = self.rig.but(optics=self.rig.optics.but(wavelength_um=wavelength_um))
        whole = self.thin_object(specimen, mounting, left, top, channel)
        return Scene(rig, whole, self.shape, self.objective)

    def moment(self, leds: Sequence[int]) -> float:
        """When a field's frame under these LEDs is taken, from 0 to 1."""
        return float(np.mean(leds)) / (self.rig.leds.count - 1)

    def light(
        self, scene: Scene, leds: Sequence[int], focus: Focus, rng: Generator, channel: int = GREEN
    ) -> Floats:
        """(H, W): the intensity under these LEDs, on this bench as it is at that moment."""
        faults, moment, count = self.faults, self.moment(leds), self.rig.leds.count
        down, across = (faults.shake_px * rng.uniform(-1, 1, 2) * (moment > 0)).tolist()
        away_um = faults.drift_um * (moment - 0.5) + self.colour_focus_um[channel]
        focus = replace(focus, defocus_um=focus.defocus_um + away_um, shift_px=(down, across))
        if faults.stuck_leds:
            leds = [self.rig.leds.axial]
        elif faults.late_frames and len(leds) == 1:
            leds = [(leds[0] - 1) % count]
        intensity: Array = scene.together(leds, focus)
        if (scale := self.colour_scale[channel]) != 1:
            middle = np.subtract(self.shape[::-1], 1) / 2
            matrix = np.column_stack([scale * np.eye(2), (1 - scale) * middle])
            intensity = cv2.warpAffine(
                intensity, matrix, self.shape[::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
            )
        if faults.blur_px:
            intensity = cv2.GaussianBlur(intensity, (0, 0), faults.blur_px)
        return np.maximum(intensity, 0)

    @cached_property
    def _response(self) -> Floats:
        y, x = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in self.shape)
        response = 1 - self.vignetting * (x**2 + y[:, None] ** 2) / CORNER_PX**2
        if self.faults.mosaic:
            response *= BAYER[np.ix_(*(np.arange(side) % 2 for side in self.shape))]
        return ELECTRONS_PER_MS * self.faults.light * response

    def read_out(self, intensity: Floats, exposure_ms: float, rng: Generator) -> Array:
        """(H, W) uint16 with shot noise, read noise, hot pixels and clipping."""
        electrons = intensity * self._response * np.float32(exposure_ms)
        electrons[tuple(self.hot_pixels)] += 0.4 * FULL_WELL
        noise = rng.standard_normal(self.shape, np.float32) * np.sqrt(electrons + READ_NOISE**2)
        full_scale = 2**self.bit_depth - 1
        counts = (electrons + noise) * (full_scale / FULL_WELL) + np.float32(self.black_level + 0.5)
        return np.clip(counts, 0, full_scale).astype(np.uint16)

    def frames(
        self, scene: Scene, focus: Focus, rng: Generator, exposure_ms: float = EXPOSURE_MS
    ) -> Array:
        """(L, H, W) uint16: one frame an LED."""
        lights = (self.light(scene, [led], focus, rng) for led in range(self.rig.leds.count))
        return np.stack([self.read_out(light, exposure_ms, rng) for light in lights])

    def colour_frames(
        self,
        specimen: Specimen,
        mounting: Mounting,
        focus: Focus,
        rng: Generator,
        pages: Sequence[ColourPage] | None = None,
        corner: tuple[int, int] = (0, 0),
    ) -> Array:
        """(P, H, W) uint16: by default, those that a scan takes."""
        frames = []
        for page in pages or self.described.colour_pages:
            scene = self.scene(
                specimen, mounting, *corner, channel := channel_of(page.wavelength_um)
            )
            light = self.light(scene, page.leds, focus, rng, channel)
            frames.append(self.read_out(light, EXPOSURE_MS / len(page.leds), rng))
        return np.stack(frames)
