"""A scan's white cells, and a reviewer's moves of them from one kind to another."""

from collections.abc import Mapping

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.cells import WhiteKind
from scope_daemon.clinical.actions import Action
from scope_daemon.clinical.differential import Differential, differential
from scope_daemon.errors import NotFoundError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.gallery import WHITE_CELL, cells_in
from scope_daemon.laboratory.records import begun, find, find_for, revise
from scope_daemon.storage.tables import Analysis, Scan, ShownCell
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input


class WhiteCellView(BaseModel, from_attributes=True, use_attribute_docstrings=True):
    id: int
    lot: str = WHITE_CELL
    field: int
    x_um: float
    y_um: float
    score: float | None
    """The likeness to a blast, from 0 to 1. It is never a diagnosis."""
    kind: WhiteKind | None
    """What the model names it."""
    reason: str | None
    """Why it has no score."""
    decision: WhiteKind | None
    """What a reviewer names it, which counts in place of `kind`."""
    decided_by: str | None


class Move(Input):
    kind: WhiteKind | None
    """Null gives the cell back to the model's kind."""


def _kind(word: str | None) -> WhiteKind | None:
    return WhiteKind(word) if word else None


def differential_of(session: Session, analysis: Analysis) -> Differential | None:
    query = select(ShownCell.kind, ShownCell.decision)
    rows = session.execute(query.filter_by(analysis=analysis.id, stratum=WHITE_CELL))
    return differential((_kind(kind), _kind(moved)) for kind, moved in rows)


def moves_in(session: Session, analysis: Analysis) -> dict[int, str]:
    cells = cells_in(session, analysis, (WHITE_CELL,))
    return {cell.id: cell.decision for cell in cells if cell.decision}


def put_back(session: Session, scan: Scan, signed: Mapping[str, str], signer: str) -> None:
    """Undo the moves since a signature, given the decisions that it kept."""
    for cell in cells_in(session, begun(scan)[1], (WHITE_CELL,)):
        if cell.decision != (then := signed.get(str(cell.id))):
            cell.decision, cell.decided_by = then, then and signer


def list_cells(lab: Laboratory, scan_id: str) -> list[WhiteCellView]:
    with lab.store.read() as session:
        analysis = find(session, scan_id).analysis
        cells = cells_in(session, analysis, (WHITE_CELL,)) if analysis else []
        return [WhiteCellView.model_validate(cell) for cell in cells]


def move(lab: Laboratory, scan_id: str, cell_id: int, to: Move, actor: str) -> WhiteCellView:
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.decide)
        cell = session.get(ShownCell, cell_id)
        if not (cell and cell.analysis == begun(scan)[1].id and cell.stratum == WHITE_CELL):
            raise NotFoundError("This scan has no such white cell.")
        cell.decision, cell.decided_by = to.kind, to.kind and actor
        revise(session, scan)
        audit(session, actor, "move white cell", scan.id, cell=cell.id, kind=to.kind)
        return WhiteCellView.model_validate(cell)
