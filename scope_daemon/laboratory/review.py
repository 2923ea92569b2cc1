"""A reviewer's decisions on a scan's cells."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field
from sqlalchemy.orm import Session

from scope_daemon.clinical import merging, signing
from scope_daemon.clinical.actions import Action, Role, allowed, refusal
from scope_daemon.clinical.report import Conclusion, Report, Version
from scope_daemon.clinical.result import Result
from scope_daemon.clinical.review import Decision, Stratum, changed
from scope_daemon.laboratory import gallery
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import (
    begun,
    find,
    find_for,
    order_of,
    require_not_first,
    standing,
)
from scope_daemon.laboratory.results import unsigned_report
from scope_daemon.storage.tables import Scan
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input


class GalleryCell(BaseModel, from_attributes=True, use_attribute_docstrings=True):
    id: int
    stratum: Stratum = Field(
        validation_alias=AliasChoices("stratum", "lot"), serialization_alias="lot"
    )
    flagged: bool
    """Whether the model takes it for infected."""
    kind: str | None
    """The parasite's stage, as the model proposes it."""
    field: int
    x_um: float
    y_um: float
    score: float | None
    decision: Decision | None
    decided_by: str | None


class Correction(BaseModel, use_attribute_docstrings=True):
    """An open correction, and how it differs from what was signed."""

    reason: str
    by: str
    at: datetime
    cells: dict[int, tuple[Decision | None, Decision | None]]
    details: dict[str, tuple[Any, Any]]
    """Each as it was signed, and as it is now."""


class ReviewView(BaseModel, use_attribute_docstrings=True):
    version: int
    result: Result
    """As the review now stands. It may differ from the signed one."""
    cells: list[GalleryCell]
    editable: bool
    signable: dict[Conclusion, str | None]
    """For each outcome, why it cannot be signed now, or null if it can."""
    suggested: Conclusion | None
    notice: str | None
    """What a signature now would leave out."""
    correction: Correction | None


class CellDecision(Input):
    id: Annotated[int, Field(ge=0, lt=2**63)]
    decision: Decision | None
    """Null takes a decision back."""


class CellDecisions(Input):
    version: Version
    decisions: Annotated[list[CellDecision], Field(max_length=1000)]


def signed_decisions(scan: Scan) -> dict[int, Decision]:
    """Those on red cells. A report also keeps the kinds that white cells were moved to."""
    kept = scan.reports[-1].decisions.items()
    return {int(cell): Decision(word) for cell, word in kept if word in list(Decision)}


def _correction(session: Session, scan: Scan) -> Correction | None:
    if scan.correction is None:
        return None
    then, now = signed_decisions(scan), gallery.decisions_in(session, begun(scan)[1])
    cells = {cell: (then.get(cell), decision) for cell, decision in changed(then, now).items()}
    signed = Report.model_validate(scan.reports[-1].content).order
    details = merging.differences(signed, order_of(scan))
    return Correction(**scan.correction, cells=cells, details=details)


def view(session: Session, lab: Laboratory, scan: Scan, role: Role) -> ReviewView:
    result, now = unsigned_report(session, lab, scan), standing(scan)
    to_sign = unsigned_report(session, lab, scan, for_signing=True)
    never = refusal(Action.sign, now)
    return ReviewView(
        version=scan.review_version,
        result=result,
        cells=[GalleryCell.model_validate(c) for c in gallery.cells_in(session, begun(scan)[1])],
        editable=Action.decide in allowed(now, role),
        signable={outcome: never or why for outcome, why in signing.refusals(to_sign).items()},
        suggested=None if never else signing.suggested(to_sign),
        notice=signing.why_no_figure(to_sign),
        correction=_correction(session, scan),
    )


def get_review(lab: Laboratory, scan_id: str, role: Role) -> ReviewView:
    with lab.store.read() as session:
        return view(session, lab, find(session, scan_id), role)


def decide(
    lab: Laboratory, scan_id: str, change: CellDecisions, actor: str, role: Role
) -> ReviewView:
    decisions = {item.id: item.decision for item in change.decisions}
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.decide, change.version)
        require_not_first(scan, actor)
        gallery.set_decisions(session, scan, decisions, actor)
        audit(session, actor, "review", scan.id, decisions=decisions)
        return view(session, lab, scan, role)
