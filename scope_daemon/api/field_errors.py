"""Which keys of a request are wrong, in words that can stand beside a form's field."""

from typing import Any

from pydantic import BaseModel

from scope_daemon.errors import Invalid, WrongFieldError

MOST = 20
_WORDS = {
    "missing": "fill this in",
    "string_too_short": "use {min_length} or more characters",
    "string_too_long": "use {max_length} or fewer characters",
    "string_pattern_mismatch": "this has characters that it cannot hold",
    "greater_than": "enter more than {gt:,.15g}",
    "greater_than_equal": "enter {ge:,.15g} or more",
    "less_than": "enter less than {lt:,.15g}",
    "less_than_equal": "enter {le:,.15g} or less",
    "int_type": "enter a whole number",
    "int_parsing": "enter a whole number",
    "int_from_float": "enter a whole number",
    "ip_any_address": "enter an IP address, such as 192.0.2.7",
    "url_parsing": "enter a whole address, such as https://lis.example/fhir",
}


class FieldError(BaseModel, use_attribute_docstrings=True):
    field: str
    """Empty if the fault lies in several keys together."""
    message: str
    inside: list[str] = []
    """The keys that lead from `field` to the wrong value."""


def _field_error(fault: dict[str, Any]) -> FieldError:
    field, *inside = fault["loc"][1:] or [""]
    if isinstance(cause := fault.get("ctx", {}).get("error"), WrongFieldError):
        field = field or cause.field
    words = fault["msg"].removeprefix("Value error, ").removesuffix(".")
    if known := _WORDS.get(fault["type"]):
        words = known.format(**fault.get("ctx", {}))
    if inside:
        place = (f"line {part + 1}" if isinstance(part, int) else part for part in inside)
        words = f"{', '.join(place).replace('_', ' ')}: {words}"
    message = f"{words[:1].upper()}{words[1:]}."
    field, message, *inside = (
        str(part).encode(errors="replace").decode() for part in (field, message, *inside)
    )
    return FieldError(field=field, message=message, inside=inside)


def field_errors(error: Invalid) -> list[FieldError]:
    return [_field_error(fault) for fault in error.errors()[:MOST]]
