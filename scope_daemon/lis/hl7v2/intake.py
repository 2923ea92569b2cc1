"""Carry out an order message, all of it or none, and answer it."""

import hashlib
from collections.abc import Sequence

from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from scope_daemon.clinical.identity import Patient, differ
from scope_daemon.clinical.settings import Sender
from scope_daemon.clinical.states import ENDED, State
from scope_daemon.errors import ConflictError, ScopeError, UnavailableError
from scope_daemon.laboratory.amendments import Amendment, amend_in
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.intake import orders_from, place
from scope_daemon.laboratory.records import order_of
from scope_daemon.laboratory.scanning import cancel_in
from scope_daemon.laboratory.settings import current_settings
from scope_daemon.lis.hl7v2.acknowledgements import (
    Condition,
    ContentError,
    RejectedError,
    acknowledge,
)
from scope_daemon.lis.hl7v2.orders import Request, requests
from scope_daemon.lis.hl7v2.syntax import Message, Segment
from scope_daemon.storage.faults import describe_fault
from scope_daemon.storage.tables import Scan


def _is_anothers(one: Patient, other: Patient) -> bool:
    """Other details may be mended, so only the patient's number is compared."""
    keys = "patient_id", "patient_id_issuer"
    return any(differ(getattr(one, key), getattr(other, key)) for key in keys)


def _meant(session: Session, request: Request, actor: str) -> list[Scan]:
    """What this sender ordered under these numbers: the unfinished scans, or else the last."""
    order = request.order
    specimen_id = order.specimen_id if request.names_specimen else None
    found = orders_from(session, actor, order.order_number, specimen_id)
    if not found:
        raise ContentError(Condition.unknown_key, "This sender has placed no such order.")
    scans = [scan for scan in found if not _is_anothers(order_of(scan), order)]
    if not scans:
        text = "The order is for another patient. Cancel it as it was placed, and order again."
        raise ContentError(Condition.unknown_key, text)
    return [scan for scan in scans if scan.state not in ENDED] or scans[-1:]


def _carry_out(session: Session, lab: Laboratory, request: Request, actor: str, key: str) -> None:
    if request.action == "place":
        place(session, lab, request.order, actor, key, may_be_resent=True)
        return
    for scan in _meant(session, request, actor):
        if request.action == "cancel":
            cancel_in(session, scan, actor, only_waiting=True)
        elif scan.state == State.cancelled:
            raise ContentError(Condition.unknown_key, "The order is cancelled. Place it again.")
        else:
            given = request.order.model_fields_set & Amendment.model_fields.keys()
            if not request.names_specimen:
                given -= {"specimen_id_issuer"}
            amend_in(session, scan, Amendment(**request.order.model_dump(include=given)), actor)


def _obey(lab: Laboratory, senders: Sequence[Sender], message: Message, digest: str) -> None:
    name = message.header.get(3), message.header.get(4)
    if name not in [(sender.application, sender.facility) for sender in senders]:
        raise RejectedError(Condition.table, "MSH-3 and MSH-4 name no known sender.")
    actor = f"HL7 {' at '.join(filter(None, name))}"
    asked = requests(message, current_settings(lab).order_codes)
    with lab.store.write() as session:
        # Senders reuse their control ids, so only the very same bytes are the same message.
        for number, request in enumerate(asked):
            _carry_out(session, lab, request, actor, key=f"{digest}/{number}")


def answer(lab: Laboratory, senders: Sequence[Sender], content: bytes) -> list[str]:
    """An order is stored before it is acknowledged."""
    try:
        message = Message(content)
    except ScopeError as error:
        return acknowledge(Segment(), RejectedError(Condition.sequence, str(error)))
    refusal: ContentError | None = None
    try:
        _obey(lab, senders, message, hashlib.sha256(content).hexdigest())
    except ContentError as error:
        refusal = error
    except ConflictError as error:
        refusal = ContentError(Condition.duplicate_key, str(error))
    except (DBAPIError, UnavailableError) as error:
        cause = describe_fault(error) or "The order could not be stored."
        refusal = RejectedError(Condition.internal, f"{cause} Then send the order again.")
    except ScopeError as error:
        refusal = ContentError(Condition.data, str(error))
    return acknowledge(message.header, refusal)
