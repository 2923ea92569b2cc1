"""An analysis's fields, as they are stored and read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from scope_daemon.analysis.reports import FieldAnalysis, FieldReport, Fitted, random_draws
from scope_daemon.cells import CELL, Cells, Label, boxes
from scope_daemon.clinical.review import Decision, Stratum
from scope_daemon.errors import NotFoundError
from scope_daemon.laboratory import gallery
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import find
from scope_daemon.storage.store import insert_rows
from scope_daemon.storage.tables import AnalysedField, Analysis, Scan, ShownCell

TILE = 216
"""Camera pixels: as many as one of the solver's tiles gives."""
CELL_UM = 7.5
"""The size given to a marked cell that the model did not outline."""
Box = tuple[float, float, float, float]


class FieldView(BaseModel, use_attribute_docstrings=True):
    report: FieldReport
    tile_um: float
    candidates_um: list[Box]
    """Boxes, as centre x, centre y, width and height."""
    marks_um: list[Box]
    """The parasites that a reviewer found outside the gallery."""


@dataclass(frozen=True)
class Source:
    """What it takes to reconstruct a part of a field again."""

    folder: Path
    report: FieldReport
    fitted: Fitted | None


def keep(session: Session, analysis: Analysis, found: FieldAnalysis) -> None:
    number, cells = found.report.number, found.cells
    session.add(
        AnalysedField(
            analysis=analysis.id,
            number=number,
            report=found.report.model_dump(mode="json"),
            cells=cells.tobytes(),
            overview=found.overview,
        )
    )
    draws = random_draws(number, len(cells))
    shown = [
        {
            "analysis": analysis.id,
            "field": number,
            "cell": picture.cell,
            "stratum": gallery.WHITE_CELL if picture.gallery == "white_cell" else gallery.SPARE,
            "flagged": bool(cells["label"][picture.cell] == Label.infected),
            "draw": draws[picture.cell],
            "x_um": float(cells["x_um"][picture.cell]),
            "y_um": float(cells["y_um"][picture.cell]),
            **{name: getattr(picture, name) for name in ("score", "kind", "reason", "jpeg")},
        }
        for picture in found.pictures
    ]
    insert_rows(session, ShownCell, shown)
    analysis.fields_done = number + 1
    analysis.red_cells += found.report.red_cells
    analysis.fitted = found.fitted.model_dump(mode="json") if found.fitted else None


def forget_from(session: Session, analysis: Analysis, first: int) -> None:
    for table, number in ((AnalysedField, AnalysedField.number), (ShownCell, ShownCell.field)):
        session.execute(delete(table).filter_by(analysis=analysis.id).where(number >= first))
    analysis.fields_done = min(analysis.fields_done, first)
    analysis.red_cells = sum(report.red_cells for report in reports_of(session, analysis))
    if not analysis.fields_done:
        analysis.fitted = None


def reports_of(session: Session, analysis: Analysis) -> list[FieldReport]:
    query = select(AnalysedField.report).filter_by(analysis=analysis.id)
    return list(
        map(FieldReport.model_validate, session.scalars(query.order_by(AnalysedField.number)))
    )


def field_row(session: Session, analysis: Analysis | None, number: int) -> AnalysedField:
    row = session.get(AnalysedField, (analysis.id, number)) if analysis else None
    if row is None:
        raise NotFoundError(f"The scan has no analysed field {number}.")
    return row


def cells_of(row: AnalysedField) -> Cells:
    return np.frombuffer(row.cells, CELL)


def source_in(session: Session, lab: Laboratory, scan: Scan, number: int) -> Source:
    report = FieldReport.model_validate(field_row(session, scan.analysis, number).report)
    if scan.acquisition and scan.acquisition.frames_dropped:
        raise NotFoundError("This scan's frames were dropped, and only what was viewed is kept.")
    fitted = scan.analysis and scan.analysis.fitted
    folder = lab.store.recording_folder(scan.id)
    return Source(folder, report, Fitted.model_validate(fitted) if fitted else None)


def get_source(lab: Laboratory, scan_id: str, number: int) -> Source:
    with lab.store.read() as session:
        return source_in(session, lab, find(session, scan_id), number)


def tile_folder(lab: Laboratory, scan_id: str) -> Path:
    with lab.store.read() as session:
        return lab.store.scan_folder(find(session, scan_id).id) / "tiles"


def list_fields(lab: Laboratory, scan_id: str) -> list[FieldReport]:
    with lab.store.read() as session:
        analysis = find(session, scan_id).analysis
        return reports_of(session, analysis) if analysis else []


def get_field(lab: Laboratory, scan_id: str, number: int) -> FieldView:
    with lab.store.read() as session:
        row = field_row(session, find(session, scan_id).analysis, number)
        report, cells = FieldReport.model_validate(row.report), cells_of(row)
        marks = session.scalars(
            select(ShownCell)
            .filter_by(analysis=row.analysis, field=number)
            .where(ShownCell.stratum.in_((Stratum.other, Stratum.marked)))
            .where(ShownCell.decision != Decision.rejected)
        )
        return FieldView(
            report=report,
            tile_um=TILE * report.width_um / report.columns,
            candidates_um=boxes(cells[cells["label"] == Label.infected])
            .astype(float)
            .round(1)
            .tolist(),
            marks_um=[(mark.x_um, mark.y_um, CELL_UM, CELL_UM) for mark in marks],
        )


def get_overview(lab: Laboratory, scan_id: str, number: int) -> bytes:
    with lab.store.read() as session:
        return field_row(session, find(session, scan_id).analysis, number).overview


def get_cell_picture(lab: Laboratory, scan_id: str, cell_id: int) -> bytes:
    query = select(ShownCell.jpeg).filter_by(id=cell_id).join(Analysis).join(Scan)
    with lab.store.read() as session:
        jpeg = session.scalar(query.where(Scan.id == scan_id))
    if jpeg is None:
        raise NotFoundError("The scan has no such cell.")
    return jpeg
