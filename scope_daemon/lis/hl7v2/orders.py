"""What an ORM or OML message asks for."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Literal

from scope_daemon.clinical.orders import Order
from scope_daemon.lis.hl7v2.acknowledgements import Condition, ContentError, RejectedError
from scope_daemon.lis.hl7v2.syntax import Message, Segment
from scope_daemon.lis.ordering import (
    RECORD_NUMBERS,
    IssuedNumber,
    OtherTestError,
    full_name,
    make_order,
    malaria_code,
    preferred,
)

OrderControl = Literal["place", "change", "cancel"]
ACTIONS: dict[str | None, OrderControl] = {
    "NW": "place",
    "XO": "change",
    "CA": "cancel",
    "DC": "cancel",
}
EVENTS = {"ORM": ("O01",), "OML": ("O21", "O33")}
PRIOR_RESULTS = ("PR", "RE")
MAX_TESTS = 200


@dataclass(frozen=True)
class Request:
    action: OrderControl
    order: Order
    names_specimen: bool
    """If not, the order's number stands in for the specimen's."""


@dataclass(frozen=True)
class _Group:
    orc: Segment
    obr: Segment
    spm: Segment


def _check_header(header: Segment) -> None:
    kind, taken = header.get(9) or "", "Only ORM O01, OML O21 and OML O33 are taken."
    if kind not in EVENTS:
        raise RejectedError(Condition.message_type, taken)
    if header.get(9, 2) not in EVENTS[kind]:
        raise RejectedError(Condition.event, taken)
    if header.get(11) not in ("P", None):
        text = "MSH-11 is not P. A training or debugging message makes no order."
        raise RejectedError(Condition.processing_id, text)
    if not (header.get(12) or "2").startswith("2"):
        raise RejectedError(Condition.version, "Only version 2 of HL7 is taken.")


def _groups(message: Message) -> list[_Group]:
    """One for each test. O33 gives a specimen before its tests, and the others after each."""
    if len(message.all("ORC") + message.all("OBR")) > 2 * MAX_TESTS:
        raise ContentError(Condition.sequence, f"Send at most {MAX_TESTS} tests a message.")
    specimen_first, nothing = message.header.get(9, 2) == "O33", Segment()
    groups: list[_Group] = []
    specimen = nothing
    for each in message.segments:
        if each.name == "SPM" and (specimen_first or not groups):
            specimen = each
        elif each.name == "ORC":
            groups.append(_Group(each, nothing, specimen))
        elif each.name in ("OBR", "SPM") and groups:
            part, last = each.name.lower(), groups[-1]
            if getattr(last, part) in (nothing, specimen):
                groups[-1] = replace(last, **{part: each})
            elif part == "obr":
                groups.append(_Group(last.orc, each, specimen))
    return [group for group in groups if group.orc.get(1) not in PRIOR_RESULTS]


def _identifier(value: str | None, *issuer: str | None) -> IssuedNumber:
    keys = "name", "system", "system_type", "id_type"
    return IssuedNumber.of(value, **dict(zip(keys, issuer, strict=False)))


def _cx(segment: Segment, field: int) -> list[IssuedNumber]:
    return [
        _identifier(
            each.get(field), *(each.get(field, 4, n) for n in (1, 2, 3)), each.get(field, 5)
        )
        for each in segment.repeats(field)
    ]


def _ei(field: int, *segments: Segment) -> list[IssuedNumber]:
    return [_identifier(*(each.get(field, n) for n in (1, 2, 3, 4))) for each in segments]


def _first(identifiers: list[IssuedNumber]) -> IssuedNumber:
    return preferred(identifiers, ())


def _moment(text: str | None) -> datetime | None:
    """Without an offset it is in this machine's zone."""
    if not text:
        return None
    if found := re.fullmatch(r"(\d{8})(\d{2}(?:\d{2}){0,2})?(?:\.\d+)?([+-]\d{4})?", text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(f"{found[1]}T{found[2] or '00'}{found[3] or ''}")
            return moment.astimezone(moment.tzinfo)
    raise ContentError(Condition.data, "The collection time is not of the form YYYYMMDDHHMMSS.")


def _birthday(text: str | None) -> date | None:
    """Where only the year is known, or nothing, senders pad or cut the date. That is no date."""
    with suppress(ValueError):
        return date.fromisoformat(text[:8]) if text else None
    return None


def _patient(message: Message) -> dict[str, object]:
    pid, facility = message.first("PID"), message.header.get(4)
    if any(other.get(3) != pid.get(3) for other in message.all("PID")):
        raise ContentError(Condition.sequence, "Send one patient a message.")
    numbers = _cx(pid, 3) + _cx(pid, 2)
    numbers.sort(key=lambda each: not (each.issuer and each.issuer.name == facility))
    name = next((each for each in pid.repeats(5) if each.get(5, 7) == "L"), pid)
    return {
        **preferred(numbers, RECORD_NUMBERS).under("patient_id"),
        **_first(_cx(message.first("PV1"), 19)).under("visit"),
        "patient_name": full_name(name.get(5), name.get(5, 2), name.get(5, 3)),
        "birth_date": _birthday(pid.get(7)),
    }


def _request(group: _Group, code: str | None, patient: dict[str, object]) -> Request:
    orc, obr, spm = group.orc, group.obr, group.spm
    if (action := ACTIONS.get(orc.get(1))) is None:
        raise ContentError(Condition.table, "ORC-1 must be NW, XO, CA or DC.")
    placed, filled = (_identifier(*(spm.get(2, side, n) for n in (1, 2, 3, 4))) for side in (1, 2))
    own = _first([placed, filled, *_ei(3, obr, orc)])
    if not (specimen := _first([own, *_ei(2, obr, orc)])).value:
        text = "The order has no number in SPM-2, OBR-3, ORC-3, OBR-2 or ORC-2."
        raise ContentError(Condition.missing, text)
    order = make_order(
        **patient,
        **specimen.under("specimen_id"),
        **_first(_ei(2, orc, obr)).under("order_number"),
        requester=orc.get(12) or orc.get(12, 2) or obr.get(16) or obr.get(16, 2),
        collected_at=_moment(spm.get(17) or obr.get(7)),
        test_code=code,
    )
    if "\ufffd" in order.model_dump_json():
        text = "A name or number is not UTF-8. Name its character set in MSH-18, such as 8859/1."
        raise ContentError(Condition.data, text)
    return Request(action, order, bool(own.value))


def requests(message: Message, codes: Sequence[str]) -> list[Request]:
    """Those for this test. The message may ask other instruments for other tests as well."""
    _check_header(message.header)
    patient, found = _patient(message), []
    refusal = ContentError(Condition.sequence, "The message has no ORC segment.")
    for group in _groups(message):
        try:
            code = malaria_code((group.obr.get(4), group.obr.get(4, 4)), codes)
        except OtherTestError as error:
            refusal = ContentError(Condition.table, str(error))
        else:
            found.append(_request(group, code, patient))
    if not found:
        raise refusal
    return found
