"""The laboratory at a glance: its instrument, and the counts that monitoring reads."""

from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import func, select

from scope_daemon import __version__
from scope_daemon.clinical.result import Model
from scope_daemon.clinical.settings import Settings
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.controls import failing
from scope_daemon.laboratory.deliveries import WAITING
from scope_daemon.laboratory.policy import Validation, validation
from scope_daemon.laboratory.scanning import on_the_stage
from scope_daemon.laboratory.settings import settings_in
from scope_daemon.laboratory.worklist import urgent_scans
from scope_daemon.storage.tables import Delivery, Scan


class NamedScan(BaseModel):
    id: str
    specimen_id: str


class InstrumentView(BaseModel, use_attribute_docstrings=True):
    version: str
    simulated: bool
    manual_stage: bool
    calibrated: bool
    free_bytes: int
    problems: list[str]
    """What keeps the daemon from working now, such as a full disk."""
    stage_held_by: NamedScan | None
    model: Model
    validation: Validation | None
    control_failed: bool
    settings: Settings


@dataclass(frozen=True)
class Counts:
    by_state: dict[str, int]
    undelivered: dict[str, int]
    urgent: int


def instrument(
    lab: Laboratory, manual_stage: bool, calibrated: bool, problems: list[str]
) -> InstrumentView:
    with lab.store.read() as session:
        scan = on_the_stage(session)
        return InstrumentView(
            version=__version__,
            simulated=lab.simulated,
            manual_stage=manual_stage,
            calibrated=calibrated,
            free_bytes=lab.store.free_bytes(),
            problems=problems,
            stage_held_by=scan and NamedScan(id=scan.id, specimen_id=scan.details["specimen_id"]),
            model=lab.model,
            validation=validation(session, lab.model.sha256, lab.simulated),
            control_failed=bool(failing(lab, lab.simulated)),
            settings=settings_in(session, lab),
        )


def counts(lab: Laboratory) -> Counts:
    states = select(Scan.state, func.count()).group_by(Scan.state)
    waiting = select(Delivery.destination, func.count()).where(WAITING)
    with lab.store.read() as session:
        return Counts(
            dict(session.execute(states).all()),
            dict(session.execute(waiting.group_by(Delivery.destination)).all()),
            len(urgent_scans(session, lab)),
        )
