"""Control slides: their verdicts, and the failures that hold patients' results."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import get_args

from pydantic import BaseModel
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.controls import Judgement, Kind, Lot, judge
from scope_daemon.clinical.result import Outcome, Result, Status
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.derivation import derive
from scope_daemon.laboratory.lots import find_lot
from scope_daemon.laboratory.policy import own_false_positive_rate
from scope_daemon.laboratory.records import begun, standing
from scope_daemon.performance import Rate
from scope_daemon.storage.tables import Acquisition, Scan

LISTED = 200


class Control(Judgement, frozen=True):
    scan_id: str
    specimen_id: str
    kind: Kind
    lot: Lot | None
    scanned_at: datetime
    finished_at: datetime | None
    red_cells: int
    candidates: int
    flagged: Rate
    outcome: Outcome
    status: Status


class Controls(BaseModel, use_attribute_docstrings=True):
    items: list[Control]
    """The latest, newest first."""
    failing: list[Control]
    """The failures that no later control of the same kind has answered with a pass."""
    own_false_positive_rate: float | None
    """Null until five negative controls have been signed `not_detected`."""


def judged(session: Session, lab: Laboratory, scan: Scan) -> Control | None:
    """None unless the scan is a control that has a result."""
    if scan.control not in get_args(Kind) or not (status := standing(scan).status):
        return None
    acquisition, analysis = begun(scan)
    if signed := [report for report in scan.reports if report.status != "voided"]:
        result = Result.model_validate(signed[-1].content)
    else:
        result = derive(session, lab, scan, analysis)
    kind: Kind = "positive" if scan.control == "positive" else "negative"
    lot = find_lot(session, scan.details.get("control_lot"))
    about = {
        "scan_id": scan.id,
        "specimen_id": scan.details["specimen_id"],
        "kind": kind,
        "status": status,
        "lot": lot,
        "scanned_at": acquisition.started_at,
        "finished_at": scan.finished_at,
        "candidates": result.review.candidates,
        "flagged": Rate.of(result.review.candidates, result.red_cells),
    }
    judgement = judge(kind, lot, result, voided=status == "voided")
    return Control.model_validate(dict(result) | dict(judgement) | about)


def newest_first(
    session: Session, lab: Laboratory, simulated: bool, *conditions: ColumnElement[bool]
) -> Iterator[Control]:
    """Whichever model read them, since a failure may be the instrument's or the stain's."""
    query = select(Scan).join(Acquisition).where(Scan.control.is_not(None), *conditions)
    query = query.where(Acquisition.simulated == simulated)
    query = query.order_by(Acquisition.started_at.desc()).execution_options(yield_per=10)
    with session.scalars(query) as scans:
        yield from filter(None, (judged(session, lab, scan) for scan in scans))


def failing(lab: Laboratory, simulated: bool, before: float = float("inf")) -> list[Control]:
    """Of each kind, the latest control to pass or fail, if it failed.

    It reads by itself, as only a reader may use the results that are remembered.
    """
    found = []
    with lab.store.read() as session:
        for kind in get_args(Kind):
            earlier = (Scan.control == kind, Acquisition.started_at < before)
            controls = newest_first(session, lab, simulated, *earlier)
            last = next((c for c in controls if c.verdict in ("passed", "failed")), None)
            if last and last.verdict == "failed":
                found.append(last)
    return found


def list_controls(lab: Laboratory) -> Controls:
    with lab.store.read() as session:
        return Controls(
            items=list(islice(newest_first(session, lab, lab.simulated), LISTED)),
            failing=failing(lab, lab.simulated),
            own_false_positive_rate=own_false_positive_rate(
                session, lab.model.sha256, lab.simulated
            ),
        )
