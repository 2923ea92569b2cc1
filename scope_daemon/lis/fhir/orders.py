"""A ServiceRequest as an order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Literal
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from scope_daemon.clinical.orders import Order
from scope_daemon.errors import ScopeError
from scope_daemon.lis import ordering
from scope_daemon.lis.ordering import RECORD_NUMBERS, full_name, make_order, malaria_code, preferred

RESOURCE_ID = "RI"
"""The type of a number that is only a server's id for a resource, and no record number."""
ORDERS = ("order", "original-order", "reflex-order", "filler-order", "instance-order")
_ID = r"[A-Za-z0-9._-]{1,64}"
_LITERAL = re.compile(rf"(?:(https?://\S+)/)?([A-Z][A-Za-z]+)/({_ID})(?:/_history/{_ID})?/?")
_CONDITIONAL = re.compile(r"[A-Za-z]+\?identifier=(?:([^|&]*)\|)?([^|&,]+)")


class Element(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Coding(Element):
    code: str | None = None


class CodeableConcept(Element):
    coding: list[Coding] = []

    @property
    def codes(self) -> list[str]:
        return [each.code for each in self.coding if each.code]


class Assigner(Element):
    display: str | None = None


class Identifier(Element):
    use: str | None = None
    type: CodeableConcept = CodeableConcept()
    system: str | None = None
    value: str | None = None
    assigner: Assigner = Assigner()

    def whole(self) -> ordering.IssuedNumber:
        return ordering.IssuedNumber.of(
            self.value,
            name=self.assigner.display,
            system=self.system,
            system_type=self.system and "URI",
            id_type=next(iter(self.type.codes), None),
        )


class Reference(Element):
    reference: str | None = None
    identifier: Identifier = Identifier()
    display: str | None = None


class Collection(Element):
    collected_date_time: str | None = None


class HumanName(Element):
    use: str | None = None
    text: str | None = None
    family: str | None = None
    given: list[str] = []


class Contained(Element):
    """Any resource. An Organization's name is a string."""

    id: str | None = None
    identifier: list[Identifier] = []
    accession_identifier: Identifier = Identifier()
    collection: Collection = Collection()
    name: list[HumanName] | str = []
    birth_date: str | None = None

    @property
    def called(self) -> str | None:
        if isinstance(self.name, str):
            return self.name
        name = min(self.name, key=lambda each: each.use != "official", default=HumanName())
        return full_name(name.family, *name.given) or name.text

    @property
    def born(self) -> date | None:
        """A year alone is no date of birth."""
        with suppress(ValueError):
            return date.fromisoformat(self.birth_date or "")
        return None

    @property
    def collected(self) -> datetime | None:
        if not (text := self.collection.collected_date_time):
            return None
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            return moment.astimezone(moment.tzinfo)
        raise ScopeError("collectedDateTime must be a whole date, such as 2027-01-31T09:30:00Z.")


def _best(identifiers: list[Identifier], types: Sequence[str | None]) -> ordering.IssuedNumber:
    current = [each for each in identifiers if each.use != "old"]
    current.sort(key=lambda each: each.use not in ("usual", "official"))
    return preferred((each.whole() for each in current), types)


def _link(target: Reference, kind: str) -> str | None:
    """The reference without its version, if it is to a resource on a server."""
    if not (found := _LITERAL.fullmatch(target.reference or "")):
        return None
    if found[2] != kind:
        raise ScopeError(f"The order refers to a {found[2]} where a {kind} belongs.")
    return "/".join(filter(None, found.groups()))


class ServiceRequest(Element):
    """The parts of a FHIR R4 ServiceRequest that are read. The rest is ignored."""

    resource_type: Literal["ServiceRequest"]
    id: str | None = None
    status: Literal["active"]
    intent: str = "order"
    do_not_perform: bool = False
    modifier_extension: list[dict[str, object]] = []
    code: CodeableConcept = CodeableConcept()
    identifier: list[Identifier] = []
    specimen: Annotated[list[Reference], Field(min_length=1, max_length=1)]
    subject: Reference = Reference()
    encounter: Reference = Reference()
    requester: Reference = Reference()
    contained: list[Contained] = []

    def _inside(self, target: Reference) -> Contained:
        found = (part for part in self.contained if f"#{part.id}" == target.reference)
        return next(found, Contained())

    def _number(self, target: Reference, types: Sequence[str | None]) -> ordering.IssuedNumber:
        part = self._inside(target)
        given = [target.identifier, part.accession_identifier]
        if search := _CONDITIONAL.fullmatch(unquote(target.reference or "")):
            given.append(Identifier(system=search[1] or None, value=search[2]))
        own = _best(given, ())
        return own if own.value else _best(part.identifier, types)

    def _number_or_id(
        self, target: Reference, kind: str, types: Sequence[str | None]
    ) -> ordering.IssuedNumber:
        if (number := self._number(target, types)).value or not target.reference:
            return number
        if link := _link(target, kind):
            server, _, own_id = link.rpartition(f"{kind}/")
            return ordering.IssuedNumber.of(
                own_id,
                name="FHIR",
                system=server.rstrip("/") or None,
                system_type="URI" if server else None,
                id_type=RESOURCE_ID,
            )
        if self._inside(target).id is None:
            raise ScopeError(f"The reference to the {kind} leads nowhere. Give it an identifier.")
        return number

    def _check(self) -> None:
        if self.intent not in ORDERS:
            raise ScopeError(f"A request with the intent '{self.intent[:64]}' is no order.")
        if self.do_not_perform:
            raise ScopeError("A request with doNotPerform is no order.")
        if self.modifier_extension:
            raise ScopeError("A modifierExtension may change the request's meaning. Leave it out.")

    def order(self, codes: Sequence[str]) -> Order:
        self._check()
        test_code = malaria_code(self.code.codes, codes)
        if not (specimen := self._number(self.specimen[0], ("ACSN",))).value:
            raise ScopeError(
                "specimen needs an identifier, or must refer to a contained Specimen with one."
            )
        links = {
            "patient": _link(self.subject, "Patient"),
            "encounter": _link(self.encounter, "Encounter"),
            "specimen": _link(self.specimen[0], "Specimen"),
            "request": _link(
                Reference(reference=self.id and f"ServiceRequest/{self.id}"), "ServiceRequest"
            ),
        }
        patient, asker = self._inside(self.subject), self.requester
        asker_id = (found := _LITERAL.fullmatch(asker.reference or "")) and found[3]
        return make_order(
            **specimen.under("specimen_id"),
            **_best(self.identifier, ("PLAC", None)).under("order_number"),
            **self._number_or_id(self.subject, "Patient", RECORD_NUMBERS).under("patient_id"),
            **self._number_or_id(self.encounter, "Encounter", ("VN",)).under("visit"),
            patient_name=patient.called or self.subject.display,
            birth_date=patient.born,
            requester=asker.display
            or self._inside(asker).called
            or asker.identifier.value
            or asker_id,
            collected_at=self._inside(self.specimen[0]).collected,
            test_code=test_code,
            links=links if any(links.values()) else None,
        )
