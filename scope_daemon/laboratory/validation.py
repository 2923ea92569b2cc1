"""Record that the laboratory has validated the model in use, or withdraw that."""

from datetime import UTC, datetime

from sqlalchemy import delete
from sqlalchemy.orm import Session

from scope_daemon.errors import ConflictError
from scope_daemon.laboratory import comparisons, controls
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.policy import Validation, validation_name
from scope_daemon.storage.tables import Document
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input, Name, Remark


class NewValidation(Input):
    note: Remark
    """What was compared with what, and where the record is."""
    comparison: Name | None = None
    """The id of a comparison that meets its criteria. It is frozen as it now stands."""


def _cite(session: Session, lab: Laboratory, comparison_id: str, at: datetime) -> None:
    row = comparisons.find_comparison(session, comparison_id)
    if (row.model_sha256, row.simulated) != (lab.model.sha256, lab.simulated):
        raise ConflictError("The comparison is of another model or instrument.")
    evaluation = comparisons.view(session, row).evaluation
    if not evaluation.accepted:
        raise ConflictError("The comparison does not meet its criteria, or has slides left out.")
    row.evaluation, row.cited_at = (
        evaluation.model_dump(mode="json"),
        row.cited_at or at.timestamp(),
    )


def record_validation(lab: Laboratory, new: NewValidation, actor: str) -> Validation:
    record, sha256 = Validation(by=actor, at=datetime.now(UTC), **dict(new)), lab.model.sha256
    with lab.store.write() as session:
        for failure in controls.failing(lab, lab.simulated):
            raise ConflictError(
                f"The {failure.kind} control {failure.specimen_id} has failed. A {failure.kind} "
                "control must pass before the model is validated."
            )
        if new.comparison:
            _cite(session, lab, new.comparison, record.at)
        name = validation_name(sha256, lab.simulated)
        session.merge(Document(name=name, content=record.model_dump(mode="json")))
        audit(session, actor, "validate model", model=sha256, **dict(new))
    return record


def withdraw_validation(lab: Laboratory, actor: str) -> None:
    with lab.store.write() as session:
        name = validation_name(lab.model.sha256, lab.simulated)
        session.execute(delete(Document).filter_by(name=name))
        audit(session, actor, "withdraw validation", model=lab.model.sha256)
