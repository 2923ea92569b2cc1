"""Other people's drivers, held to what acquisition counts on.

A driver only has to move, light or expose. The travel, the backlash, cancelling, putting the light
out and turning its exceptions into a retry are done here.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scope_daemon.arrays import Array
from scope_daemon.errors import ScopeError
from scope_daemon.hardware.protocols import Cancel, Cancelled, Colour, DeviceError, Position
from scope_daemon.hardware.travel import check_travel, focus_path
from scope_daemon.rig import Rig

Factory = Callable[[Rig, Cancel], AbstractContextManager[Any]]


def load_factory(name: str, folder: Path) -> Factory:
    """`module:factory`, from an installed module or one in `folder`."""
    if (place := str(folder.absolute())) not in sys.path:
        sys.path.append(place)
        importlib.invalidate_caches()
    try:
        factory: Factory = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the plug-in's own code.
        raise ScopeError(
            f"The plug-in {name} cannot be loaded: {error!r}. Install its module, or put it "
            "beside rig.toml."
        ) from error
    return factory


class GuardedDevice:
    def __init__(self, name: str, rig: Rig, cancel: Cancel) -> None:
        self._name, self._rig, self._cancel = name, rig, cancel
        self._device: Any = None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self._cancel.pause()
        try:
            yield
        except (ScopeError, Cancelled, MemoryError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".rstrip(". ")
            raise DeviceError(f"The {self._name} failed with {cause}.") from error

    def _last_word(self) -> None:
        pass

    @classmethod
    @contextmanager
    def open(cls, name: str, factory: Factory, rig: Rig, cancel: Cancel) -> Iterator[Any]:
        guard, opened = cls(name, rig, cancel), ExitStack()
        with guard._asking():
            guard._device = opened.enter_context(factory(rig, cancel))
        try:
            yield guard
        finally:
            # Each step is tried even if the device is gone, and none hides why the job ended.
            for step in (guard._last_word, opened.close):
                with suppress(Exception):
                    step()


class GuardedCamera(GuardedDevice):
    @property
    def bit_depth(self) -> int:
        with self._asking():
            depth = int(self._device.bit_depth)
        if not 8 <= depth <= 16:
            raise ScopeError(f"The {self._name} gives {depth} bits. Set it to between 8 and 16.")
        return depth

    def set_exposure(self, exposure_ms: float) -> float:
        with self._asking():
            taken_ms = self._device.set_exposure(float(exposure_ms))
            if taken_ms is None or not taken_ms > 0:
                raise ScopeError(f"The {self._name} must return the exposure that it took on.")
            return float(taken_ms)

    def grab(self) -> Array:
        with self._asking():
            frame = np.asarray(self._device.grab())
        if frame.ndim == 3 and frame.shape[2] in (3, 4):
            # One colour is lit at a time, and the brightest channel is its own.
            frame = frame[..., frame[::8, ::8, :3].mean(axis=(0, 1)).argmax()]
        if frame.ndim != 2 or frame.dtype.kind not in "ui" or not frame.size:
            raise ScopeError(
                f"The {self._name} gave {frame.dtype} of the shape {frame.shape}. A frame is rows "
                "and columns of whole counts."
            )
        if frame.min() < 0 or frame.max() >= 2**self.bit_depth:
            raise ScopeError(
                f"The {self._name} gave counts from {frame.min()} to {frame.max()}, which do not "
                f"fit its bit depth of {self.bit_depth}."
            )
        # A copy, since drivers fill the same buffer again.
        return np.array(frame, np.uint16, order="C")


class GuardedLight(GuardedDevice):
    def show(self, leds: Sequence[int], colour: Colour = Colour.green) -> None:
        with self._asking():
            self._device.show(tuple(leds), colour)

    def off(self) -> None:
        with self._asking():
            self._device.off()

    def _last_word(self) -> None:
        self._device.off()


class GuardedStage(GuardedDevice):
    _at: Position | None = None

    def move_to(self, target: Position) -> None:
        assert self._rig.stage
        check_travel(self._rig.stage, target)
        for z_mm in focus_path(self._rig.stage, self._at, target):
            with self._asking():
                self._device.move_to(target._replace(z_mm=z_mm))
        self._at = target


def guarded(
    kind: str, driver: str, factory: Factory, rig: Rig
) -> Callable[[Cancel], AbstractContextManager[Any]]:
    guard = {"camera": GuardedCamera, "light": GuardedLight, "stage": GuardedStage}[kind]
    return partial(guard.open, f"{kind} ({driver})", factory, rig)
