"""The errors that users are meant to read."""

from collections.abc import Sequence
from typing import Any, Protocol


class Invalid(Protocol):
    """pydantic's validation error, or FastAPI's."""

    def errors(self) -> Sequence[Any]: ...


class ScopeError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy.

    `field` is the key of a request that is to be mended, where there is one.
    """

    def __init__(self, message: str = "", *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


def explain(error: Invalid) -> str:
    """Say in one line which keys are wrong, and why."""
    plain = {"extra_forbidden": "is not a known key (check its spelling)", "missing": "is missing"}
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))} "
        f"{plain.get(fault['type'], 'is wrong: ' + fault['msg'].removeprefix('Value error, '))}"
        for fault in error.errors()[:5]
    ).strip()


class WrongFieldError(ScopeError, ValueError):
    """For a validator of several keys together, to say which of them is to be mended."""


class NotFoundError(ScopeError):
    pass


class ConflictError(ScopeError):
    """The request is sound, but not in the state that things are in."""


class StaleError(ConflictError):
    """The caller has not seen someone else's change."""


class UnavailableError(ScopeError):
    """The request is sound, but a part of the daemon is not working."""
