"""Write a set field by field, so that a run that is stopped can go on."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.random import Generator

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.cells import Label
from scope_daemon.files import write_bytes
from scope_daemon.performance import Colouring
from scope_daemon.recording.tiff import amplitude_and_phase
from scope_daemon.training.processes import in_processes
from scope_daemon.training.sets.coco import ANNOTATIONS, IGNORED, Annotation, Coco, Image
from scope_daemon.training.sets.film import Mark

NOTES_A_FIELD = 100_000


@dataclass(frozen=True)
class Entry:
    field: Complexes
    tints: dict[Colouring, Floats]
    marks: list[Mark]
    about: dict[str, Any]
    """Further keys of its Image."""


def _write(entry: Entry, number: int, folder: Path) -> Coco:
    tints = {colouring: f"{number:05}-{colouring}.tif" for colouring in entry.tints}
    height, width = entry.field.shape
    image = Image(
        id=number,
        file_name=f"{number:05}.tif",
        width=width,
        height=height,
        tints=tints,
        **entry.about,
    )
    files = {name: entry.tints[colouring] for colouring, name in tints.items()}
    for name, planes in (files | {image.file_name: amplitude_and_phase(entry.field)}).items():
        tifffile.imwrite(folder / name, planes.astype(np.float16), photometric="minisblack")
    annotations = []
    for n, mark in enumerate(entry.marks):
        x, y, w, h = mark.box
        if 0 <= x < width and 0 <= y < height and w * h > 0:
            note = Annotation(
                id=number * NOTES_A_FIELD + n + 1,
                image_id=number,
                category_id=1 + max(mark.label, Label.healthy),
                bbox=(round(x - w / 2, 1), round(y - h / 2, 1), round(w, 1), round(h, 1)),
                iscrowd=int(mark.label == IGNORED),
                cell=mark.cell,
                stage=mark.stage,
            )
            annotations.append(note)
    return Coco(images=[image], annotations=annotations)


def save(coco: Coco, path: Path) -> None:
    write_bytes(path, coco.model_dump_json(exclude_none=True).encode())


def write_set(
    makers: Sequence[Callable[[Generator], Entry]],
    folder: Path,
    seed: int,
    advance: Callable[[], None] = lambda: None,
    deadline: float = math.inf,
) -> None:
    """A field that an earlier run wrote is kept. None is begun after the monotonic `deadline`."""
    folder.mkdir(parents=True, exist_ok=True)

    def written(number: int) -> bytes | None:
        notes = folder / f"{number:05}.json"
        if not notes.exists() and time.monotonic() < deadline:
            entry = makers[number](np.random.default_rng([seed, number]))
            save(_write(entry, number, folder), notes)
        return notes.read_bytes() if notes.exists() else None

    whole = Coco(images=[], annotations=[])
    for notes in filter(None, in_processes([partial(written, n) for n in range(len(makers))])):
        own = Coco.model_validate_json(notes)
        whole.images += own.images
        whole.annotations += own.annotations
        advance()
    save(whole, folder / ANNOTATIONS)
