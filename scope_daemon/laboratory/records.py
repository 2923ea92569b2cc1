"""A stored scan, as the rules see it."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session, aliased, joinedload
from sqlalchemy.orm.interfaces import ORMOption

from scope_daemon.clinical.actions import Action, ReadingStage, Standing, require
from scope_daemon.clinical.identity import Patient
from scope_daemon.clinical.merging import PATIENT
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.states import State
from scope_daemon.errors import ConflictError, NotFoundError, StaleError
from scope_daemon.storage.store import touch
from scope_daemon.storage.tables import Acquisition, Analysis, Scan, SignedReport, Specimen
from scope_daemon.text import fold

_LATER = aliased(SignedReport)
IS_LATEST = ~exists().where(_LATER.scan == SignedReport.scan, _LATER.version > SignedReport.version)
"""Holds for the last report of each scan."""
_BY_ID = (
    select(Scan)
    .where(Scan.id == bindparam("id"))
    .options(joinedload(Scan.analyses), joinedload(Scan.reports))
)


def find(session: Session, scan_id: str) -> Scan:
    scan = session.scalars(_BY_ID, {"id": scan_id}).unique().one_or_none()
    if scan is None:
        raise NotFoundError("There is no scan with this id.")
    return scan


def _reading_stage(scan: Scan) -> ReadingStage | None:
    if not (record := scan.double_reading):
        return None
    return (
        "settled" if record["settlement"] else "settling" if record["second"] else "second_reader"
    )


def standing(scan: Scan, prompting: bool = False) -> Standing:
    made, analysed = scan.acquisition, scan.analysis and scan.analysis.finished_at is not None
    status = scan.reports[-1].status if scan.reports else "preliminary" if analysed else None
    return Standing(
        state=State(scan.state),
        status=status,  # type: ignore[arg-type]
        correcting=scan.correction is not None,
        replaced=scan.replaced_by is not None,
        has_frames=not (made and made.frames_dropped),
        imported=bool(made and made.imported),
        prompting=prompting,
        reading=_reading_stage(scan),
    )


def find_for(session: Session, scan_id: str, action: Action, version: int | None = None) -> Scan:
    """The scan, if the action may be done now, by someone who has seen every change before it."""
    scan = find(session, scan_id)
    if version is not None and version != scan.review_version:
        raise StaleError(
            "Someone else has changed this scan. Look at their changes, and try again."
        )
    require(action, standing(scan))
    return scan


def require_not_first(scan: Scan, actor: str) -> None:
    if (record := scan.double_reading) and not record["second"] and record["first"]["by"] == actor:
        raise ConflictError("You were this slide's first reader. Someone else must be the second.")


def revise(session: Session, scan: Scan) -> None:
    """Note a change to what would be signed, so that nobody signs it unseen."""
    scan.review_version += 1
    touch(session, scan.id)


def begun(scan: Scan) -> tuple[Acquisition, Analysis]:
    if not (scan.acquisition and scan.analysis):
        raise ConflictError(f"The scan is {scan.state}, and has no fields.")
    return scan.acquisition, scan.analysis


def order_of(scan: Scan) -> Order:
    return Order.model_validate(scan.details | scan.specimen.patient)


def scan_columns(order: Order) -> dict[str, Any]:
    return {
        "details": order.model_dump(mode="json", exclude=PATIENT, exclude_none=True),
        "control": order.control,
        "order_key": order.order_number and fold(order.order_number),
    }


def specimen_columns(order: Order) -> dict[str, Any]:
    return {
        "patient": order.model_dump(mode="json", include=PATIENT, exclude_none=True),
        "patient_key": order.patient_id and fold(order.patient_id),
    }


def set_order(scan: Scan, order: Order) -> None:
    """The patient is the specimen's, so all its scans have the same."""
    for row, columns in ((scan, scan_columns(order)), (scan.specimen, specimen_columns(order))):
        for name, value in columns.items():
            setattr(row, name, value)


def scans_numbered(session: Session, specimen_id: str) -> list[Scan]:
    """The scans of every specimen that has had this number, oldest first."""
    return scans_by_number(session, [specimen_id])[fold(specimen_id)]


def scans_by_number(
    session: Session, specimen_ids: Iterable[str], *loading: ORMOption
) -> dict[str, list[Scan]]:
    """`scans_numbered` for a long list at once, by the folded number."""
    found: dict[str, list[Scan]] = {fold(number): [] for number in specimen_ids}
    query = select(Scan).join(Specimen).where(Specimen.key.in_(list(found)))
    for scan in session.scalars(query.options(*loading).order_by(Scan.number)):
        found[scan.specimen.key].append(scan)
    return found


def require_one_patient(scans: list[Scan], patient: Patient) -> None:
    if any(standing(scan).open and order_of(scan).is_not(patient) for scan in scans):
        raise ConflictError(
            "This specimen's number is open for another patient. Check the number, or first "
            "sign, void or cancel that patient's scan."
        )
