"""An analysis's cells with pictures: which are shown, and the decisions on them."""

from collections.abc import Mapping

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.result import Tally, unmistakable
from scope_daemon.clinical.review import (
    SAMPLE,
    Decision,
    Decisions,
    Review,
    Shown,
    Stratum,
    changed,
    places_for_the_best,
)
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory.records import begun, revise
from scope_daemon.storage.tables import Analysis, Scan, ShownCell

SPARE, WHITE_CELL = "spare", "white_cell"
STRATA = tuple(Stratum)


def cells_in(
    session: Session, analysis: Analysis, strata: tuple[str, ...] = STRATA
) -> list[ShownCell]:
    """Stratum by stratum, and the best first, but the sample as it was drawn."""
    query = select(ShownCell).filter_by(analysis=analysis.id).where(ShownCell.stratum.in_(strata))
    return sorted(
        session.scalars(query),
        key=lambda cell: (
            strata.index(cell.stratum),
            cell.draw if cell.stratum == Stratum.sample else -(cell.score or 0),
            cell.id,
        ),
    )


def _set_aside(cell: ShownCell) -> None:
    """Outside the best and the sample, a cell is shown only while it has a decision."""
    by_hand = Stratum.other if cell.flagged else Stratum.marked
    cell.stratum = by_hand if cell.decision else SPARE


def choose(session: Session, analysis: Analysis, tally: Tally) -> None:
    """Choose the best and the sample. When fields were added, the decisions so far are kept."""
    cells = [cell for cell in cells_in(session, analysis, (*STRATA, SPARE)) if cell.cell >= 0]
    cells.sort(key=lambda cell: (not cell.flagged, -(cell.score or 0), cell.id))
    places = places_for_the_best(tally.red_cells, unmistakable(tally))
    rest = sorted((cell for cell in cells[places:] if cell.flagged), key=lambda cell: cell.draw)
    for cell in cells:
        _set_aside(cell)
    for stratum, chosen in ((Stratum.top, cells[:places]), (Stratum.sample, rest[:SAMPLE])):
        for cell in chosen:
            cell.stratum = stratum


def drop_spare_pictures(session: Session, scan: Scan) -> None:
    """They are kept only so that a scan can be extended, and a signed one cannot."""
    signed = {int(cell) for report in scan.reports for cell in report.decisions}
    session.execute(
        delete(ShownCell)
        .filter_by(stratum=SPARE)
        .where(ShownCell.analysis.in_([a.id for a in scan.analyses]), ShownCell.id.not_in(signed))
    )


def review_of(session: Session, analysis: Analysis, tally: Tally) -> Review:
    columns = select(ShownCell.stratum, ShownCell.flagged, ShownCell.decision)
    query = columns.where(ShownCell.analysis == analysis.id, ShownCell.stratum.in_(STRATA))
    return Review.of(tally.candidates, map(Shown._make, session.execute(query)))


def decisions_in(session: Session, analysis: Analysis) -> Decisions:
    return {c.id: Decision(c.decision) for c in cells_in(session, analysis) if c.decision}


def set_decisions(
    session: Session, scan: Scan, decisions: Mapping[int, Decision | None], actor: str
) -> None:
    """None takes a decision back, and with it a mark."""
    query = select(ShownCell).filter_by(analysis=begun(scan)[1].id)
    query = query.where(ShownCell.id.in_(decisions), ShownCell.stratum != WHITE_CELL)
    cells = {cell.id: cell for cell in session.scalars(query)}
    for number, decision in decisions.items():
        if (cell := cells.get(number)) is None:
            raise ScopeError(f"Cell {number} is not in this scan's gallery.")
        cell.decision, cell.decided_by = decision, decision and actor
        if cell.stratum not in (Stratum.top, Stratum.sample):
            _set_aside(cell)
    revise(session, scan)


def replace_decisions(session: Session, scan: Scan, wanted: Decisions, actor: str) -> None:
    """A cell that has its wanted decision already keeps the name of whoever made it."""
    set_decisions(session, scan, changed(decisions_in(session, begun(scan)[1]), wanted), actor)
