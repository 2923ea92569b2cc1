"""Scans as people and systems see them: one, or a page of many."""

from datetime import datetime
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.actions import Action, ReadingStage, Role, allowed
from scope_daemon.clinical.controls import Judgement
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.result import Outcome, Result, Status
from scope_daemon.clinical.states import ENDED, State
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.controls import judged
from scope_daemon.laboratory.derivation import derive
from scope_daemon.laboratory.records import IS_LATEST, find, order_of, standing
from scope_daemon.storage.paging import Paging, newest_first
from scope_daemon.storage.tables import Scan, SignedReport, Specimen
from scope_daemon.text import fold


class Progress(BaseModel):
    fields_done: int = 0
    fields_recorded: int = 0
    fields_total: int
    seconds_left: float | None = None
    red_cells: int = 0
    """In the fields that are done."""
    target_cells: int | None = None


class ScanView(BaseModel, use_attribute_docstrings=True):
    id: str
    specimen_id: str
    state: State
    progress: Progress
    reason: str | None
    """Why it was interrupted, or failed."""
    prompt: str | None
    """What the technician must do next, on a stage that is moved by hand."""
    order: Order
    ordered_by: str
    operator: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    simulated: bool
    outcome: Outcome | None
    parasitemia_percent: float | None
    status: Status | None
    severe: bool
    urgent: bool
    """It is or may be severe, and has no signed count yet."""
    replaced_by: str | None
    frames_dropped: bool
    review_version: int
    report_version: int
    """0 until it is signed."""
    correcting: bool
    reading: ReadingStage | None
    """How far two readers have got, if a first one has finished."""
    judgement: Judgement | None
    """Of a control that has a result."""
    actions: list[Action]
    """What the caller may do to it now."""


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


def _progress(lab: Laboratory, scan: Scan) -> Progress:
    made, analysis, pace = scan.acquisition, scan.analysis, lab.activity
    seconds_left: float | None = 0 if scan.state in ENDED else None
    if not (made and analysis):
        return Progress(fields_total=scan.details.get("fields", 0), seconds_left=seconds_left)
    recording, analysing = pace.seconds_to_record or 0, pace.seconds_to_analyse or 0
    if scan.state in (State.scanning, State.analysing) and (recording or analysing):
        to_record = (made.fields_total - made.fields_recorded) * recording + analysing
        seconds_left = round(max(to_record, (made.fields_total - analysis.fields_done) * analysing))
    return Progress(
        fields_done=analysis.fields_done,
        fields_recorded=made.fields_recorded,
        fields_total=made.fields_total,
        seconds_left=seconds_left,
        red_cells=analysis.red_cells,
        target_cells=made.target_cells,
    )


def _preliminary(session: Session, lab: Laboratory, scan: Scan) -> Result | None:
    """A scan that is being extended keeps the result of its first fields meanwhile."""
    if scan.analysis and standing(scan).status == "preliminary":
        return derive(session, lab, scan, scan.analysis)
    return None


def _is_urgent(scan: Scan, preliminary: Result | None) -> bool:
    """What a first reader found stays urgent while the gallery is cleared for the second, and a
    positive that is signed with no figure stays so until a correction or a rescan counts it."""
    if scan.replaced_by:
        return False
    if preliminary:
        first_says = bool(scan.double_reading and scan.double_reading["first"]["severe"])
        return preliminary.severe or preliminary.may_be_severe or first_says
    last = scan.reports[-1] if scan.reports else None
    if last and last.status != "voided" and last.outcome == Outcome.detected:
        return last.parasitemia_percent is None and last.content.get("may_be_severe", False)
    return False


def view(session: Session, lab: Laboratory, scan: Scan, role: Role) -> ScanView:
    prompt = lab.activity.prompt if scan.state == State.scanning else None
    now, order, made = standing(scan, prompt is not None), order_of(scan), scan.acquisition
    preliminary = _preliminary(session, lab, scan)
    result = scan.reports[-1] if scan.reports else preliminary
    return ScanView.model_validate(
        {
            "id": scan.id,
            "specimen_id": order.specimen_id,
            "state": scan.state,
            "progress": _progress(lab, scan),
            "reason": scan.reason,
            "prompt": prompt,
            "order": order,
            "ordered_by": scan.ordered_by,
            "operator": made and made.operator,
            "created_at": scan.created_at,
            "started_at": made and made.started_at,
            "finished_at": scan.finished_at,
            "simulated": made.simulated if made else lab.simulated,
            "outcome": result and result.outcome,
            "parasitemia_percent": result and result.parasitemia_percent,
            "status": now.status,
            "severe": bool(result and result.severe and now.status != "voided"),
            "urgent": _is_urgent(scan, preliminary),
            "replaced_by": scan.replaced_by,
            "frames_dropped": not now.has_frames,
            "review_version": scan.review_version,
            "report_version": len(scan.reports),
            "correcting": now.correcting,
            "reading": now.reading,
            "judgement": judged(session, lab, scan),
            "actions": allowed(now, role),
        }
    )


@lru_cache(maxsize=64)
def _read(lab: Laboratory, scan_id: str, role: Role, store_version: object) -> ScanView:
    with lab.store.read() as session:
        return view(session, lab, find(session, scan_id), role)


def get_scan(lab: Laboratory, scan_id: str, role: Role) -> ScanView:
    """However many ask, the store is read only if something has changed."""
    return _read(lab, scan_id, role, lab.store.version)


_UNSIGNED = (~Scan.reports.any(), Scan.replaced_by.is_(None))


def unsigned_results(session: Session, lab: Laboratory) -> list[tuple[Scan, Result]]:
    begun = select(Scan).where(
        *_UNSIGNED, Scan.state.not_in((State.waiting_for_slide, State.cancelled))
    )
    scans = session.scalars(begun).all()
    return [(scan, result) for scan in scans if (result := _preliminary(session, lab, scan))]


def urgent_scans(session: Session, lab: Laboratory) -> list[int]:
    uncounted = select(SignedReport.scan).filter_by(
        outcome=Outcome.detected, parasitemia_percent=None
    )
    uncounted = uncounted.where(SignedReport.content["may_be_severe"].as_boolean())
    signed = [(s, None) for s in session.scalars(select(Scan).where(Scan.number.in_(uncounted)))]
    results = [*signed, *unsigned_results(session, lab)]
    return [scan.number for scan, result in results if _is_urgent(scan, result)]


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
