"""Read the audit trail."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, String, cast, func, or_, select

from scope_daemon.laboratory.context import Laboratory
from scope_daemon.storage.paging import Limit, Paging, newest_first
from scope_daemon.storage.tables import AuditEntry, Scan, Specimen
from scope_daemon.text import fold


class AuditEntryView(BaseModel, from_attributes=True):
    at: datetime
    actor: str
    action: str
    scan_id: str | None
    specimen_id: str | None = None
    detail: dict[str, Any]


class AuditPage(BaseModel):
    items: list[AuditEntryView]
    next_cursor: str | None


class AuditQuery(Paging):
    limit: Limit = 100
    scan_id: str | None = None
    search: Annotated[str | None, Field(max_length=64)] = None
    """Part of a specimen's number, a person's name, an action or a value."""


def _mentions(text: str) -> ColumnElement[bool]:
    def holds(column: Any) -> ColumnElement[bool]:
        return func.instr(func.fold(cast(column, String)), text) > 0

    values = func.json_tree(AuditEntry.detail).table_valued("atom")
    return or_(
        holds(AuditEntry.actor),
        holds(AuditEntry.action),
        AuditEntry.scan_id.in_(select(Scan.id).join(Specimen).where(holds(Specimen.key))),
        # A review's values are hundreds of decisions, in which nobody searches.
        (AuditEntry.action != "review") & select(values).where(holds(values.c.atom)).exists(),
    )


def read_audit(lab: Laboratory, wanted: AuditQuery) -> AuditPage:
    query = select(AuditEntry)
    if wanted.scan_id:
        query = query.filter_by(scan_id=wanted.scan_id)
    if wanted.search:
        query = query.where(_mentions(fold(wanted.search)))
    with lab.store.read() as session:
        rows, more = newest_first(session, query, AuditEntry.id, wanted)
        numbers = select(Scan.id, Scan.details["specimen_id"].as_string())
        numbers = numbers.where(Scan.id.in_({row.scan_id for row in rows}))
        named: dict[str, str] = dict(session.execute(numbers).all())
        items = [AuditEntryView.model_validate(row) for row in rows]
    for item in items:
        item.specimen_id = named.get(item.scan_id or "")
    return AuditPage(items=items, next_cursor=more)
