"""What every route does in reading an order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from scope_daemon.clinical.identity import Issuer
from scope_daemon.clinical.orders import Order
from scope_daemon.errors import ScopeError, explain
from scope_daemon.text import fold

RECORD_NUMBERS = ("MR", "MRN", "PI", "PT", None)
"""The types of HL7 table 0203 under which a hospital files its patients, the surest first."""


class OtherTestError(ScopeError):
    pass


class IssuedNumber(NamedTuple):
    value: str | None = None
    issuer: Issuer | None = None

    @classmethod
    def of(cls, value: str | None, **issuer: str | None) -> "IssuedNumber":
        try:
            return cls(value, Issuer(**issuer) if value and any(issuer.values()) else None)
        except ValidationError as error:
            raise ScopeError(f"The issuer of a number is wrong: {explain(error)}.") from None

    def under(self, key: str) -> dict[str, object]:
        return {key: self.value, f"{key}_issuer": self.issuer}


def preferred(identifiers: Iterable[IssuedNumber], types: Sequence[str | None]) -> IssuedNumber:
    """The first of the best type. One of any other type is better than none."""

    def rank(identifier: IssuedNumber) -> int:
        kind = identifier.issuer.id_type if identifier.issuer else None
        return types.index(kind) if kind in types else len(types)

    return min((each for each in identifiers if each.value), key=rank, default=IssuedNumber())


def malaria_code(given: Iterable[str | None], taken: Sequence[str]) -> str | None:
    """Which of an order's codes asks for this test. An order with no code is for this test."""
    codes = [code for code in given if code]
    ours = next((code for code in codes if fold(code) in map(fold, taken)), None)
    if codes and not ours:
        raise OtherTestError(f"The test code {codes[0][:64]} is not in the setting order_codes.")
    return ours


def full_name(family: str | None, *given: str | None) -> str | None:
    return ", ".join(filter(None, (family, " ".join(filter(None, given))))) or None


def make_order(**values: object) -> Order:
    try:
        return Order.model_validate({k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        raise ScopeError(f"The order cannot be taken: {explain(error)}.") from None
