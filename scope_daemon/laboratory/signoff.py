"""Sign-off, correction and voiding. Each adds a report, and none changes an earlier one."""

import time
from datetime import UTC, datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scope_daemon.clinical import merging, signing
from scope_daemon.clinical.actions import Action, Role
from scope_daemon.clinical.report import Report, Signature
from scope_daemon.clinical.review import Decision
from scope_daemon.errors import ConflictError, ScopeError
from scope_daemon.laboratory import deliveries, gallery, review, white_cells
from scope_daemon.laboratory.amendments import record_change
from scope_daemon.laboratory.circumstances import CONTROL_FAILED, in_context
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import begun, find_for, revise
from scope_daemon.laboratory.results import as_signed, current_report
from scope_daemon.laboratory.second_reading import with_readers
from scope_daemon.storage.tables import AuditEntry, Scan, SignedReport
from scope_daemon.storage.trail import audit

BEST_CELLS = 6
AUDITED_AS = {"final": "sign", "corrected": "correct", "voided": "void"}
CLOCK_SLACK_S = 2
"""A time server's small corrections are no cause for a remark."""


def _issue(session: Session, lab: Laboratory, scan: Scan, report: Report, actor: str) -> Report:
    latest = session.scalar(select(func.max(AuditEntry.at)).filter_by(scan_id=scan.id)) or 0
    now, not_before = (
        datetime.fromtimestamp(at, UTC) for at in (time.time(), latest - CLOCK_SLACK_S)
    )
    report = signing.issued(report, len(scan.reports) + 1, actor, now, not_before)
    analysis = begun(scan)[1]
    decided = gallery.decisions_in(session, analysis) | white_cells.moves_in(session, analysis)
    row = SignedReport(
        **{key: getattr(report, key) for key in ("version", "status", "outcome", "severe")},
        parasitemia_percent=report.parasitemia_percent,
        issued_at=report.issued_at.timestamp(),
        analysis=analysis.id,
        content=report.model_dump(mode="json"),
        decisions={str(cell): word for cell, word in decided.items()},
    )
    scan.reports.append(row)
    scan.correction = None
    revise(session, scan)
    session.flush()
    deliveries.queue(session, row, report)
    gallery.drop_spare_pictures(session, scan)
    lab.remembered.pop(analysis.id, None)
    detail = {"outcome": report.outcome, "reason": report.reason}
    audit(session, actor, AUDITED_AS[report.status], scan.id, **detail)
    return report


def _signed(
    session: Session, lab: Laboratory, scan: Scan, signature: Signature, actor: str
) -> Report:
    report = as_signed(session, lab, scan, signature)
    report = with_readers(session, lab, scan, report, signature, actor)
    report = in_context(session, lab, scan, report)
    failures = [finding.message for finding in report.findings if finding.code == CONTROL_FAILED]
    if failures and not signature.control_reason:
        raise ConflictError(f"{failures[0]} Run another, or give the reason for signing anyway.")
    return report


def sign(lab: Laboratory, scan_id: str, signature: Signature, actor: str) -> Report:
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.sign, signature.version)
        reason = signature.reason or (scan.correction or {}).get("reason")
        if scan.reports and not reason:
            raise ScopeError("The result is signed already. Give the reason for correcting it.")
        report = _signed(session, lab, scan, signature, actor)
        decisions = gallery.decisions_in(session, begun(scan)[1])
        parasites = [
            n for n, d in decisions.items() if d in (Decision.confirmed, Decision.gametocyte)
        ]
        changes = {
            "status": "corrected" if scan.reports else "final",
            "reason": reason,
            "best_cells": tuple(parasites[:BEST_CELLS]),
        }
        if scan.reports:
            former = current_report(session, lab, scan)
            # A correction sent under another patient would leave the result in the former's record.
            if merging.is_another_patient(former.order, report.order):
                _issue(session, lab, scan, signing.voided(former, str(reason)), actor)
        return _issue(session, lab, scan, report.model_copy(update=changes), actor)


def open_correction(
    lab: Laboratory, scan_id: str, reason: str, actor: str, role: Role
) -> review.ReviewView:
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.open_correction)
        scan.correction = {"reason": reason, "by": actor, "at": time.time()}
        audit(session, actor, "open correction", scan.id, reason=reason)
        return review.view(session, lab, scan, role)


def _put_back(session: Session, lab: Laboratory, scan: Scan, actor: str) -> None:
    """Make the analysis, the decisions and the order what they were at the signature."""
    report, then = current_report(session, lab, scan), review.signed_decisions(scan)
    for analysis in scan.analyses:
        analysis.current = analysis.id == scan.reports[-1].analysis
    gallery.replace_decisions(session, scan, then, str(report.signed_by))
    white_cells.put_back(session, scan, scan.reports[-1].decisions, str(report.signed_by))
    record_change(session, scan, report.order, actor)
    scan.correction = None


def discard_correction(lab: Laboratory, scan_id: str, actor: str, role: Role) -> review.ReviewView:
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.discard_correction)
        _put_back(session, lab, scan, actor)
        audit(session, actor, "discard correction", scan.id)
        return review.view(session, lab, scan, role)


def void(lab: Laboratory, scan_id: str, reason: str, actor: str) -> Report:
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.void)
        report = signing.voided(current_report(session, lab, scan), reason)
        return _issue(session, lab, scan, report, actor)
