"""Method comparisons: reference results by specimen, held against what was signed here."""

import secrets
from datetime import datetime
from itertools import takewhile

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from scope_daemon.clinical.by_eye import Figures
from scope_daemon.clinical.comparison import (
    Answer,
    ComparedSlide,
    Criteria,
    Evaluation,
    ReferenceResult,
    compare_slide,
    evaluate,
)
from scope_daemon.clinical.report import Report
from scope_daemon.clinical.result import Outcome
from scope_daemon.errors import ConflictError, NotFoundError, ScopeError
from scope_daemon.laboratory.changes import Change
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import scans_by_number
from scope_daemon.storage.tables import Comparison, Scan, SignedReport
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input, LongName, fold

MAX_REFERENCES = 2000


class ComparisonPlan(Input):
    name: LongName
    reference_method: LongName
    """Such as "Giemsa thick and thin films, two microscopists"."""
    criteria: Criteria = Criteria()


class PlanChange(Change, ComparisonPlan):
    pass


class ComparisonSummary(BaseModel, from_attributes=True, use_attribute_docstrings=True):
    id: str
    plan: ComparisonPlan
    created_by: str
    created_at: datetime
    model_sha256: str
    simulated: bool
    cited_at: datetime | None
    """When a validation cited it. From then on it does not change."""


class ComparisonView(ComparisonSummary):
    evaluation: Evaluation


def find_comparison(session: Session, comparison_id: str) -> Comparison:
    if (row := session.get(Comparison, comparison_id)) is None:
        raise NotFoundError("There is no comparison with this id.")
    return row


def _open(session: Session, comparison_id: str) -> Comparison:
    if (row := find_comparison(session, comparison_id)).cited_at:
        raise ConflictError("A validation has cited this comparison, so it cannot change.")
    return row


def _as_first_signed(scan: Scan) -> Report | None:
    """A correction may have been made with the reference in sight."""
    standing = list(takewhile(lambda row: row.status != "voided", reversed(scan.reports)))
    return Report.model_validate(standing[-1].content) if standing else None


def _answer(report: Report) -> Answer:
    own = report.sources.get("scan") or Figures.model_validate(report)
    return Answer(
        scan_id=report.scan_id,
        detected={Outcome.detected: True, Outcome.not_detected: False}.get(own.outcome),
        percent=own.parasitemia_percent,
        rbc_per_ul=report.rbc_per_ul,
    )


def _slide(row: Comparison, reference: ReferenceResult, scans: list[Scan]) -> ComparedSlide:
    if reference.patient_id:
        scans = [s for s in scans if s.specimen.patient_key == fold(reference.patient_id)]
    signed = [report for scan in scans if (report := _as_first_signed(scan))]
    ours = [r for r in signed if (r.model.sha256, r.simulated) == (row.model_sha256, row.simulated)]
    if len({scan.specimen.patient_key for scan in scans} - {None}) > 1:
        why = "Several patients have had this number. Give the patient too."
    elif ours:
        return compare_slide(reference, [_answer(report) for report in ours])
    else:
        why = "Signed with another model" if signed else "Not signed" if scans else "Not scanned"
    return ComparedSlide(reference=reference, left_out=why)


def view(session: Session, row: Comparison) -> ComparisonView:
    summary = ComparisonSummary.model_validate(row)
    if row.evaluation:
        evaluation = Evaluation.model_validate(row.evaluation)
    else:
        references = [ReferenceResult.model_validate(each) for each in row.references.values()]
        with_content = selectinload(Scan.reports).undefer(SignedReport.content)
        scans = scans_by_number(session, (each.specimen_id for each in references), with_content)
        slides = [_slide(row, each, scans[fold(each.specimen_id)]) for each in references]
        evaluation = evaluate(slides, summary.plan.criteria)
    return ComparisonView(**dict(summary), evaluation=evaluation)


def list_comparisons(lab: Laboratory) -> list[ComparisonSummary]:
    with lab.store.read() as session:
        rows = session.scalars(select(Comparison).order_by(Comparison.created_at.desc()))
        return [ComparisonSummary.model_validate(row) for row in rows]


def get_comparison(lab: Laboratory, comparison_id: str) -> ComparisonView:
    with lab.store.read() as session:
        return view(session, find_comparison(session, comparison_id))


def begin_comparison(lab: Laboratory, plan: ComparisonPlan, actor: str) -> ComparisonView:
    row = Comparison(
        id=secrets.token_hex(8),
        plan=plan.model_dump(),
        created_by=actor,
        model_sha256=lab.model.sha256,
        simulated=lab.simulated,
        references={},
    )
    with lab.store.write() as session:
        session.add(row)
        audit(session, actor, "begin comparison", comparison=row.id, **row.plan)
    return get_comparison(lab, row.id)


def change_plan(
    lab: Laboratory, comparison_id: str, plan: PlanChange, actor: str
) -> ComparisonView:
    with lab.store.write() as session:
        row = _open(session, comparison_id)
        plan.require_unchanged(row.plan)
        before, row.plan = row.plan, plan.model_dump()
        audit(session, actor, "change comparison", comparison=row.id, **row.plan, before=before)
    return get_comparison(lab, comparison_id)


def enter_references(
    lab: Laboratory, comparison_id: str, references: list[ReferenceResult], actor: str
) -> ComparisonView:
    """All or none. One for a specimen that has one already takes its place."""
    given: dict[str, object] = {}
    for reference in references:
        content = reference.model_dump(exclude_none=True)
        if given.setdefault(fold(reference.specimen_id), content) != content:
            raise ScopeError(f"Specimen {reference.specimen_id} has two different results.")
    with lab.store.write() as session:
        row = _open(session, comparison_id)
        before, row.references = row.references, row.references | given
        if len(row.references) > MAX_REFERENCES:
            raise ScopeError(f"A comparison takes at most {MAX_REFERENCES:,} specimens.")
        replaced = {key: before[key] for key in given.keys() & before.keys()}
        audit(session, actor, "enter references", comparison=row.id, given=given, before=replaced)
    return get_comparison(lab, comparison_id)


def remove_reference(
    lab: Laboratory, comparison_id: str, specimen_id: str, actor: str
) -> ComparisonView:
    with lab.store.write() as session:
        references = dict((row := _open(session, comparison_id)).references)
        if (removed := references.pop(fold(specimen_id), None)) is None:
            raise NotFoundError("The comparison has no reference result for this specimen.")
        row.references = references
        audit(session, actor, "remove reference", comparison=row.id, before=removed)
    return get_comparison(lab, comparison_id)
