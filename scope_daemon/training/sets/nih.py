"""The NIH single-cell crops, as sprites and as donors of parasites."""

import csv
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from scope_daemon.arrays import Array, Floats
from scope_daemon.cells import Label, Stage
from scope_daemon.simulator.drawing import CELL_DENSITY
from scope_daemon.simulator.photograph import rescaled
from scope_daemon.simulator.specimen import GREEN, PIXEL_UM
from scope_daemon.simulator.sprites import EOSIN, Sprite
from scope_daemon.training.sets.coco import Split

SOURCE_PIXEL_UM = 0.125
OPEN_PATIENTS = ("C52", "C63")
"""Validation patients whose whole photographs lend their specks, and so are not tested."""
RING_UM2 = 3.5
"""A parasite that stains no more than this is taken for a ring. The set names no stages."""


@dataclass(frozen=True)
class NihCell:
    name: str
    rgb: Array
    """(H, W, 3) uint8, 0 outside the cell."""
    label: Label
    patient: str
    split: Split

    def sprite(
        self,
        rng: Generator,
        level: float = CELL_DENSITY,
        contrast: float = 1,
        scale: float = 1,
        spur: int = 15,
        dye: Floats = EOSIN,
    ) -> Sprite:
        """The cell, turned at random, with a rim of density `level` in the colour of `dye`.

        A crop shows no glass, so both are ours to set. Both classes are treated alike.
        """
        shape = self.rgb.shape[:2]
        side = int(1.1 * np.hypot(*shape) * max(scale, 1)) | 1
        turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), scale)
        turn[:, 0] *= rng.choice([-1, 1])
        turn[:, 2] = side / 2 - turn[:, :2] @ shape[::-1] / 2
        mask = (self.rgb[..., GREEN] > 0).astype(np.float32)
        detail = contrast * (_darkness(self.rgb) - self._rim) * mask[..., None]
        # The set's segmentation left spurs. An opening takes them off, but not marginal parasites.
        body = cv2.morphologyEx(mask, cv2.MORPH_OPEN, cv2.getStructuringElement(2, (spur, spur)))
        body = cv2.GaussianBlur(body, (0, 0), rng.uniform(0.8, 2))[..., None]
        marginal = np.maximum(1 - 0.08 / np.maximum(detail[..., GREEN, None], 0.08), 0)
        density = np.maximum(level * dye + detail, -0.02) * body + detail * marginal * (1 - body)
        planes = cv2.warpAffine(
            np.dstack([density, body]).astype("f4"), turn, (side, side), flags=cv2.INTER_CUBIC
        )
        planes = np.pad(rescaled(planes, SOURCE_PIXEL_UM / PIXEL_UM), ((6, 6), (6, 6), (0, 0)))
        left, top, width, height = cv2.boundingRect((planes[..., 3] > 0.5).astype(np.uint8))
        centred = planes[top - 6 : top + height + 6, left - 6 : left + width + 6, :3]
        stage = self.stage if self.label == Label.infected else None
        return Sprite(centred, (width * PIXEL_UM, height * PIXEL_UM), stage=stage)

    @cached_property
    def _rim(self) -> Floats:
        """The darkness of the pixels that are a little darker in green than most."""
        pixels = _darkness(self.rgb[self.rgb[..., GREEN] > 0])
        order = np.argsort(pixels[:, GREEN], kind="stable")
        return pixels[order[len(order) // 2 : len(order) * 7 // 10]].mean(axis=0)

    def _detail(self) -> tuple[Floats, float, Sequence[int]]:
        """The density that a median filter leaves out, and its darkest spot's value and place."""
        inner = cv2.erode((self.rgb[..., GREEN] > 0).astype(np.uint8), np.ones((3, 3))) > 0
        filled = np.where(inner[..., None], self.rgb, np.exp(-self._rim)).astype(np.uint8)
        detail = (_darkness(filled) - _darkness(cv2.medianBlur(filled, 25))) * inner[..., None]
        _, darkest, _, spot = cv2.minMaxLoc(cv2.GaussianBlur(detail[..., GREEN], (0, 0), 1.5))
        return detail, darkest, spot

    @cached_property
    def _spot(self) -> tuple[float, float]:
        detail, darkest, _ = self._detail()
        return darkest, np.count_nonzero(detail[..., GREEN] > 0.3 * darkest) * SOURCE_PIXEL_UM**2

    @property
    def spot_density(self) -> float:
        return self._spot[0]

    @property
    def stage(self) -> Stage | None:
        return Stage.ring if self._spot[1] < RING_UM2 else None

    def darkest_detail(self) -> Sprite:
        """What lies round the cell's darkest spot, without the cell."""
        detail, _, (x, y) = self._detail()
        patch = np.pad(detail, ((22, 22), (22, 22), (0, 0)))[y : y + 45, x : x + 45]
        fade = np.clip((22 - np.hypot(*np.ogrid[-22:23, -22:23])) / 7, 0, 1).astype(np.float32)
        patch = rescaled(patch * fade[..., None], SOURCE_PIXEL_UM / PIXEL_UM)
        return Sprite(patch, (2, 2), stage=self.stage if self.label == Label.infected else None)


def _darkness(rgb: Array) -> Floats:
    return -np.log(np.maximum(rgb, 8).astype(np.float32))


def patient_split(patient: str, validation: bool) -> Split:
    if validation:
        return "threshold" if patient in OPEN_PATIENTS else "test"
    return "threshold" if zlib.crc32(patient.encode()) % 6 == 0 else "train"


def load_crops(data: Path) -> list[NihCell]:
    """The crops whose labels are not disputed."""
    crops = []
    with (
        zipfile.ZipFile(data / "nih-cells.zip") as archive,
        (data / "nih-cells.csv").open(encoding="utf-8") as index,
    ):
        for row in csv.DictReader(index):
            if row["disputed"] == "0":
                bgr = np.asarray(cv2.imdecode(np.frombuffer(archive.read(row["file"]), "u1"), 1))
                # The outermost pixels are mixed with the black surround.
                mask = cv2.erode(np.pad(bgr.max(axis=2) > 30, 3).astype("u1"), np.ones((3, 3)))
                rgb = np.pad(np.maximum(bgr[..., ::-1], 1), ((3, 3), (3, 3), (0, 0)))
                label = Label.infected if row["label"] == "Parasitized" else Label.healthy
                split = patient_split(row["patient"], row["split"] == "validation")
                name = Path(row["file"]).stem
                crops.append(NihCell(name, rgb * mask[..., None], label, row["patient"], split))
    return crops
