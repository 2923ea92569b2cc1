"""Reviewed parts of signed scans, as a COCO set that `scope-daemon train` takes."""

import hmac
import io
import json
import secrets
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import tifffile
from sqlalchemy import select

from scope_daemon.analysis.reports import FieldReport
from scope_daemon.cells import Cells, Label, boxes, inside
from scope_daemon.errors import ConflictError
from scope_daemon.recording.tiff import amplitude_and_phase
from scope_daemon.scans.reviewing import cells_of, field_row, gallery
from scope_daemon.scans.viewing import TILE, Viewing
from scope_daemon.storage.store import Store
from scope_daemon.storage.tables import Scan, ShownCell

MAX_SCANS = 50
UNREVIEWED = 255


def _as_reviewed(cells: Cells, decided: list[ShownCell]) -> Cells:
    """A candidate that nobody looked at is neither infected nor healthy."""
    cells = cells.copy()
    cells["label"][cells["label"] == Label.infected] = UNREVIEWED
    added = []
    for shown in decided:
        if shown.cell >= 0:
            cells["label"][shown.cell] = (
                Label.infected if shown.decision == "confirmed" else Label.healthy
            )
        elif shown.decision == "confirmed":
            added.append((shown.field, shown.x_um, shown.y_um, 7.5, 7.5, Label.infected, 1))
    return np.concatenate([cells, np.array(added, cells.dtype)])


def _reviewed_fields(
    store: Store, scan_ids: list[str]
) -> Iterator[tuple[Scan, FieldReport, Cells, list[ShownCell]]]:
    signed = select(Scan).where(Scan.status.in_(("final", "corrected")), ~Scan.frames_dropped)
    with store.read() as session:
        query = signed.where(Scan.id.in_(scan_ids)) if scan_ids else signed
        for scan in session.scalars(query.order_by(Scan.number.desc()).limit(MAX_SCANS)).all():
            decided = [cell for cell in gallery(session, scan) if cell.decision]
            for number in sorted({cell.field for cell in decided}):
                row = field_row(session, scan, number)
                here = [c for c in decided if c.field == number]
                yield (
                    scan,
                    FieldReport.model_validate(row.report),
                    _as_reviewed(cells_of(row), here),
                    here,
                )


def write_training_set(store: Store, viewing: Viewing, scan_ids: list[str], out: IO[bytes]) -> None:
    """Patients get names that hold within this one file, and lead back to nobody."""
    images: list[dict[str, Any]] = []
    notes: list[dict[str, Any]] = []
    key = secrets.token_bytes()
    with zipfile.ZipFile(out, "w") as archive:
        for scan, report, cells, decided in _reviewed_fields(store, scan_ids):
            patient = hmac.digest(
                key, scan.order.get("patient_id", scan.specimen_id).encode(), "sha256"
            ).hex()[:12]
            tile_um = TILE * report.width_um / report.columns
            for column, row in sorted(
                {(int(c.x_um / tile_um), int(c.y_um / tile_um)) for c in decided}
            ):
                field = viewing.region(scan.id, report.number, column * TILE, row * TILE, TILE)
                number, buffer = len(images), io.BytesIO()
                tifffile.imwrite(
                    buffer, amplitude_and_phase(field).astype(np.float16), photometric="minisblack"
                )
                archive.writestr(name := f"{number:05}.tif", buffer.getvalue())
                size = {"width": field.shape[1], "height": len(field), "pixel_um": report.pixel_um}
                source = "simulated" if scan.simulated else "lab"
                images.append(
                    {"id": number, "file_name": name, **size, "patient": patient, "source": source}
                )
                here = cells[inside(cells, column * tile_um, row * tile_um, tile_um, tile_um)]
                pixels = (boxes(here) - np.array([column, row, 0, 0]) * tile_um) / report.pixel_um
                pixels[:, :2] -= pixels[:, 2:] / 2
                for box, label in zip(
                    pixels.round(1).tolist(), here["label"].tolist(), strict=True
                ):
                    kind = {
                        "category_id": 1 + label % UNREVIEWED,
                        "iscrowd": int(label == UNREVIEWED),
                    }
                    notes.append(
                        {
                            "id": len(notes),
                            "image_id": number,
                            "bbox": box,
                            "area": box[2] * box[3],
                            **kind,
                        }
                    )
        if not images:
            raise ConflictError("No signed scan with its frames has reviewed cells to export.")
        about = {
            "description": (
                "Boxes are model-labelled. Reviewers confirmed or rejected the candidates."
            )
        }
        categories = [{"id": label + 1, "name": label.name} for label in Label]
        coco = {"info": about, "images": images, "annotations": notes, "categories": categories}
        archive.writestr("annotations.json", json.dumps(coco), zipfile.ZIP_DEFLATED)
