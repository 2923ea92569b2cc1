"""The public photographs of whole fields, as films."""

import csv
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from scope_daemon.arrays import Array, Floats
from scope_daemon.cells import Cells, Label, Stage, boxes, is_red
from scope_daemon.detection.detector import Detector
from scope_daemon.simulator.photograph import Photograph
from scope_daemon.simulator.specimen import PIXEL_UM, Mounting
from scope_daemon.training.processes import in_processes
from scope_daemon.training.sets.coco import IGNORED, Split
from scope_daemon.training.sets.film import Film, Mark
from scope_daemon.training.sets.nih import patient_split

SOURCE_PIXEL_UM = 0.125
CHULA_PIXEL_UM = 0.17
TXL_SLACK = 0.88
"""txl-pbc draws its red cells' boxes this much too wide."""
MP_IDB: dict[str, Split] = {"1704282807": "test", "1408161544": "test", "1409191647": "threshold"}
"""The other five slides train. The two for the test have every stage between them."""


@dataclass(frozen=True)
class Photo:
    name: str
    film: Film
    source: str
    split: Split
    patient: str
    """Where a set names none, each of its splits stands for one."""
    complete: bool = False
    typical: bool = True
    """False if it was picked because it misled a detector."""


Loaders = Iterator[Callable[[], Photo]]
"""Each does the slow part of reading one photograph, so that they can run side by side."""


def decoded(content: bytes) -> Array:
    """(H, W, 3) uint8 in red, green and blue."""
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))


def zipped(data: Path, name: str) -> Iterator[tuple[dict[str, str], Array]]:
    with (
        zipfile.ZipFile(data / f"{name}.zip") as archive,
        (data / f"{name}.csv").open(encoding="utf-8") as index,
    ):
        for row in csv.DictReader(index):
            yield row, decoded(archive.read(row["file"]))


def film_of(rgb: Array, pixel_um: float) -> Film:
    photo = Photograph.from_rgb(rgb.astype(np.float32), pixel_um)
    rows, columns = (side // 2 * 2 for side in photo.picture.shape[:2])
    return Film(photo.picture[:rows, :columns].astype(np.float16), photo.cell_density)


def _annotated(
    folder: Path, picture: Callable[[dict[str, Any], Film, Floats, list[str]], Photo]
) -> Loaders:
    """`picture` gets each photograph, its boxes, and their categories, or "disputed"."""
    coco = json.loads((folder / "annotations.json").read_text(encoding="utf-8"))
    names = {category["id"]: category["name"] for category in coco["categories"]}

    def load(image: dict[str, Any]) -> Photo:
        notes = [note for note in coco["annotations"] if note["image_id"] == image["id"]]
        drawn = np.array([note["bbox"] for note in notes]).reshape(-1, 4)
        drawn[:, :2] += drawn[:, 2:] / 2
        kinds = ["disputed" if n.get("disputed") else names[n["category_id"]] for n in notes]
        film = film_of(decoded((folder / image["file_name"]).read_bytes()), image["pixel_um"])
        return picture(image, film, drawn * image["pixel_um"] / PIXEL_UM, kinds)

    return (partial(load, image | {"number": n}) for n, image in enumerate(coco["images"]))


def _is_cut(film: Film, box: Floats) -> bool:
    size = np.array(film.picture.shape[1::-1])
    return bool((np.abs(box[:2] - size / 2) + box[2:] / 2 > size / 2 - 2).any())


_detector = cache(Detector)


def _found(film: Film) -> Cells:
    wave = Mounting(0.5).thin_object(film.green, film.cell_density)
    return _detector().detect(wave, PIXEL_UM)


def _plain_cells(film: Film, cells: Cells, most_score: float) -> list[Floats]:
    """Model-labelled boxes of whole red cells. One that looks odd gets none, and so no graft."""
    found = boxes(cells[is_red(cells) & (cells["score"] <= most_score)]) / PIXEL_UM
    return [box for box in found if not _is_cut(film, box)]


def _central_white_cell(film: Film, cells: Cells) -> Floats | None:
    """The detector's box in the picture's middle, or failing that, one round the nucleus there."""
    middle = np.array(film.picture.shape[1::-1]) / 2
    white = boxes(cells[cells["label"] == Label.white_cell]) / PIXEL_UM
    if len(central := white[np.hypot(*(white[:, :2] - middle).T) < 22]):
        return central[central[:, 2].argmax()] if len(central) == 1 else None
    dense = cv2.blur(film.green, (5, 5)) > 2.2 * film.cell_density
    _, _, stats, centres = cv2.connectedComponentsWithStats(dense.astype(np.uint8))
    nuclei = stats[1:][(np.hypot(*(centres[1:] - middle).T) < 22) & (stats[1:, 4] > 350)]
    return (
        np.append(nuclei[0, :2] + nuclei[0, 2:4] / 2, nuclei[0, 2:4] + 14) if len(nuclei) else None
    )


def _mark_negative(film: Film, white_cell: bool) -> None:
    cells = _found(film)
    red = _plain_cells(film, cells, 0.3)
    if white_cell and (white := _central_white_cell(film, cells)) is not None:
        film.marks.append(Mark(tuple(white), Label.white_cell))
        red = [box for box in red if (np.abs(box[:2] - white[:2]) > 0.45 * white[2:]).any()]
    film.marks += [Mark(tuple(box), Label.healthy) for box in red]


def _round_a_white_cell(
    row: dict[str, str], rgb: Array, source: str, split: Split, patient: str
) -> Photo:
    film = film_of(rgb, SOURCE_PIXEL_UM)
    if split == "train":
        _mark_negative(film, row["label"] not in ("", "platelet"))
    return Photo(
        row["file"], film, source, split, f"{source} {patient}", typical=row["mined"] == "0"
    )


def _drawn_split(name: str, train: int, threshold: int) -> Split:
    """So many in ten train, and so many set the threshold."""
    lot = zlib.crc32(name.encode()) % 10
    return "train" if lot < train else "threshold" if lot < train + threshold else "test"


def deepapl(data: Path) -> Loaders:
    for row, rgb in zipped(data, "deepapl"):
        split = _drawn_split(row["patient"], 5, 2)
        yield partial(_round_a_white_cell, row, rgb, "deepapl", split, row["patient"])


def pbc(data: Path) -> Loaders:
    for row, rgb in zipped(data, "pbc"):
        split = _drawn_split(row["file"], 7, 1)
        yield partial(_round_a_white_cell, row, rgb, "pbc", split, split)


def chula_split(path: Path) -> Split:
    """The set names no patients. Neighbouring numbers are often one slide, and stay together."""
    splits: list[Split] = ["train", "test", "train", "threshold", "train"]
    return splits[int(path.stem) // 25 % 5]


def _chula_rbc(path: Path) -> Photo:
    film = film_of(decoded(path.read_bytes()), CHULA_PIXEL_UM)
    if (split := chula_split(path)) == "train":
        _mark_negative(film, white_cell=False)
    return Photo(path.name, film, "chula-rbc", split, f"chula-rbc {split}")


def _txl_pbc(image: dict[str, Any], film: Film, drawn: Floats, kinds: list[str]) -> Photo:
    """Cells that a photograph's edge cuts are ignored."""
    for number, (box, kind) in enumerate(zip(drawn, kinds, strict=True)):
        label = IGNORED if _is_cut(film, box) else Label[kind]
        box[2:] *= TXL_SLACK if label == Label.healthy else 1
        film.marks.append(Mark(tuple(box), label, f"{image['file_name']}/{number}"))
    split: Split = "train" if image["number"] % 5 else "threshold"
    split, source = split if image["split"] == "train" else "test", f"txl-pbc/{image['source']}"
    return Photo(image["file_name"], film, source, split, f"{source} {split}", True)


def _nih_fields(image: dict[str, Any], film: Film, drawn: Floats, kinds: list[str]) -> Photo:
    """Cells whose labels are disputed are ignored."""
    name, patient = image["file_name"], image["patient"]
    film.marks = [
        Mark(tuple(box), Label.__members__.get(kind, IGNORED), f"{name}/{n}")
        for n, (box, kind) in enumerate(zip(drawn, kinds, strict=True))
    ]
    return Photo(name, film, "nih-fields", patient_split(patient, True), patient)


def _mp_idb(image: dict[str, Any], film: Film, drawn: Floats, kinds: list[str]) -> Photo:
    """The set boxes parasites. Each gives its label to the nearest cell that holds its centre.

    A parasite in no cell that the detector finds keeps its own box, widened to a small cell's. The
    set misses one parasite in ten, so in training the cells that look odd are ignored.
    """
    name, split = image["file_name"], MP_IDB.get(image["patient"], "train")
    found, marks = _found(film), {}
    cells = np.array(_plain_cells(film, found, 1))
    if split == "train":
        plain = {tuple(box) for box in _plain_cells(film, found, 0.02)}
        for box in map(tuple, cells):
            marks[box] = Mark(box, Label.healthy if box in plain else IGNORED)
    for n, (parasite, kind) in enumerate(zip(drawn, kinds, strict=True)):
        away = np.hypot(*((cells[:, :2] - parasite[:2]) / cells[:, 2:]).T)
        own = np.maximum(parasite, (0, 0, 38, 38))
        box = tuple(cells[away.argmin()] if away.min() < 0.55 else own)
        cut = away.min() >= 0.55 and _is_cut(film, own * (1, 1, 1.5, 1.5))
        marks[box] = Mark(box, IGNORED if cut else Label.infected, f"{name}/{n}", Stage(kind))
    film.marks = list(marks.values())
    return Photo(name, film, "mp-idb", split, image["patient"])


def load_pictures(data: Path) -> list[Photo]:
    loaders: list[Callable[[], Photo]] = [
        *deepapl(data),
        *pbc(data),
        *(partial(_chula_rbc, path) for path in sorted((data / "chula-rbc").glob("*.jpg"))),
        *_annotated(data / "txl-pbc", _txl_pbc),
        *_annotated(data / "nih-fields", _nih_fields),
        *_annotated(data / "mp-idb", _mp_idb),
    ]
    # txl-pbc's copies of pbc are never held out.
    return [p for p in in_processes(loaders) if p.split == "train" or p.source != "txl-pbc/pbc"]
