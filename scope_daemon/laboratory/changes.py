"""A change to a record that someone else may have changed since it was read."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from scope_daemon.errors import StaleError
from scope_daemon.text import Input


class Change(Input):
    seen: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """Values as the caller last read them. If one is different by now, the answer is 409."""

    def require_unchanged(self, stored: Mapping[str, Any]) -> None:
        """Call it in the transaction that writes, so that no other change can come between."""
        if any(stored.get(key) != value for key, value in self.seen.items()):
            raise StaleError("Someone else has changed this. Look at their changes, and try again.")
