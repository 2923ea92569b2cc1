"""The instrument's description, as rig.toml holds it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import tomli_w
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from scope_daemon.arrays import Floats
from scope_daemon.errors import ScopeError, explain

FORMAT = 1
MAX_LEDS = 1024
RED_UM, BLUE_UM = 0.625, 0.47
"""A NeoPixel's other two dies."""
GREEN_UM = (0.5, 0.575)
"""Shorter light counts as blue, and longer as red."""
FULL_SENSOR = (3006, 4104)
"""The rows and columns of the IDS UI-3200SE."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Optics(Section):
    na: Annotated[float, Field(ge=0.01, lt=1)]
    magnification: Annotated[float, Field(ge=0.1, le=200)]
    wavelength_um: Annotated[float, Field(ge=0.2, le=2)]
    aberrations_rad: dict[str, float] = {}


class Sensor(Section):
    pixel_um: Annotated[float, Field(ge=0.1, le=100)]
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    black_level: Annotated[float, Field(ge=0)] | None = None
    exposures_ms: tuple[PositiveFloat, ...] | None = None


class Leds(Section):
    distance_mm: Annotated[float, Field(ge=1, le=2000)]
    ring_radius_mm: PositiveFloat | None = None
    ring_count: Annotated[int, Field(ge=2, lt=MAX_LEDS)] | None = None
    positions_mm: tuple[tuple[float, float], ...] | None = Field(
        None, min_length=2, max_length=MAX_LEDS
    )
    rotation_deg: float = 0
    offset_mm: tuple[float, float] = (0, 0)
    brightness: tuple[PositiveFloat, ...] | None = None

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        given = (self.ring_radius_mm, self.ring_count, self.positions_mm)
        if [value is not None for value in given] not in (
            [True, True, False],
            [False, False, True],
        ):
            raise ValueError("give either ring_radius_mm and ring_count, or positions_mm")
        return self

    @property
    def count(self) -> int:
        return len(self.xy_mm)

    @property
    def xy_mm(self) -> Floats:
        """(L, 2): each page's LED, rotated and offset, from the image's centre."""
        if self.ring_radius_mm and self.ring_count:
            layout = np.zeros(1 + self.ring_count, complex)
            turns = np.arange(self.ring_count) / self.ring_count
            layout[1:] = self.ring_radius_mm * np.exp(2j * np.pi * turns)
        else:
            layout = np.array(self.positions_mm) @ [1, 1j]
        placed = layout * np.exp(1j * np.radians(self.rotation_deg)) + complex(*self.offset_mm)
        return placed.view(float).reshape(-1, 2)

    @property
    def axial(self) -> int:
        """The page whose LED is nearest the axis."""
        return int(np.linalg.norm(self.xy_mm, axis=1).argmin())

    def moved(self, turn_deg: float, x_mm: float, y_mm: float, up_mm: float) -> Self:
        return self.but(
            rotation_deg=float(self.rotation_deg + turn_deg),
            offset_mm=(float(self.offset_mm[0] + x_mm), float(self.offset_mm[1] + y_mm)),
            distance_mm=float(self.distance_mm + up_mm),
        )


class ColourPage(Section):
    """One page of a field's colour file."""

    wavelength_um: Annotated[float, Field(ge=0.2, le=2)]
    leds: tuple[Annotated[int, Field(ge=0)], ...] = Field(min_length=1)
    """Lit together, and numbered as the field's pages."""


Range = tuple[float, float]


class Travel(Section):
    """A motor stage. Lengths are the controller's own coordinates: GRBL's are after homing."""

    driver: str | None = None
    """None for GRBL."""
    port: str | None = None
    x_mm: Range
    y_mm: Range
    """With x_mm, where the film may lie. It is spread along x."""
    z_mm: Range
    """The travel within which the objective cannot touch the slide."""
    focus_mm: float
    """Where the search for focus starts."""
    backlash_mm: Annotated[float, Field(ge=0, le=0.2)] = 0.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if any(low >= high for low, high in (self.x_mm, self.y_mm, self.z_mm)):
            raise ValueError("each range must be [low, high]")
        if not self.z_mm[0] <= self.focus_mm <= self.z_mm[1]:
            raise ValueError("focus_mm must lie within z_mm")
        return self


class Wiring(Section):
    camera: str | None = None
    light: str | None = None
    """With `camera`, a driver's name or `module:factory`. None for the paper's device."""
    micro_manager_config: str | None = None
    micro_manager_folder: str | None = None
    options: dict[str, Any] | None = None
    """Whatever a plug-in wants to be told."""
    camera_serial: str | None = None
    light_port: str | None = None
    centre_rgbw: bool = False
    ring_rgbw: bool = False


class Rig(Section):
    format: int = FORMAT
    simulated: bool = False
    optics: Optics
    camera: Sensor
    leds: Leds
    colour: tuple[ColourPage, ...] | None = Field(None, max_length=8)
    """Empty for a light that has one colour only."""
    devices: Wiring | None = None
    stage: Travel | None = None
    """None for a stage that is moved by hand."""

    @model_validator(mode="after")
    def _one_value_an_led(self) -> Self:
        lists = {"exposures_ms": self.camera.exposures_ms, "brightness": self.leds.brightness}
        for name, values in lists.items():
            if values and len(values) != self.leds.count:
                raise ValueError(f"{name} has {len(values)} values for {self.leds.count} LEDs")
        if (
            last := max((max(page.leds) for page in self.colour or ()), default=0)
        ) >= self.leds.count:
            raise ValueError(f"colour names LED {last}, but the last is {self.leds.count - 1}")
        colours_um = [page.wavelength_um for page in self.colour or ()]
        if colours_um and not min(colours_um) < self.optics.wavelength_um < max(colours_um):
            raise ValueError("colour needs one wavelength above that of [optics], and one below")
        return self

    @property
    def colour_pages(self) -> tuple[ColourPage, ...]:
        """What a colour file holds. A green rig's default is the axial LED's red and blue."""
        if self.colour is not None:
            return self.colour
        if not GREEN_UM[0] <= self.optics.wavelength_um <= GREEN_UM[1]:
            return ()
        leds = (self.leds.axial,)
        return tuple(ColourPage(wavelength_um=um, leds=leds) for um in (RED_UM, BLUE_UM))

    @property
    def red_and_blue(self) -> tuple[int, int]:
        """Which of the colour pages those two are."""
        colours_um = [page.wavelength_um for page in self.colour_pages]
        return int(np.argmax(colours_um)), int(np.argmin(colours_um))

    @property
    def pixel_um(self) -> float:
        """The camera's pixel at the slide."""
        return self.camera.pixel_um / self.optics.magnification

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))


PAPER_RIG = Rig(
    optics=Optics(na=0.45, magnification=10, wavelength_um=0.525),
    camera=Sensor(pixel_um=3.45, bit_depth=12),
    leds=Leds(distance_mm=30, ring_radius_mm=14.73, ring_count=12),
)


def load_rig(path: Path | str) -> Rig:
    try:
        content = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ScopeError(f"Cannot read the rig's description {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ScopeError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ScopeError(f"{path} is not valid TOML: {error}.") from None
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise ScopeError(f"{path} has format {version}, newer than {FORMAT}. Upgrade scope-daemon.")
    try:
        return Rig.model_validate(content)
    except ValidationError as error:
        raise ScopeError(f"In {path}: {explain(error)}.") from None
