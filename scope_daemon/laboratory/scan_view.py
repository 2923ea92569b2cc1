"""One scan as people and systems see it."""

from datetime import datetime
from functools import lru_cache

from pydantic import BaseModel
from sqlalchemy.orm import Session

from scope_daemon.clinical.actions import Action, ReadingStage, Role, allowed
from scope_daemon.clinical.controls import Judgement
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.result import Outcome, Result, Status
from scope_daemon.clinical.states import ENDED, State
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.controls import judged
from scope_daemon.laboratory.derivation import derive
from scope_daemon.laboratory.records import find, order_of, standing
from scope_daemon.storage.tables import Scan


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


def preliminary_of(session: Session, lab: Laboratory, scan: Scan) -> Result | None:
    """A scan that is being extended keeps the result of its first fields meanwhile."""
    if scan.analysis and standing(scan).status == "preliminary":
        return derive(session, lab, scan, scan.analysis)
    return None


def is_urgent(scan: Scan, preliminary: Result | None) -> bool:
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
    preliminary = preliminary_of(session, lab, scan)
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
            "urgent": is_urgent(scan, preliminary),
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
