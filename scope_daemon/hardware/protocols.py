"""The devices as acquisition sees them. Each is opened for one job, and used by one thread."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from scope_daemon.arrays import Array
from scope_daemon.errors import ScopeError
from scope_daemon.rig import GREEN_UM, Rig

MAX_EXPOSURE_MS = 1000
"""Well inside the time after which the LED board puts its light out."""


class DeviceError(ScopeError):
    """A device failed. Opening it afresh may cure that."""


class Cancelled(Exception):  # noqa: N818
    pass


class Cancel(threading.Event):
    """Every wait for a device goes through this, so that a job stops at once when it is set."""

    def pause(self, seconds: float = 0) -> None:
        if self.wait(seconds):
            raise Cancelled


class Colour(Enum):
    """Always the full level: anything less is pulsed, and flickers in short exposures."""

    red = (255, 0, 0)
    green = (0, 255, 0)
    blue = (0, 0, 255)

    @classmethod
    def nearest(cls, wavelength_um: float) -> "Colour":
        low, high = GREEN_UM
        return cls.blue if wavelength_um < low else cls.red if wavelength_um > high else cls.green


class Position(NamedTuple):
    x_mm: float
    y_mm: float
    z_mm: float


class Camera(Protocol):
    @property
    def bit_depth(self) -> int: ...

    def set_exposure(self, exposure_ms: float) -> float:
        """Returns the exposure that the camera really took on."""

    def grab(self) -> Array:
        """(H, W) uint16 of `bit_depth` bits, exposed wholly after this call began."""


class Light(Protocol):
    def show(self, leds: Sequence[int], colour: Colour = Colour.green) -> None:
        """Light only these LEDs, and return once they are lit. Raises if the last died early."""

    def off(self) -> None: ...


class MotorStage(Protocol):
    def move_to(self, target: Position) -> None:
        """Return once the stage has arrived. A target beyond its travel is refused."""


@dataclass(frozen=True)
class Microscope:
    """How to open each device. Closing the light puts it out."""

    rig: Rig
    camera: Callable[[Cancel], AbstractContextManager[Camera]]
    light: Callable[[Cancel], AbstractContextManager[Light]]
    stage: Callable[[Cancel], AbstractContextManager[MotorStage]] | None
    """None if the slide is moved by hand."""
    frame_pixels: int
