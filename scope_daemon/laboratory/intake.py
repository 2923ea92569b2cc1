"""Take orders. Whichever way one came in, its specimen has one patient and one waiting order."""

import secrets
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scope_daemon.clinical import merging
from scope_daemon.clinical.actions import Action, Role, require
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.states import GIVEN_UP, NOT_YET_SCANNED, State
from scope_daemon.errors import ConflictError, ScopeError
from scope_daemon.laboratory import lifecycle, scanning
from scope_daemon.laboratory.amendments import record_change
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.lots import require_lot
from scope_daemon.laboratory.records import (
    find_for,
    order_of,
    require_one_patient,
    scans_numbered,
    set_order,
    standing,
)
from scope_daemon.laboratory.scan_view import ScanView, view
from scope_daemon.laboratory.worklist import ScanQuery, list_scans
from scope_daemon.storage.tables import ReceivedOrder, Scan, Specimen
from scope_daemon.text import fold

MAX_WAITING = 20_000


class Placed(NamedTuple):
    scan: Scan
    created: bool


class Lookup(BaseModel, use_attribute_docstrings=True):
    """What a specimen's number or an order's number stands for."""

    specimen_id: str
    """The number under which to order."""
    scans: list[ScanView]
    """Newest first, without those that were cancelled or have failed."""
    unscanned: ScanView | None
    """The scan that an order would join, unless the number leaves a doubt."""


def look_up(lab: Laboratory, number: str, role: Role) -> Lookup:
    found = list_scans(lab, ScanQuery(number=number), role).items
    scans = [scan for scan in found if scan.state not in GIVEN_UP]
    unscanned = [scan for scan in scans if scan.state in NOT_YET_SCANNED]
    plain = len(unscanned) == len({fold(scan.specimen_id) for scan in scans}) == 1
    return Lookup(
        specimen_id=(scans or found)[0].specimen_id if found else number,
        scans=scans,
        unscanned=unscanned[0] if plain else None,
    )


def _by_key(session: Session, order: Order, actor: str, key: str) -> Scan | None:
    first = session.scalar(select(ReceivedOrder).filter_by(ordered_by=actor, idempotency_key=key))
    if first and Order.model_validate(first.content) != order:
        raise ConflictError("This idempotency key was used for a different order.")
    return first.scan if first else None


def _by_content(earlier: list[Scan], order: Order) -> Scan | None:
    for scan in reversed(earlier):
        received = (Order.model_validate(each.content) for each in scan.orders)
        if scan.state not in GIVEN_UP and order in received:
            return scan
    return None


def _predecessor(earlier: list[Scan], order: Order) -> Scan | None:
    """The scan whose specimen this order is for, if that is not a new specimen."""
    if order.replaces:
        replaced = next((scan for scan in earlier if scan.id == order.replaces), None)
        if replaced is None:
            raise ScopeError("`replaces` must be the id of a scan of the same specimen.")
        if order_of(replaced).is_not(order):
            raise ConflictError("The scan to be replaced is another patient's.")
        require(Action.rescan, standing(replaced))
        return replaced
    if still_open := [scan for scan in earlier if standing(scan).open]:
        return still_open[-1]
    last = earlier[-1] if earlier else None
    return last if last and merging.may_follow(order_of(last), bool(last.reports), order) else None


def count_one_more(session: Session) -> None:
    if "waiting" not in session.info:
        waiting = select(func.count()).where(Scan.state == State.waiting_for_slide)
        session.info["waiting"] = session.scalar(waiting)
    session.info["waiting"] += 1
    if session.info["waiting"] > MAX_WAITING:
        raise ConflictError(f"{MAX_WAITING:,} orders are waiting, which is the limit. Cancel some.")


def _new_scan(session: Session, earlier: list[Scan], order: Order, actor: str) -> Scan:
    count_one_more(session)
    if before := _predecessor(earlier, order):
        order = merging.inheriting(order, order_of(before), bool(before.reports))
        require_one_patient(earlier, order)
    scan = Scan(id=secrets.token_hex(8), ordered_by=actor, review_version=0)
    scan.specimen = before.specimen if before else Specimen(key=fold(order.specimen_id))
    with session.no_autoflush:
        set_order(scan, order)
        lifecycle.enter(session, scan, actor)
    return scan


def require_possible(session: Session, lab: Laboratory, order: Order) -> None:
    if order.simulation and not lab.simulated:
        raise ScopeError("`simulation` is for the simulated microscope, and this one is real.")
    require_lot(session, order)


def place(
    session: Session,
    lab: Laboratory,
    order: Order,
    actor: str,
    key: str | None = None,
    may_be_resent: bool = False,
) -> Placed:
    """`key` is an idempotency key, which gives the first scan whatever has become of it.

    With `may_be_resent`, an order just like one that still stands is only that one again.
    """
    require_possible(session, lab, order)
    if first := key and _by_key(session, order, actor, key):
        return Placed(first, False)
    earlier = scans_numbered(session, order.specimen_id)
    if same := may_be_resent and _by_content(earlier, order):
        return Placed(same, False)
    return place_after(session, earlier, order, actor, key)


def place_after(
    session: Session, earlier: list[Scan], order: Order, actor: str, key: str | None = None
) -> Placed:
    """`earlier` are the scans that have had the order's number."""
    require_one_patient(earlier, order)
    unscanned = [scan for scan in earlier if scan.state in NOT_YET_SCANNED]
    if unscanned and order.replaces:
        raise ConflictError("This specimen has a scan that is not finished. Use it, or cancel it.")
    if unscanned:
        scan = unscanned[-1]
        joined = merging.joined(order_of(scan), order, scan.acquisition is not None)
        record_change(session, scan, joined, actor)
    else:
        scan = _new_scan(session, earlier, order, actor)
    content = order.model_dump(mode="json", exclude_unset=True)
    session.add(ReceivedOrder(scan=scan, content=content, ordered_by=actor, idempotency_key=key))
    return Placed(scan, not unscanned)


def order_scan(
    lab: Laboratory,
    order: Order,
    actor: str,
    role: Role,
    key: str | None = None,
    slide_loaded: bool = False,
    may_be_resent: bool = False,
) -> ScanView:
    """With `slide_loaded` the scan starts too, or else nothing is stored."""
    with lab.store.write() as session:
        repeated = key and _by_key(session, order, actor, key)
        scan = repeated or place(session, lab, order, actor, key, may_be_resent).scan
        session.flush()
        if slide_loaded and not repeated:
            scanning.start_in(session, lab, scan, actor, Action.start)
        return view(session, lab, scan, role)


def rescan(lab: Laboratory, scan_id: str, actor: str, role: Role, control: bool) -> ScanView:
    """Order the same scan again, in this one's place. It is a control only if that is asked."""
    with lab.store.write() as session:
        order = order_of(find_for(session, scan_id, Action.rescan))
        changes = {"replaces": scan_id} | dict.fromkeys(() if control else merging.CONTROL)
        scan = place(session, lab, order.model_copy(update=changes), actor).scan
        session.flush()
        return view(session, lab, scan, role)


def orders_from(
    session: Session, actor: str, order_number: str | None = None, specimen_id: str | None = None
) -> list[Scan]:
    """The scans that this sender ordered under these numbers, oldest first."""
    theirs = ReceivedOrder.ordered_by == actor
    if order_number:
        theirs &= func.fold(ReceivedOrder.content["order_number"].as_string()) == fold(order_number)
    query = select(Scan).where(Scan.orders.any(theirs))
    if specimen_id:
        query = query.join(Specimen).where(Specimen.key == fold(specimen_id))
    return list(session.scalars(query.order_by(Scan.number)))
