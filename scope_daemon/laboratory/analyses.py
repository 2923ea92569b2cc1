"""A scan's analyses: the work that waits for them, and analysing a recording again."""

import time
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.analysis.reports import FieldAnalysis, Fitted, tally
from scope_daemon.clinical.actions import WITH_READERS, Action
from scope_daemon.clinical.result import Result
from scope_daemon.clinical.states import GIVEN_UP, Event, State
from scope_daemon.errors import ConflictError, NotFoundError
from scope_daemon.findings import Finding
from scope_daemon.laboratory import fields, gallery
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.derivation import derive
from scope_daemon.laboratory.lifecycle import move
from scope_daemon.laboratory.records import (
    begun,
    find,
    find_for,
    order_of,
    require_one_patient,
    revise,
    scans_numbered,
    standing,
)
from scope_daemon.storage.store import touch
from scope_daemon.storage.tables import Acquisition, Analysis, Scan
from scope_daemon.storage.trail import audit

RECORDED = (State.analysing, State.complete)


class AnalysisView(BaseModel, from_attributes=True, use_attribute_docstrings=True):
    id: int
    model_sha256: str
    current: bool
    """True of the one that is reviewed and signed."""
    pending: bool
    fields_done: int
    problem: str | None
    finished_at: datetime | None
    result: Result | None = None
    """Never the signed report, which no analysis changes."""


@dataclass(frozen=True)
class Work:
    scan_id: str
    analysis: int
    field: int | None
    """None if every field is done, and only the sum is left."""
    fitted: Fitted | None


def _add(session: Session, lab: Laboratory, scan: Scan, current: bool) -> None:
    scan.analyses.append(Analysis(model_sha256=lab.model.sha256, current=current))
    session.flush()


def use_the_model(session: Session, lab: Laboratory, scan: Scan) -> None:
    """Have the scan's fields analysed by the daemon's model. One result never mixes two."""
    analysis = scan.analysis
    if analysis and analysis.model_sha256 != lab.model.sha256 and analysis.finished_at is None:
        fields.forget_from(session, analysis, 0)
        analysis.model_sha256 = lab.model.sha256
    if analysis and analysis.model_sha256 == lab.model.sha256:
        analysis.pending, analysis.problem = True, None
        return
    if analysis:
        analysis.current = analysis.pending = False
    _add(session, lab, scan, current=True)


def next_work(lab: Laboratory) -> Work | None:
    """Scans that people wait for come first, and then the oldest."""
    ready = (Analysis.fields_done < Acquisition.fields_recorded) | Scan.state.in_(RECORDED)
    query = select(Scan.id, Analysis, Acquisition.fields_recorded).select_from(Analysis)
    query = query.join(Scan).join(Acquisition)
    query = query.where(Analysis.pending, Scan.state.not_in(GIVEN_UP), ready)
    with lab.store.read() as session:
        row = session.execute(query.order_by(~Analysis.current, Scan.number).limit(1)).first()
        if row is None:
            return None
        scan_id, analysis, recorded = row
        field = analysis.fields_done if analysis.fields_done < recorded else None
        fitted = Fitted.model_validate(analysis.fitted) if analysis.fitted else None
        return Work(scan_id, analysis.id, field, fitted)


def _shortfall(made: Acquisition, red_cells: int) -> list[Finding]:
    if made.fields_asked and made.fields_recorded < made.fields_asked:
        message = (
            f"Only {made.fields_recorded} of the {made.fields_asked} fields that were asked for "
            "were found."
        )
    elif made.target_cells and red_cells < made.target_cells:
        message = (
            f"The scan ended with {red_cells:,} red cells, short of its target of "
            f"{made.target_cells:,}."
        )
    else:
        return []
    return [Finding(code="shortfall", message=message)]


def sum_up(session: Session, lab: Laboratory, scan: Scan, analysis: Analysis) -> None:
    made, again = begun(scan)[0], any(other.finished_at for other in scan.analyses)
    notes = _shortfall(made, analysis.red_cells)
    total = tally(fields.reports_of(session, analysis), made.simulated, lab.model, notes)
    analysis.tally, analysis.finished_at = total.model_dump(mode="json"), time.time()
    analysis.pending = False
    gallery.choose(session, analysis, total)
    if analysis.current:
        move(session, scan, Event.complete, "analysis")
        if again:
            revise(session, scan)


def record(lab: Laboratory, work: Work, found: FieldAnalysis | None) -> None:
    """A field's cells commit with its done mark, and the last field's with the result."""
    with lab.store.write() as session:
        scan, analysis = find(session, work.scan_id), session.get_one(Analysis, work.analysis)
        if scan.state in GIVEN_UP:
            return
        if found and found.report.number == analysis.fields_done < begun(scan)[0].fields_recorded:
            fields.keep(session, analysis, found)
        if scan.state in RECORDED and analysis.fields_done == begun(scan)[0].fields_recorded:
            sum_up(session, lab, scan, analysis)
        touch(session, scan.id)


def give_up(lab: Laboratory, work: Work, problem: str) -> None:
    with lab.store.write() as session:
        scan, analysis = find(session, work.scan_id), session.get_one(Analysis, work.analysis)
        analysis.pending, analysis.problem = False, problem
        if analysis.current and scan.state not in GIVEN_UP:
            move(session, scan, Event.fail, "analysis", f"Analysis failed: {problem}")


def _views(session: Session, lab: Laboratory, scan: Scan) -> list[AnalysisView]:
    return [
        AnalysisView.model_validate(analysis).model_copy(
            update={"result": analysis.finished_at and derive(session, lab, scan, analysis)}
        )
        for analysis in scan.analyses
    ]


def list_analyses(lab: Laboratory, scan_id: str) -> list[AnalysisView]:
    with lab.store.read() as session:
        return _views(session, lab, find(session, scan_id))


def analyse_again(lab: Laboratory, scan_id: str, actor: str) -> list[AnalysisView]:
    """A failed scan goes on where it stopped. A complete one gets an analysis beside its own."""
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.reanalyse)
        if scan.state == State.failed:
            order = order_of(scan)
            require_one_patient(others := scans_numbered(session, order.specimen_id), order)
            if others[-1] is not scan:
                raise ConflictError("This specimen has been ordered again since. Use that scan.")
            use_the_model(session, lab, scan)
            move(session, scan, Event.retry, actor)
            if not begun(scan)[0].finished:
                move(session, scan, Event.interrupt, actor, "The recording was not finished.")
        elif not any(analysis.pending for analysis in scan.analyses):
            _add(session, lab, scan, current=False)
            audit(session, actor, "analyse again", scan.id, model=lab.model.sha256)
        return _views(session, lab, scan)


def adopt(lab: Laboratory, scan_id: str, analysis_id: int, actor: str) -> list[AnalysisView]:
    """Make this the analysis that is reviewed and signed. Each keeps its own decisions."""
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.decide)
        if standing(scan).with_readers:
            raise ConflictError(WITH_READERS)
        if (chosen := next((a for a in scan.analyses if a.id == analysis_id), None)) is None:
            raise NotFoundError("The scan has no such analysis.")
        if not chosen.tally or chosen.tally["fields_recorded"] < begun(scan)[0].fields_recorded:
            raise ConflictError("That analysis does not cover all of the scan's fields.")
        for analysis in scan.analyses:
            analysis.current = analysis is chosen
        revise(session, scan)
        audit(session, actor, "adopt analysis", scan.id, model=chosen.model_sha256)
        return _views(session, lab, scan)
