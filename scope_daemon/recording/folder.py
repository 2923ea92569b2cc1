"""A folder with rig.toml and one TIFF a field."""

import os
import re
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tifffile
from pydantic import BaseModel, PositiveFloat, ValidationError

from scope_daemon.arrays import Array
from scope_daemon.errors import ScopeError
from scope_daemon.files import make_folder, replacing, write_bytes
from scope_daemon.recording.tiff import read_stack, write_stack
from scope_daemon.rig import Rig, load_rig

RIG = "rig.toml"
SENSOR = "sensor.tif"
"""float32 pages from `calibrate`: each pixel's dark offset, its gain, and each colour's gain."""
FRAMES_NAME = re.compile(r"(field|colour)_(\d{1,9})\.tiff?", re.IGNORECASE | re.ASCII)
MAX_FIELDS = 2000
Verdict = Literal["monolayer", "bare", "thick", "no_focus"]


class Visit(BaseModel, frozen=True):
    """A place that the planner looked at."""

    x_mm: float
    y_mm: float
    z_mm: float
    verdict: Verdict


class FieldNotes(BaseModel, frozen=True):
    """What acquisition knew of a field, kept as JSON in its TIFF's description."""

    exposures_ms: tuple[PositiveFloat, ...] | None = None
    colour_exposures_ms: tuple[PositiveFloat, ...] | None = None
    estimated_cells: int = 0
    crc32: int | None = None
    colour_crc32: int | None = None
    visits: tuple[Visit, ...] = ()
    """The places skipped since the last field, and then this one.

    Empty for a stage moved by hand.
    """

    def applied_to(self, rig: Rig) -> Rig:
        """The rig with this field's exposures."""
        if self.exposures_ms and len(self.exposures_ms) == rig.leds.count:
            return rig.but(camera=rig.camera.but(exposures_ms=self.exposures_ms))
        return rig


def _crc(frames: Array | None) -> int | None:
    return None if frames is None else zlib.crc32(frames.data)


def parse_notes(description: str) -> FieldNotes:
    """Other programs describe their TIFFs in other ways, which say nothing to us."""
    try:
        return FieldNotes.model_validate_json(description)
    except ValidationError:
        return FieldNotes()


def read_field(path: Path, rig: Rig) -> tuple[Array, Rig]:
    """A field's frames, and the rig with that field's exposures."""
    frames, description = read_stack(path, rig.leds.count)
    return frames, parse_notes(description).applied_to(rig)


@dataclass(frozen=True)
class Recording:
    folder: Path
    rig: Rig

    @classmethod
    def open(cls, folder: Path | str) -> "Recording":
        if not (folder := Path(folder)).is_dir():
            raise ScopeError(
                f"{folder} is not a folder. A recording holds {RIG} and field_000.tif."
            )
        return cls(folder, load_rig(folder / RIG))

    @staticmethod
    def check_free(folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ScopeError(f"{folder} exists already and is not empty. Choose another folder.")

    @classmethod
    def create(cls, folder: Path, rig: Rig, sensor: Path | None = None) -> "Recording":
        cls.check_free(folder)
        make_folder(folder)
        if sensor:
            with replacing(folder / SENSOR) as draft:
                same_disk = sensor.stat().st_dev == folder.stat().st_dev
                (os.link if same_disk else shutil.copyfile)(sensor, draft)
        write_bytes(folder / RIG, rig.to_toml().encode())
        return cls(folder, rig)

    def field_path(self, number: int) -> Path:
        return self.folder / f"field_{number:03}.tif"

    def colour_path(self, number: int) -> Path:
        """It has the rig's `colour_pages`."""
        return self.folder / f"colour_{number:03}.tif"

    def colour(self, number: int) -> Array | None:
        path, count = self._numbered("colour").get(number), len(self.rig.colour_pages)
        return read_stack(path, count)[0] if count and path else None

    def colour_beside(self, field: Path) -> Array | None:
        name = FRAMES_NAME.fullmatch(field.name)
        return self.colour(int(name[2])) if name else None

    def fields(self) -> dict[int, Path]:
        """Each field's file by its number, in order."""
        return self._numbered("field")

    def _numbered(self, kind: str) -> dict[int, Path]:
        found: dict[int, Path] = {}
        for path in self.folder.iterdir():
            name = FRAMES_NAME.fullmatch(path.name)
            if not name or name[1].lower() != kind:
                continue
            if (other := found.setdefault(int(name[2]), path)) != path:
                raise ScopeError(f"{other} and {path.name} have the same number. Remove one.")
        if len(found) > MAX_FIELDS:
            raise ScopeError(f"{self.folder} has more than {MAX_FIELDS} fields. Split it.")
        return dict(sorted(found.items()))

    @staticmethod
    def notes(path: Path) -> FieldNotes:
        with tifffile.TiffFile(path) as tiff:
            return parse_notes(tiff.pages.first.description)

    def sensor_maps(self) -> Array | None:
        path = self.folder / SENSOR
        if not path.exists():
            return None
        try:
            return read_stack(path, 2 + len(self.rig.colour_pages))[0]
        except ScopeError:  # It was calibrated without colour.
            return read_stack(path, 2)[0]

    def write(
        self, number: int, frames: Array, notes: FieldNotes, colour: Array | None = None
    ) -> None:
        """The field's own file comes last, so a field that exists is whole."""
        if colour is not None:
            write_stack(self.colour_path(number), colour)
        notes = notes.model_copy(update={"crc32": _crc(frames), "colour_crc32": _crc(colour)})
        write_stack(self.field_path(number), frames, notes.model_dump_json())

    def is_whole(self, number: int) -> bool:
        """A disk that lied about a sync can leave a field short, or with blocks of zeros."""
        try:
            frames, description = read_stack(self.field_path(number), self.rig.leds.count)
            colour = self.colour(number)
        except ScopeError:
            return False
        notes = parse_notes(description)
        return notes.crc32 == _crc(frames) and notes.colour_crc32 in (None, _crc(colour))

    def drop_from(self, number: int) -> None:
        for later in [n for n in self.fields() if n >= number][::-1]:
            self.field_path(later).unlink()
            self.colour_path(later).unlink(missing_ok=True)
