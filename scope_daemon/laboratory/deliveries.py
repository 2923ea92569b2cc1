"""Which destinations a signed report is sent to, and what waits for them."""

import secrets
import time
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.report import Report
from scope_daemon.errors import ConflictError, NotFoundError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.destinations import Destination
from scope_daemon.laboratory.records import IS_LATEST, find
from scope_daemon.storage import tables
from scope_daemon.storage.store import touch
from scope_daemon.storage.tables import Delivery, Scan, SignedReport
from scope_daemon.storage.trail import audit

OUTBOX, RETRY = "outbox", "retry"
"""The store's topics for a change to the outbox, and for a reason to try everything at once."""
KEPT = Delivery.dropped_at.is_(None)
WAITING = Delivery.delivered_at.is_(None) & KEPT


class DeliveryView(BaseModel, from_attributes=True):
    id: int
    message_id: str
    destination: str
    scan_id: str
    specimen_id: str
    created_at: datetime
    attempts: int
    last_error: str | None
    delivered_at: datetime | None


class Unsent(BaseModel):
    scan_id: str
    specimen_id: str
    why: str


class ScanDelivery(BaseModel, use_attribute_docstrings=True):
    deliveries: list[DeliveryView]
    unsent: str | None
    """Why the signed result is on its way to no destination, if that is so."""


def destinations_in(session: Session) -> dict[str, Destination]:
    rows = session.scalars(select(tables.StoredDestination))
    return {row.name: Destination.model_validate(row.settings) for row in rows}


def queue(session: Session, row: SignedReport, report: Report) -> list[str]:
    """Returns the destinations that it was not yet queued for, and now is.

    One that may have an earlier version gets this one, whatever it takes now. One that has none
    gets no voiding.
    """
    before = session.scalars(select(Delivery).filter_by(scan_id=report.scan_id)).all()
    informed = {each.destination for each in before if each.report != row.id}
    served = {each.destination for each in before if each.report == row.id and not each.dropped_at}
    is_news = report.status != "voided" and not report.order.control
    names = [
        name
        for name, to in destinations_in(session).items()
        if name not in served and (name in informed or (is_news and not to.why_not(report)))
    ]
    about = {"report": row.id, "scan_id": report.scan_id, "specimen_id": report.specimen_id}
    for name in names:
        session.add(Delivery(message_id=secrets.token_hex(10), destination=name, **about))
        touch(session, OUTBOX)
    return names


def _why_unsent(report: Report, destinations: dict[str, Destination]) -> str:
    kinds = {to.why_not(report) for to in destinations.values()}
    if not kinds:
        return "No destination is set."
    if None in kinds:
        return "A destination takes it now, but it has not been sent there."
    return f"No destination takes {' or '.join(sorted(filter(None, kinds)))}."


def _unsent(session: Session, limit: int, *which: ColumnElement[bool]) -> list[Unsent]:
    query = (
        select(SignedReport.content)
        .join(Scan)
        .where(*which, IS_LATEST, SignedReport.status != "voided")
        .where(SignedReport.id.not_in(select(Delivery.report).where(KEPT)))
        .where(Scan.control.is_(None), Scan.replaced_by.is_(None))
        .order_by(SignedReport.id.desc())
    )
    destinations = destinations_in(session)
    return [
        Unsent(
            scan_id=each.scan_id, specimen_id=each.specimen_id, why=_why_unsent(each, destinations)
        )
        for each in map(Report.model_validate, session.scalars(query.limit(limit)))
    ]


def list_unsent(lab: Laboratory, limit: int) -> list[Unsent]:
    with lab.store.read() as session:
        return _unsent(session, limit)


def _listed(session: Session, scan_id: str | None, limit: int) -> list[DeliveryView]:
    query = select(Delivery).filter_by(scan_id=scan_id) if scan_id else select(Delivery)
    waiting = query.where(WAITING).order_by(Delivery.id)
    delivered = query.where(Delivery.delivered_at.is_not(None)).order_by(Delivery.id.desc())
    rows = [row for part in (waiting, delivered) for row in session.scalars(part.limit(limit))]
    return [DeliveryView.model_validate(row) for row in rows[:limit]]


def list_outbox(lab: Laboratory, scan_id: str | None, limit: int) -> list[DeliveryView]:
    with lab.store.read() as session:
        return _listed(session, scan_id, limit)


def delivery_of(lab: Laboratory, scan_id: str) -> ScanDelivery:
    with lab.store.read() as session:
        unsent = _unsent(session, 1, SignedReport.scan == find(session, scan_id).number)
        deliveries = _listed(session, scan_id, 1000)
        return ScanDelivery(deliveries=deliveries, unsent=unsent[0].why if unsent else None)


def send_later(lab: Laboratory, scan_id: str, actor: str) -> ScanDelivery:
    with lab.store.write() as session:
        scan = find(session, scan_id)
        if not scan.reports:
            raise ConflictError("The result is not signed.")
        row = scan.reports[-1]
        if scan.replaced_by and row.status != "voided":
            raise ConflictError("Another scan has replaced this one. Send that one's result.")
        if not (names := queue(session, row, Report.model_validate(row.content))):
            unsent = _unsent(session, 1, SignedReport.scan == scan.number)
            raise ConflictError(unsent[0].why if unsent else "No destination lacks this result.")
        audit(session, actor, "send", scan_id, destinations=names)
    return delivery_of(lab, scan_id)


def _delivery(session: Session, delivery_id: int) -> Delivery:
    row = session.get(Delivery, delivery_id)
    if row is None or row.dropped_at or not session.get(tables.StoredDestination, row.destination):
        raise NotFoundError("There is no such delivery, or its destination was removed.")
    return row


def send_again(lab: Laboratory, delivery_id: int, actor: str) -> DeliveryView:
    with lab.store.write() as session:
        row = _delivery(session, delivery_id)
        later = select(Delivery).where(
            Delivery.destination == row.destination,
            func.fold(Delivery.specimen_id) == func.fold(row.specimen_id),
            Delivery.id > row.id,
        )
        if row.delivered_at and session.scalar(later):
            raise ConflictError("A later result for this specimen follows this one. Send that.")
        row.delivered_at = None
        audit(session, actor, "send again", row.scan_id, destination=row.destination)
        touch(session, RETRY)
        return DeliveryView.model_validate(row)


def drop_in(session: Session, row: Delivery, actor: str) -> None:
    """The row stays, since the destination may have the result though it never said so."""
    row.dropped_at = time.time()
    audit(session, actor, "drop delivery", row.scan_id, destination=row.destination)
    touch(session, RETRY)


def drop(lab: Laboratory, delivery_id: int, actor: str) -> None:
    with lab.store.write() as session:
        if (row := _delivery(session, delivery_id)).delivered_at:
            raise ConflictError("This result has been delivered.")
        drop_in(session, row, actor)
