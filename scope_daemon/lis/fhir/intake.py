"""Take a FHIR order, and give it and its report back."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.clinical.actions import Role
from scope_daemon.clinical.states import GIVEN_UP, State
from scope_daemon.errors import NotFoundError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.intake import order_scan
from scope_daemon.laboratory.records import find, order_of
from scope_daemon.laboratory.results import current_report, signed_reports
from scope_daemon.laboratory.scan_view import ScanView
from scope_daemon.laboratory.settings import current_settings
from scope_daemon.lis.fhir import elements, served
from scope_daemon.lis.fhir.elements import Json
from scope_daemon.lis.fhir.orders import ServiceRequest
from scope_daemon.storage.tables import Scan
from scope_daemon.text import fold


def take(
    lab: Laboratory, request: ServiceRequest, actor: str, role: Role, key: str | None
) -> ScanView:
    order = request.order(current_settings(lab).order_codes)
    return order_scan(lab, order, actor, role, key, may_be_resent=bool(order.order_number))


def _last(session: Session, scan: Scan) -> Scan:
    """A slide that is scanned again still answers its first order."""
    while scan.replaced_by:
        scan = find(session, scan.replaced_by)
    return scan


def _first_id(session: Session, scan: Scan) -> str:
    while earlier := order_of(scan).replaces:
        scan = find(session, earlier)
    return scan.id


def _request(session: Session, scan: Scan) -> Json:
    last = _last(session, scan)
    status = "revoked" if last.state in GIVEN_UP else "completed" if last.reports else "active"
    return elements.service_request(order_of(last), status) | {"id": scan.id}


def _results(session: Session, lab: Laboratory, scan: Scan) -> list[Json]:
    if not (scan.reports or scan.state == State.complete):
        return []
    report, earlier = current_report(session, lab, scan), signed_reports(scan)[:-1]
    return served.resources(report, earlier, _first_id(session, scan))


def read(lab: Laboratory, kind: str, resource_id: str) -> Json:
    with lab.store.read() as session:
        scan = find(session, resource_id.partition(".")[0])
        for each in [_request(session, scan), *_results(session, lab, scan)]:
            if (each["resourceType"], each["id"]) == (kind, resource_id):
                return each
    raise NotFoundError(f"There is no {kind} with this id.")


def requests_numbered(lab: Laboratory, token: str) -> list[Json]:
    """The token is an order's number, with or without its system and a bar before it."""
    system, _, number = token.rpartition("|")
    query = select(Scan).filter_by(order_key=fold(number)).order_by(Scan.number)
    with lab.store.read() as session:
        first = (scan for scan in session.scalars(query).all() if not order_of(scan).replaces)
        found = [_request(session, scan) for scan in first]
    return [
        request
        for request in found
        if not system or any(one.get("system") == system for one in request.get("identifier", ()))
    ]


def results_of(lab: Laboratory, request: str) -> list[Json]:
    """The resources that answer a request, which is given by its id or a reference."""
    with lab.store.read() as session:
        scan = session.scalar(select(Scan).filter_by(id=request.rpartition("/")[2]))
        return _results(session, lab, _last(session, scan)) if scan else []
