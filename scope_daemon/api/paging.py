"""Long lists, a page at a time."""

from typing import Annotated, TypeVar

from fastapi import Query
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

Row = TypeVar("Row")
Cursor = Annotated[
    str | None, Query(pattern=r"^[0-9]{1,15}$", description="`next_cursor` of the page before.")
]
Limit = Annotated[int, Query(ge=1, le=500)]


def newest_first(
    session: Session,
    query: Select[Row],
    key: InstrumentedAttribute[int],
    limit: int,
    cursor: str | None,
) -> tuple[list[Row], str | None]:
    """One page of rows, and the cursor of the next if there is one."""
    query = query.where(key < int(cursor)) if cursor else query
    rows = list(session.scalars(query.order_by(key.desc()).limit(limit + 1)))
    return rows[:limit], str(getattr(rows[limit - 1], key.key)) if len(rows) > limit else None
