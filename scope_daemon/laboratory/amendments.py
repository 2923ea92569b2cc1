"""Add to an order's details or mend them, on record."""

from sqlalchemy.orm import Session

from scope_daemon.clinical import merging
from scope_daemon.clinical.actions import Action, Role
from scope_daemon.clinical.orders import Details, Order
from scope_daemon.clinical.report import Version
from scope_daemon.errors import ConflictError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.lots import require_lot
from scope_daemon.laboratory.records import (
    find_for,
    order_of,
    require_one_patient,
    revise,
    scans_numbered,
    set_order,
    standing,
)
from scope_daemon.laboratory.scan_view import ScanView, view
from scope_daemon.storage.tables import Scan
from scope_daemon.storage.trail import audit


class Amendment(Details):
    """Keys that are left out keep their values, and null clears one."""

    version: Version | None = None


def record_change(session: Session, scan: Scan, order: Order, actor: str) -> None:
    """The specimen's other scans get the new patient too."""
    before = order_of(scan)
    if not (changes := merging.differences(before, order)):
        return
    others = [other for other in scan.specimen.scans if other is not scan]
    another = merging.is_another_patient(before, order)
    if another and any(standing(other).status in ("final", "corrected") for other in others):
        raise ConflictError(
            "Another scan of this specimen is signed for the former patient. Void that one first."
        )
    set_order(scan, order)
    audit(session, actor, "amend", scan.id, changes=changes)
    revise(session, scan)
    for other in others if merging.PATIENT & changes.keys() else ():
        if another:
            set_order(other, order_of(other).model_copy(update=dict.fromkeys(merging.OF_THE_VISIT)))
        revise(session, other)


def amend_in(session: Session, scan: Scan, amendment: Amendment, actor: str) -> None:
    find_for(session, scan.id, Action.amend, amendment.version)
    changes = {key: getattr(amendment, key) for key in amendment.model_fields_set - {"version"}}
    order = merging.amended(order_of(scan), changes)
    if changed := merging.CONTROL & merging.differences(order_of(scan), order).keys():
        if standing(scan).status and any(scan.details.get(key) for key in changed):
            raise ConflictError("This control has a result, so its kind and lot cannot change.")
        require_lot(session, order)
    if standing(scan).open and merging.PATIENT & changes.keys():
        namesakes = scans_numbered(session, order.specimen_id)
        require_one_patient([s for s in namesakes if s.specimen is not scan.specimen], order)
    record_change(session, scan, order, actor)


def amend(lab: Laboratory, scan_id: str, amendment: Amendment, actor: str, role: Role) -> ScanView:
    with lab.store.write() as session:
        amend_in(session, scan := find_for(session, scan_id, Action.amend), amendment, actor)
        return view(session, lab, scan, role)
