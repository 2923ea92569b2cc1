"""Lists of scans: searched, filtered, and a page at a time."""

from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.actions import Role
from scope_daemon.clinical.result import Outcome, Result
from scope_daemon.clinical.states import State
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import IS_LATEST
from scope_daemon.laboratory.scan_view import ScanView, is_urgent, preliminary_of, view
from scope_daemon.storage.paging import Paging, newest_first
from scope_daemon.storage.tables import Scan, SignedReport, Specimen
from scope_daemon.text import fold


class ScanPage(BaseModel):
    items: list[ScanView]
    next_cursor: str | None


class ScanQuery(Paging):
    specimen_id: str | None = None
    number: str | None = None
    """A whole specimen or order number."""
    state: list[State] = Field(default_factory=list)
    search: Annotated[str | None, Field(max_length=64)] = None
    """Part of a specimen, patient or order number, or of a name."""
    urgent: bool = False
    """Only results that are or may be severe, and have no signed count yet."""
    severe: bool = False
    """Only severe results, signed or not."""
    unsigned: bool = False
    """Only results that wait for a signature."""


_UNSIGNED = (~Scan.reports.any(), Scan.replaced_by.is_(None))


def unsigned_results(session: Session, lab: Laboratory) -> list[tuple[Scan, Result]]:
    begun = select(Scan).where(
        *_UNSIGNED, Scan.state.not_in((State.waiting_for_slide, State.cancelled))
    )
    scans = session.scalars(begun).all()
    return [(scan, result) for scan in scans if (result := preliminary_of(session, lab, scan))]


def urgent_scans(session: Session, lab: Laboratory) -> list[int]:
    uncounted = select(SignedReport.scan).filter_by(
        outcome=Outcome.detected, parasitemia_percent=None
    )
    uncounted = uncounted.where(SignedReport.content["may_be_severe"].as_boolean())
    signed = [(s, None) for s in session.scalars(select(Scan).where(Scan.number.in_(uncounted)))]
    results = [*signed, *unsigned_results(session, lab)]
    return [scan.number for scan, result in results if is_urgent(scan, result)]


def _severe_scans(session: Session, lab: Laboratory, query: Select[Scan]) -> Select[Scan]:
    signed = Scan.reports.any(SignedReport.severe & (SignedReport.status != "voided") & IS_LATEST)
    unsigned = [scan.number for scan, result in unsigned_results(session, lab) if result.severe]
    return query.where(or_(signed, Scan.number.in_(unsigned)))


def list_scans(lab: Laboratory, wanted: ScanQuery, role: Role) -> ScanPage:
    query = select(Scan)
    if wanted.specimen_id is not None:
        query = query.where(_of_specimen(wanted.specimen_id))
    if wanted.number is not None:
        query = query.where(_of_specimen(wanted.number) | (Scan.order_key == fold(wanted.number)))
    if wanted.state:
        query = query.where(Scan.state.in_(wanted.state))
    if wanted.unsigned:
        query = query.where(Scan.state == State.complete, *_UNSIGNED)
    if wanted.search:
        name = func.fold(Specimen.patient["patient_name"].as_string())
        columns = (Specimen.key, Specimen.patient_key, Scan.order_key, name)
        found = (func.instr(column, fold(wanted.search)) > 0 for column in columns)
        query = query.join(Specimen).where(or_(*found))
    with lab.store.read() as session:
        if wanted.urgent:
            query = query.where(Scan.number.in_(urgent_scans(session, lab)))
        if wanted.severe:
            query = _severe_scans(session, lab, query)
        rows, more = newest_first(session, query, Scan.number, wanted)
        return ScanPage(items=[view(session, lab, scan, role) for scan in rows], next_cursor=more)


def _of_specimen(number: str) -> ColumnElement[bool]:
    return Scan.specimen_row.in_(select(Specimen.id).filter_by(key=fold(number)))
