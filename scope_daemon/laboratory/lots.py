"""Lots of control slides. A lot never changes, so no wider range can turn a failure into a pass."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.clinical.controls import Lot
from scope_daemon.clinical.orders import Order
from scope_daemon.errors import ConflictError, ScopeError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.storage.tables import ControlLot
from scope_daemon.storage.trail import audit
from scope_daemon.text import fold


def find_lot(session: Session, name: str | None) -> Lot | None:
    row = session.get(ControlLot, fold(name)) if name else None
    return Lot.model_validate(row.content) if row else None


def require_lot(session: Session, order: Order) -> None:
    if not order.control_lot:
        return
    if (lot := find_lot(session, order.control_lot)) is None:
        raise ScopeError(
            f"There is no control lot {order.control_lot}. Add it under Quality.",
            field="control_lot",
        )
    if lot.kind != order.control:
        raise ScopeError(
            f"Lot {lot.name} is of {lot.kind} controls. Order the scan as one.", field="control"
        )


def list_lots(lab: Laboratory) -> list[Lot]:
    with lab.store.read() as session:
        rows = session.scalars(select(ControlLot.content).order_by(ControlLot.created_at.desc()))
        return [Lot.model_validate(content) for content in rows]


def add_lot(lab: Laboratory, lot: Lot, actor: str) -> Lot:
    with lab.store.write() as session:
        if find_lot(session, lot.name):
            raise ConflictError("There is a lot of this name, and a lot's range cannot change.")
        session.add(ControlLot(key=fold(lot.name), content=lot.model_dump()))
        audit(session, actor, "add control lot", **lot.model_dump())
    return lot
