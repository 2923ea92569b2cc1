"""Write to the audit trail."""

from typing import Any

import structlog
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from scope_daemon.errors import UnavailableError
from scope_daemon.storage.store import Store, touch
from scope_daemon.storage.tables import AuditEntry

log = structlog.get_logger()


def audit(
    session: Session, actor: str, action: str, scan_id: str | None = None, **detail: Any
) -> None:
    session.add(AuditEntry(actor=actor, action=action, scan_id=scan_id, detail=detail))
    if scan_id:
        touch(session, scan_id)


def note_export(store: Store, actor: str, action: str) -> None:
    """Results are most wanted when nothing can be stored, and then the log is the record."""
    try:
        with store.write() as session:
            audit(session, actor, action)
    except (DBAPIError, UnavailableError):
        log.warning("could not be put in the audit trail", actor=actor, action=action)
