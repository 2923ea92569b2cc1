"""Reviewed parts of signed scans, as a COCO set that `scope-daemon train` takes."""

import hmac
import io
import json
import secrets
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import tifffile
from sqlalchemy import select

from scope_daemon.analysis.reports import colouring_of
from scope_daemon.arrays import Floats
from scope_daemon.cells import Cells, Label, boxes, inside
from scope_daemon.clinical.result import Outcome
from scope_daemon.clinical.review import Decision
from scope_daemon.errors import ConflictError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.fields import CELL_UM, TILE, Source, cells_of, field_row, source_in
from scope_daemon.laboratory.records import IS_LATEST
from scope_daemon.laboratory.review import signed_decisions
from scope_daemon.reconstruction import FieldImage
from scope_daemon.recording.tiff import amplitude_and_phase
from scope_daemon.storage.tables import (
    Acquisition,
    Analysis,
    Document,
    Scan,
    ShownCell,
    SignedReport,
)
from scope_daemon.storage.trail import audit

MAX_SCANS = 50
UNREVIEWED = 255
LABELS = {
    Decision.confirmed: Label.infected,
    Decision.gametocyte: Label.infected,
    Decision.rejected: Label.healthy,
    Decision.unsure: UNREVIEWED,
}
Reconstructor = Callable[[Source, int, int], FieldImage]
"""Gives the tile of a field whose top left corner is at these camera pixels."""
ABOUT = (
    "Boxes are model-labelled. A cell that nobody decided is a crowd, unless its slide was signed "
    "as negative."
)


def _as_reviewed(
    cells: Cells, decided: list[ShownCell], signed: dict[int, Decision], negative: bool
) -> Cells:
    """A cell that nobody looked at may be a parasite that the model missed."""
    cells = cells.copy()
    cells["label"][cells["label"] == Label.infected if negative else slice(None)] = UNREVIEWED
    added = []
    for shown in decided:
        label = LABELS[signed[shown.id]]
        if shown.cell >= 0:
            cells["label"][shown.cell] = label
        elif label != Label.healthy:
            added.append((shown.field, shown.x_um, shown.y_um, CELL_UM, CELL_UM, label, 1))
    return np.concatenate([cells, np.array(added, cells.dtype)])


def _reviewed_fields(
    lab: Laboratory, scan_ids: list[str]
) -> Iterator[tuple[Scan, Source, Cells, list[ShownCell]]]:
    """The decisions are those that were signed, whatever an open correction has changed."""
    query = select(Scan).join(Acquisition).where(~Acquisition.frames_dropped)
    query = query.where(Scan.reports.any(IS_LATEST & (SignedReport.status != "voided")))
    query = query.where(Scan.id.in_(scan_ids)) if scan_ids else query
    with lab.store.read() as session:
        for scan in session.scalars(query.order_by(Scan.number.desc()).limit(MAX_SCANS)).all():
            signed = signed_decisions(scan)
            analysis = session.get_one(Analysis, scan.reports[-1].analysis)
            decided = session.scalars(select(ShownCell).where(ShownCell.id.in_(signed))).all()
            negative = scan.reports[-1].outcome == Outcome.not_detected
            for number in sorted({cell.field for cell in decided}):
                here = [cell for cell in decided if cell.field == number]
                found = cells_of(field_row(session, analysis, number))
                cells = _as_reviewed(found, here, signed, negative)
                yield scan, source_in(session, lab, scan, number), cells, here


def _pseudonym_key(lab: Laboratory) -> bytes:
    """Made once and never exported, so that a patient keeps a name that leads back to nobody."""
    with lab.store.write() as session:
        if not (kept := session.get(Document, "pseudonyms")):
            session.add(kept := Document(name="pseudonyms", content={"key": secrets.token_hex()}))
        return bytes.fromhex(kept.content["key"])


def _add_planes(archive: zipfile.ZipFile, name: str, planes: Floats) -> str:
    tifffile.imwrite(buffer := io.BytesIO(), planes.astype(np.float16), photometric="minisblack")
    archive.writestr(name, buffer.getvalue())
    return name


def _add_tile(
    archive: zipfile.ZipFile, number: int, tile: FieldImage, source: Source
) -> dict[str, Any]:
    rows, columns = tile.field.shape
    name = _add_planes(archive, f"{number:05}.tif", amplitude_and_phase(tile.field))
    tints = {}
    if tile.tint is not None and source.fitted:
        kind = colouring_of(source.fitted.rig)
        tints[kind] = _add_planes(archive, f"{number:05}-{kind}.tif", tile.tint)
    size = {"width": columns, "height": rows, "pixel_um": tile.pixel_um}
    return {"id": number, "file_name": name, **size, "tints": tints}


def write_training_set(
    lab: Laboratory, scan_ids: list[str], actor: str, reconstruct: Reconstructor, out: IO[bytes]
) -> None:
    images: list[dict[str, Any]] = []
    notes: list[dict[str, Any]] = []
    key = _pseudonym_key(lab)
    with zipfile.ZipFile(out, "w") as archive:
        for scan, source, cells, decided in _reviewed_fields(lab, scan_ids):
            whose, report = scan.specimen.patient_key or scan.specimen.key, source.report
            patient = hmac.digest(key, whose.encode(), "sha256").hex()[:12]
            origin = "simulated" if scan.acquisition and scan.acquisition.simulated else "lab"
            tile_um = TILE * report.width_um / report.columns
            for column, row in sorted(
                {(int(c.x_um / tile_um), int(c.y_um / tile_um)) for c in decided}
            ):
                tile, number = reconstruct(source, column * TILE, row * TILE), len(images)
                images.append(
                    _add_tile(archive, number, tile, source)
                    | {"patient": patient, "source": origin}
                )
                here = cells[inside(cells, column * tile_um, row * tile_um, tile_um, tile_um)]
                pixels = (boxes(here) - np.array([column, row, 0, 0]) * tile_um) / report.pixel_um
                pixels[:, :2] -= pixels[:, 2:] / 2
                for box, label in zip(
                    pixels.round(1).tolist(), here["label"].tolist(), strict=True
                ):
                    notes.append(
                        {
                            "id": len(notes),
                            "image_id": number,
                            "bbox": box,
                            "area": box[2] * box[3],
                            "category_id": 1 + label % UNREVIEWED,
                            "iscrowd": int(label == UNREVIEWED),
                        }
                    )
        if not images:
            raise ConflictError("No signed scan with its frames has reviewed cells to export.")
        about = {"description": ABOUT}
        categories = [{"id": label + 1, "name": label.name} for label in Label]
        coco = {"info": about, "images": images, "annotations": notes, "categories": categories}
        archive.writestr("annotations.json", json.dumps(coco), zipfile.ZIP_DEFLATED)
    with lab.store.write() as session:
        audit(session, actor, "export training set")
