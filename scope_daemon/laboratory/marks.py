"""Mark a parasite that the gallery does not show."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.cells import CELL, Cells, Label, is_red
from scope_daemon.clinical.actions import Action, Role
from scope_daemon.clinical.report import Version
from scope_daemon.clinical.review import Decision
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory import fields, gallery
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import (
    begun,
    find_for,
    require_not_first,
)
from scope_daemon.laboratory.review import ReviewView, view
from scope_daemon.storage.tables import Scan, ShownCell
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input

Photographer = Callable[[fields.Source, float, float], tuple[bytes, bool]]
"""Gives the picture of a place in a field, and whether there is only bare glass."""


class NewMark(Input):
    version: Version
    field: Annotated[int, Field(ge=0, le=10**9)]
    x_um: Annotated[float, Field(ge=0, le=1e6)]
    y_um: Annotated[float, Field(ge=0, le=1e6)]
    decision: Literal["confirmed", "gametocyte", "unsure"] = "confirmed"


def _cell_at(session: Session, scan: Scan, mark: NewMark) -> tuple[int, Cells]:
    """The counted red cell under a mark, so that a cell with two parasites is marked once.

    Where the model counted none, the mark stands for itself, under a number made of its place.
    """
    row = fields.field_row(session, scan.analysis, mark.field)
    if mark.x_um > row.report["width_um"] or mark.y_um > row.report["height_um"]:
        raise ScopeError("The mark lies outside the field.")
    cells = fields.cells_of(row)
    away = np.hypot(
        (cells["x_um"] - mark.x_um) / cells["width_um"],
        (cells["y_um"] - mark.y_um) / cells["height_um"],
    )
    away[~is_red(cells)] = np.inf
    if len(away) and away.min() < 0.6:
        return int(away.argmin()), cells[away.argmin()]
    number = -1 - int(mark.y_um / 8) * 200_000 - int(mark.x_um / 8)
    box = (mark.x_um, mark.y_um, fields.CELL_UM, fields.CELL_UM)
    return number, np.array((mark.field, *box, Label.healthy, 0), CELL)


def add_mark(
    lab: Laboratory, scan_id: str, mark: NewMark, actor: str, role: Role, photograph: Photographer
) -> ReviewView:
    with lab.store.read() as session:
        scan = find_for(session, scan_id, Action.decide, mark.version)
        require_not_first(scan, actor)
        number, cell = _cell_at(session, scan, mark)
        source = fields.source_in(session, lab, scan, mark.field)
    jpeg, bare = photograph(source, float(cell["x_um"]), float(cell["y_um"]))
    if bare and number < 0:
        raise ScopeError("There is only bare glass at the mark. Put it on the cell.")
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.decide, mark.version)
        place = {"analysis": begun(scan)[1].id, "field": mark.field, "cell": number}
        shown = session.scalar(select(ShownCell).filter_by(**place)) or ShownCell(
            **place,
            stratum=gallery.SPARE,
            flagged=bool(cell["label"] == Label.infected),
            # A cell that was picked by eye must never be drawn into the random sample.
            draw=1,
            **{name: float(cell[name]) for name in ("x_um", "y_um", "score")},
            jpeg=jpeg,
        )
        session.add(shown)
        session.flush()
        gallery.set_decisions(session, scan, {shown.id: Decision(mark.decision)}, actor)
        audit(
            session, actor, "mark", scan.id, cell=shown.id, **mark.model_dump(exclude={"version"})
        )
        return view(session, lab, scan, role)
