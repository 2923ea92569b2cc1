"""A scan's reports: the signed ones, and the preliminary one."""

from sqlalchemy.orm import Session

from scope_daemon.clinical import sources
from scope_daemon.clinical.course import Course, follow
from scope_daemon.clinical.report import Report, Signature
from scope_daemon.clinical.states import State
from scope_daemon.errors import ConflictError
from scope_daemon.laboratory.circumstances import in_context
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.course import points_around
from scope_daemon.laboratory.derivation import derive
from scope_daemon.laboratory.policy import policy
from scope_daemon.laboratory.records import begun, find, order_of
from scope_daemon.storage.tables import Scan


def require_complete(scan: Scan) -> None:
    if scan.state != State.complete:
        raise ConflictError(f"The scan is {scan.state}, and has no result until it is complete.")


def unsigned_report(
    session: Session, lab: Laboratory, scan: Scan, for_signing: bool = False
) -> Report:
    """One `for_signing` gets its context once the signature has fixed its figures."""
    require_complete(scan)
    (acquisition, analysis), order = begun(scan), order_of(scan)
    about = {
        "scan_id": scan.id,
        "specimen_id": order.specimen_id,
        "order": order,
        "operator": acquisition.operator,
        "scanned_at": acquisition.started_at,
        "issued_at": scan.finished_at,
    }
    draft = Report.model_validate(dict(derive(session, lab, scan, analysis, for_signing)) | about)
    if not for_signing:
        draft = in_context(session, lab, scan, draft)
    # Reports are served with the keys that they were given, so give this one all of them.
    return Report.model_validate(draft.model_dump())


def as_signed(session: Session, lab: Laboratory, scan: Scan, signature: Signature) -> Report:
    """What this signature would make of the scan. Nothing is stored."""
    draft = unsigned_report(session, lab, scan, for_signing=True)
    chosen = policy(session, lab, draft.model.sha256, draft.simulated)
    return sources.signed(draft, signature, chosen)


def signed_reports(scan: Scan) -> list[Report]:
    return [Report.model_validate(row.content) for row in scan.reports]


def current_report(session: Session, lab: Laboratory, scan: Scan) -> Report:
    if scan.reports:
        return Report.model_validate(scan.reports[-1].content)
    return unsigned_report(session, lab, scan)


def get_report(lab: Laboratory, scan_id: str) -> Report:
    with lab.store.read() as session:
        return current_report(session, lab, find(session, scan_id))


def get_course(lab: Laboratory, scan_id: str) -> Course | None:
    with lab.store.read() as session:
        points = points_around(session, current_report(session, lab, find(session, scan_id)))
    return follow(points) if points else None


def get_versions(lab: Laboratory, scan_id: str) -> list[Report]:
    with lab.store.read() as session:
        return signed_reports(find(session, scan_id))
