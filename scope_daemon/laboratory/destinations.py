"""Where signed results go."""

import ipaddress
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AnyUrl, Field, StringConstraints, UrlConstraints, model_validator

from scope_daemon.clinical.result import Result
from scope_daemon.errors import WrongFieldError
from scope_daemon.text import Input, Name

Secret = Annotated[str, StringConstraints(pattern=r"^([!-~]([ -~]*[!-~])?)?$", max_length=4096)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class Code(Input):
    system: Annotated[str, StringConstraints(pattern=r"^[!-~]{1,200}$")]
    code: Annotated[str, StringConstraints(pattern=r"^[!-~]{1,64}$")]


class Dialect(Input):
    """How results are written for one system."""

    sending_application: Name = "scope-daemon"
    sending_facility: Name | None = None
    receiving_application: Name | None = None
    receiving_facility: Name | None = None
    patient_id_authority: Name | None = None
    """The issuer of patients' numbers, where the order names none."""
    enterer: Name | None = None
    provider: Name | None = None
    location: Name | None = None
    form: Name | None = None
    """The id or UUID of the OpenMRS form that gives an encounter its type."""
    time_zone: ZoneInfo | None = None
    """The zone of HL7 times, such as Africa/Nairobi. Without it they are in this machine's."""
    codes_as_text: bool = False
    """Send coded answers as their words, for a system that does not read codes."""
    notes_as_observation: bool = False
    """Send comments as an observation, for a system that drops notes or takes only short ones."""
    codes: dict[Name, Code | None] = Field(default_factory=dict, max_length=100)
    """Our name of an observation or an answer, to the destination's code. Null leaves one out."""
    only_mapped: bool = False
    """Send only the observations in `codes`, for a system that refuses a code it does not know."""

    @property
    def opens_encounters(self) -> bool:
        """Such a system takes a visit's number for its own key, whoever's encounter that is."""
        return bool(self.provider and self.location)

    @model_validator(mode="after")
    def _enough_for_a_form(self) -> Self:
        if self.form and not (self.opens_encounters and self.enterer and self.patient_id_authority):
            raise WrongFieldError(
                "a form needs a provider, a location, an enterer and the patients' authority",
                field="form",
            )
        return self


class Destination(Dialect):
    kind: Literal["fhir", "hl7", "webhook"]
    url: Annotated[
        AnyUrl,
        UrlConstraints(allowed_schemes=["http", "https", "mllp", "mllps"], host_required=True),
    ]
    """A FHIR server's base, a webhook's address, or mllp://host:port (mllps with TLS)."""
    authorization: Secret | None = None
    """The Authorization header, for HTTP. It is never given back."""
    secret: Secret | None = None
    """The key that signs a webhook. It is never given back."""
    ca_pem: Annotated[str, StringConstraints(max_length=20_000)] | None = None
    """The certificate to trust, if the system's do not cover the destination."""
    allow_clear_text: bool = False
    test: bool = False
    """Only a test destination gets simulated results."""
    takes_research_use: bool = False
    keeps_orders: bool | None = None
    """Whether FHIR orders come from this server, so that their Patient/17 is its Patient/17.

    Unless it is said, that is taken for granted only while all FHIR destinations share a host.
    """

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if (self.kind == "hl7") != self.url.scheme.startswith("mllp"):
            raise WrongFieldError(
                "HL7 needs an mllp or mllps address, and the other kinds http or https", field="url"
            )
        if self.kind == "hl7" and not self.url.port:
            raise WrongFieldError("an MLLP address needs a port", field="url")
        if self.url.username or self.url.password:
            raise WrongFieldError(
                "put credentials in authorization, not in the address", field="url"
            )
        if not (
            self.url.scheme.endswith("s")
            or self.allow_clear_text
            or is_loopback(self.url.host or "")
        ):
            raise WrongFieldError(
                "results would cross the network in clear text: use TLS, or set allow_clear_text",
                field="url",
            )
        return self

    def why_not(self, result: Result) -> str | None:
        """The kind of result that this is, if the destination does not take that kind."""
        if result.simulated and not self.test:
            return "simulated results"
        if result.research_use_only and not self.takes_research_use:
            return "results for research use"
        return None
