"""A result is never stored until it is signed. It is derived whenever it is read."""

from sqlalchemy.orm import Session

from scope_daemon.clinical.result import Result, Tally, conclude
from scope_daemon.laboratory import gallery
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.policy import policy
from scope_daemon.laboratory.records import begun
from scope_daemon.laboratory.white_cells import differential_of
from scope_daemon.storage.store import is_writing
from scope_daemon.storage.tables import Analysis, Scan


def derive(
    session: Session, lab: Laboratory, scan: Scan, analysis: Analysis, for_signing: bool = False
) -> Result:
    """From the analysis, its decisions, the order and the settings, all as they are now."""
    chosen = policy(session, lab, analysis.model_sha256, begun(scan)[0].simulated)
    inputs = (chosen, scan.review_version, analysis.finished_at)
    # What a writer derives may yet be rolled back.
    remember = not (for_signing or is_writing(session))
    if remember and (known := lab.remembered.get(analysis.id)) and known[0] == inputs:
        return known[1]
    as_moved = {"differential": differential_of(session, analysis)}
    tally = Tally.model_validate(analysis.tally).model_copy(update=as_moved)
    review = gallery.review_of(session, analysis, tally)
    result = conclude(tally, chosen, review, scan.details.get("rbc_per_ul"), for_signing)
    if remember and not scan.reports:
        lab.remembered[analysis.id] = inputs, result
    return result
