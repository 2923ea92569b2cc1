"""The policy that a result follows: settings, validation, and what negative controls showed."""

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.clinical.result import Outcome, Policy
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import IS_LATEST
from scope_daemon.laboratory.settings import settings_in
from scope_daemon.performance import Rate
from scope_daemon.storage.tables import Acquisition, Analysis, Document, Scan, SignedReport

CONTROLS_NEEDED = 5
CONTROLS_USED = 20


class Validation(BaseModel):
    by: str
    at: datetime
    note: str
    comparison: str | None = None
    """The id of the method comparison that it cites."""


def validation_name(model_sha256: str, simulated: bool) -> str:
    return f"validation/{'simulated' if simulated else 'real'}/{model_sha256}"


def validation(session: Session, model_sha256: str, simulated: bool) -> Validation | None:
    found = session.get(Document, validation_name(model_sha256, simulated))
    return Validation.model_validate(found.content) if found else None


def own_false_positive_rate(session: Session, model_sha256: str, simulated: bool) -> float | None:
    """The upper bound of the worst recent negative control, once enough have been signed."""
    negatives = session.execute(
        select(Analysis.tally["candidates"].as_integer(), Analysis.red_cells)
        .select_from(SignedReport)
        .join(Analysis)
        .join(Acquisition, Acquisition.scan == SignedReport.scan)
        .join(Scan, Scan.number == SignedReport.scan)
        .where(Scan.control == "negative", IS_LATEST, SignedReport.status != "voided")
        .where(SignedReport.outcome == Outcome.not_detected)
        .where(Analysis.model_sha256 == model_sha256, Acquisition.simulated == simulated)
        .order_by(SignedReport.scan.desc())
        .limit(CONTROLS_USED)
    ).all()
    if len(negatives) < CONTROLS_NEEDED:
        return None
    return max(Rate.of(*counts).high for counts in negatives)


def policy(session: Session, lab: Laboratory, model_sha256: str, simulated: bool) -> Policy:
    """It is read once a transaction, since a list needs it for every row."""
    key = (model_sha256, simulated)
    if key not in (known := session.info.setdefault("policies", {})):
        chosen = settings_in(session, lab)
        known[key] = Policy(
            enough_cells=chosen.enough_cells,
            severe_percent=chosen.severe_percent,
            validated=validation(session, *key) is not None,
            false_positive_rate=own_false_positive_rate(session, *key),
        )
    return known[key]
