"""Who was told of a result, and when. Entries are only ever added."""

from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime
from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.clinical.report import Notification
from scope_daemon.errors import ConflictError, ScopeError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import begun, find, standing
from scope_daemon.storage.tables import Scan, Told
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input, LongName, Remark

SLACK = timedelta(minutes=5)
"""Between the daemon's clock and the one on the wall."""


class NewNotification(Input):
    told: LongName
    """The person's name, and their ward or role."""
    at: AwareDatetime | None = None
    """Without it, now."""
    note: Remark | None = None


def notifications_of(session: Session, scan: Scan) -> tuple[Notification, ...]:
    rows = session.scalars(select(Told).filter_by(scan=scan.number).order_by(Told.at, Told.id))
    return tuple(Notification.model_validate(row, from_attributes=True) for row in rows)


def list_notifications(lab: Laboratory, scan_id: str) -> tuple[Notification, ...]:
    with lab.store.read() as session:
        return notifications_of(session, find(session, scan_id))


def record_notification(
    lab: Laboratory, scan_id: str, new: NewNotification, actor: str
) -> tuple[Notification, ...]:
    now = datetime.now(UTC).replace(microsecond=0)
    with lab.store.write() as session:
        if not standing(scan := find(session, scan_id)).status:
            raise ConflictError("The scan has no result yet.")
        scanned, at = datetime.fromtimestamp(begun(scan)[0].started_at, UTC), new.at or now
        if new.at and not scanned - SLACK <= at <= now + SLACK:
            raise ScopeError("The time must lie between the scan and now.")
        session.add(
            Told(scan=scan.number, told=new.told, at=at.timestamp(), by=actor, note=new.note)
        )
        audit(session, actor, "tell", scan.id, told=new.told, when=at.isoformat())
        return notifications_of(session, scan)
