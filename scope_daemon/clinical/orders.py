"""What is asked of a scan."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, StrictBool

from scope_daemon.clinical.identity import Issuer, Patient
from scope_daemon.recording.folder import MAX_FIELDS
from scope_daemon.text import Input, LongName, Name, Percent


class Simulation(Input):
    parasitemia_percent: Percent = 2
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    blast_percent: Percent = 0


class Links(Input):
    """The ordering FHIR server's own references, such as Patient/17, for the result to link to."""

    patient: LongName | None = None
    encounter: LongName | None = None
    request: LongName | None = None
    specimen: LongName | None = None


class Details(Patient):
    """What an order says of its specimen. All of it can be mended later."""

    rbc_per_ul: Annotated[float, Field(ge=200_000, le=15_000_000)] | None = None
    """The patient's red cells in a microlitre, such as 4500000."""
    order_number: Name | None = None
    order_number_issuer: Issuer | None = None
    specimen_id_issuer: Issuer | None = None
    visit: Name | None = None
    visit_issuer: Issuer | None = None
    requester: Name | None = None
    collected_at: AwareDatetime | None = None
    test_code: Name | None = None
    """The code under which the test was ordered."""
    links: Links | None = None
    control: Literal["negative", "positive"] | None = None
    control_lot: Name | None = None


class Order(Details):
    specimen_id: Name
    fields: Annotated[int, Field(ge=1, le=MAX_FIELDS, strict=True)] | None = None
    """Without it, the scan goes on until it has its target of cells."""
    colour: StrictBool = True
    """Take a red and a blue frame of each field. Without them, more parasites are missed."""
    replaces: Name | None = None
    """The id of the scan that this one repeats."""
    simulation: Simulation | None = None
