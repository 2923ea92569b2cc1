"""The one place where a scan's state changes."""

import time
from typing import Any

from sqlalchemy.orm import Session

from scope_daemon.clinical.states import ENDED, GIVEN_UP, Event, State, after
from scope_daemon.storage.store import insert_rows, touch
from scope_daemon.storage.tables import AuditEntry, Scan, Specimen
from scope_daemon.storage.trail import audit

STAGE = "stage"
"""The store's topic for a scan that takes the stage or leaves it."""


def _link_replacements(specimen: Specimen) -> None:
    """A scan is replaced for as long as a rescan of it, or of its rescan, has not been given up."""
    heirs: dict[str | None, str] = {}
    for scan in reversed(specimen.scans):
        scan.replaced_by = heirs.get(scan.id)
        if heir := scan.replaced_by if scan.state in GIVEN_UP else scan.id:
            heirs[scan.details.get("replaces")] = heir


def enter(session: Session, scan: Scan, actor: str) -> None:
    scan.state = State.waiting_for_slide
    session.add(scan)
    _link_replacements(scan.specimen)
    audit(session, actor, "order", scan.id)


def enter_rows(session: Session, scans: list[dict[str, Any]], actor: str) -> None:
    """`enter` for the rows of many scans that replace none."""
    insert_rows(session, Scan, [scan | {"state": State.waiting_for_slide} for scan in scans])
    entry = {"actor": actor, "action": "order", "detail": {}}
    insert_rows(session, AuditEntry, [entry | {"scan_id": scan["id"]} for scan in scans])


def move(
    session: Session, scan: Scan, event: Event, actor: str, reason: str | None = None, **detail: Any
) -> None:
    before = State(scan.state)
    scan.state, scan.reason = after(before, event), reason
    if State.scanning in (before, scan.state):
        touch(session, STAGE)
    scan.finished_at = time.time() if scan.state in ENDED else None
    if scan.details.get("replaces"):
        _link_replacements(scan.specimen)
    audit(session, actor, event, scan.id, **detail, **({"reason": reason} if reason else {}))
