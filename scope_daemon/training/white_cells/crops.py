"""Labelled crops of white cells: reading them, and splitting them by patient."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from scope_daemon.arrays import Array
from scope_daemon.cells import WhiteKind
from scope_daemon.detection.cell_finder import CellFinder
from scope_daemon.detection.cell_views import PIXEL_UM, Place, glass_of, halved, view
from scope_daemon.detection.cutouts import central_region, is_on_black
from scope_daemon.errors import ScopeError
from scope_daemon.recording.pictures import SUFFIXES, read_reduced

GLASS = 235
TILE = 144
"""The pixels a side that training keeps of a crop."""
NO_CELL = "none"
NORMAL_KINDS = ("neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil")
MEANINGS: dict[str, tuple[WhiteKind | None, ...]] = {
    **{kind.value: (kind,) for kind in WhiteKind},
    "variant_lymphocyte": (WhiteKind.lymphocyte,),
    # The promyelocytes of leukemia count as blasts, and ordinary ones do not.
    "promyelocyte": (WhiteKind.blast, WhiteKind.immature_granulocyte),
    "normal": tuple(kind for kind in WhiteKind if kind != WhiteKind.blast),
    NO_CELL: (None,),
}
"""The answers that are right for each label. None is no white cell."""
LABELS = {label: label for label in MEANINGS} | {
    "all": "blast",
    "blasts": "blast",
    "hem": "normal",
    "healthy": "normal",
    "erythroblast": "nucleated_red_cell",
    "smudge": "other",
    "platelet": NO_CELL,
}


@dataclass(frozen=True)
class Crop:
    rgb: Array
    """(H, W, 3) uint8, with the cell in the middle and any glass at GLASS."""
    pixel_um: float
    label: str
    subject: str | None = None
    name: str = ""
    microscope: bool = False
    """Whether it shows the cell as our microscope does."""
    drawn: bool = False
    """Whether the simulator drew it."""

    @cached_property
    def on_black(self) -> bool:
        return is_on_black(self.rgb)

    @cached_property
    def outline(self) -> Array:
        """(H, W) uint8, 1 in the cell. It is rough, and serves only to vary the training pictures.

        Red cells take out blue light nearly as they do green, and white cells do not.
        """
        if self.on_black:
            return (self.rgb.max(axis=2) > 8).astype(np.uint8)
        _, green, blue = cv2.split(np.log(GLASS / (cv2.blur(self.rgb, (3, 3)) + np.float32(1))))
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
        stained: Array = ((green - 1.3 * blue > 0.1) | (green > 1.1)).astype(np.uint8)
        stained = cv2.morphologyEx(stained, cv2.MORPH_OPEN, disc)
        region = central_region(cv2.morphologyEx(stained, cv2.MORPH_CLOSE, disc))
        y, x = (self.pixel_um * (np.arange(side) - side / 2) for side in green.shape)
        away_um = np.hypot(x, y[:, None])
        return (((away_um < 10) & (region is not None and region)) | (away_um < 3.5)).astype("u1")

    @cached_property
    def diameter_um(self) -> float:
        return 2 * self.pixel_um * float(np.sqrt(max(self.outline.sum(), 1) / np.pi))

    @cached_property
    def tile(self) -> Array:
        """(4, TILE, TILE) uint8: the middle of the colours and the outline, pixel for pixel."""
        place = Place(self.rgb.shape[1] % 2 / 2, len(self.rgb) % 2 / 2, 1)
        border = cv2.BORDER_CONSTANT if self.on_black else cv2.BORDER_REFLECT
        planes = [view(self.rgb, place, TILE, 1, border=border), view(self.outline, place, TILE, 1)]
        return np.dstack(planes).transpose(2, 0, 1).copy()

    @cached_property
    def red_cell(self) -> "Crop | None":
        """A picture with no white cell: the red cell that stands out most, far from the middle."""
        y, x = np.indices(self.rgb.shape[:2]) - np.array(self.rgb.shape[:2])[:, None, None] / 2
        away = np.hypot(x, y) * self.pixel_um > 14
        away &= np.maximum(abs(x), abs(y)) < min(away.shape) / 2 - 2 / self.pixel_um
        if self.on_black or not away.any():
            return None
        best = cv2.GaussianBlur(self.rgb[..., 1], (0, 0), 2 / self.pixel_um)[away].argmin()
        red = centred(self.rgb, Place(x[away][best], y[away][best], self.pixel_um), NO_CELL)
        red = replace(self, rgb=red.rgb, label=NO_CELL)
        return red if red.diameter_um < 7.5 else None


def centred(rgb: Array, place: Place, label: str) -> Crop:
    while place.pixel_um <= PIXEL_UM / 2 and max(rgb.shape[:2]) > TILE:
        rgb, place = halved(rgb), Place(place.x / 2, place.y / 2, 2 * place.pixel_um)
    if place.x or place.y:
        rgb = view(rgb, place, max(rgb.shape[:2]), place.pixel_um, border=cv2.BORDER_REFLECT)
    if not is_on_black(rgb):
        rgb = cv2.transform(rgb, np.diag(GLASS / glass_of(rgb[None])[0]))
    return Crop(rgb, place.pixel_um, label)


def _label_in_name(name: PurePosixPath) -> tuple[str, str | None]:
    if found := re.fullmatch(r"Im\d+_([01])", name.stem, re.IGNORECASE):
        return "blast" if found[1] == "1" else "normal", None
    if found := re.fullmatch(r"UID_(H?\d+)_.*_(all|hem)", name.stem, re.IGNORECASE):
        return LABELS[found[2].lower()], found[1].upper()
    for depth, folder in enumerate(name.parent.parts[::-1][:2]):
        if folder.lower() in LABELS:
            return LABELS[folder.lower()], name.parent.name if depth else None
    raise ScopeError(f"{name} has no label. Put it in a folder named blast, normal or its kind.")


def _labels_in_table(path: Path) -> dict[str, tuple[str, str | None]]:
    """Rows with an empty label are left out."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("label") and row.get("file")]
    if unknown := {row["label"] for row in rows} - set(LABELS):
        raise ScopeError(f"{path} has the label '{min(unknown)}'. Use {', '.join(LABELS)}.")
    return {
        row["file"]: (LABELS[row["label"]], row.get("patient") or row.get("subject") or None)
        for row in rows
    }


def _files(folder: Traversable, name: PurePosixPath) -> Iterator[tuple[PurePosixPath, Traversable]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _files(entry, name / entry.name)
        elif (name / entry.name).suffix.lower() in SUFFIXES and not entry.name.startswith("."):
            yield name / entry.name, entry


def load_crops(sources: Sequence[Path], pixel_um: float | None) -> list[Crop]:
    """With `pixel_um` each cell is taken to be in the middle. Without, the finder is asked."""
    finder, crops = None if pixel_um else CellFinder(), []
    for source in sources:
        table = source.with_suffix(".csv")
        listed = _labels_in_table(table) if table.is_file() else {}
        top = zipfile.Path(source) if zipfile.is_zipfile(source) else source
        for name, entry in _files(top, PurePosixPath()):
            if labelled := listed.get(str(name)) if listed else _label_in_name(name):
                rgb, step = read_reduced(io.BytesIO(entry.read_bytes()), str(name))
                place = finder.find([rgb])[0] if finder else Place(0, 0, step * (pixel_um or 0))
                crop = centred(rgb, place, labelled[0])
                crops.append(replace(crop, subject=labelled[1], name=str(name)))
    blasts = sum(crop.label == "blast" for crop in crops)
    if min(blasts, len(crops) - blasts) < 2:
        raise ScopeError("The crops need at least two blasts and two other cells among them.")
    return crops


def held_out(crops: Sequence[Crop]) -> Array:
    """The quarter of the cells on glass that `--hold-out` keeps for measuring, whole subjects."""
    return (folds(crops, 4, 0) == 0) & [not crop.on_black for crop in crops]


def folds(crops: Sequence[Crop], count: int, seed: int) -> Array:
    """Each crop's fold. A subject's crops share one, and a crop with no subject stands alone.

    Subjects with blasts and without, on glass and on black, are each dealt out evenly.
    """
    owners = [crop.subject or f"crop {number}" for number, crop in enumerate(crops)]
    ill = {owner for owner, crop in zip(owners, crops, strict=True) if crop.label == "blast"}
    strata: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for owner, crop in dict(zip(owners, crops, strict=True)).items():
        strata[crop.on_black, owner in ill, None if crop.subject else crop.label].append(owner)
    rng = np.random.default_rng(seed)
    dealt = {
        members[index]: turn % count
        for members in strata.values()
        for turn, index in enumerate(rng.permutation(len(members)))
    }
    return np.array([dealt[owner] for owner in owners])
