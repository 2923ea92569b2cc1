"""Start, resume, extend and cancel scans. The acquisition worker runs whichever is `scanning`."""

import math
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.acquisition.runner import Plan
from scope_daemon.clinical.actions import Action, Role, require
from scope_daemon.clinical.orders import Simulation
from scope_daemon.clinical.states import Event, State
from scope_daemon.errors import ConflictError
from scope_daemon.laboratory.analyses import use_the_model
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.lifecycle import move
from scope_daemon.laboratory.records import (
    begun,
    find,
    order_of,
    require_one_patient,
    scans_numbered,
    standing,
)
from scope_daemon.laboratory.recovery import close_gaps
from scope_daemon.laboratory.retention import make_room
from scope_daemon.laboratory.scan_view import ScanView, view
from scope_daemon.laboratory.settings import settings_in
from scope_daemon.recording.folder import MAX_FIELDS
from scope_daemon.storage.store import touch
from scope_daemon.storage.tables import Acquisition, Scan
from scope_daemon.text import fold

MOST_CELLS = 1_000_000


@dataclass(frozen=True)
class Job:
    scan_id: str
    plan: Plan
    simulation: Simulation


def on_the_stage(session: Session) -> Scan | None:
    return session.scalar(select(Scan).filter_by(state=State.scanning))


def check_slide(scan: Scan, specimen_id: str) -> None:
    if fold(specimen_id) != scan.specimen.key:
        raise ConflictError("The slide's number is not this order's specimen. Check the slide.")


def _plan(session: Session, lab: Laboratory, scan: Scan) -> Plan:
    made = begun(scan)[0]
    most = made.fields_asked or settings_in(session, lab).max_fields
    return Plan(most, made.target_cells, order_of(scan).colour)


def start_in(session: Session, lab: Laboratory, scan: Scan, actor: str, action: Action) -> None:
    """`action` is to start, resume or extend."""
    require(action, standing(scan))
    if on_the_stage(session):
        raise ConflictError("The stage is in use by another scan. Wait for it, or cancel it.")
    order = order_of(scan)
    require_one_patient(scans_numbered(session, order.specimen_id), order)
    if scan.acquisition is None:
        scan.acquisition = Acquisition(
            operator=actor,
            simulated=lab.simulated or order.simulation is not None,
            fields_asked=order.fields,
            target_cells=None if order.fields else settings_in(session, lab).target_cells,
        )
    else:
        close_gaps(session, lab, scan)
    if (made := scan.acquisition).simulated != lab.simulated:
        raise ConflictError("One scan cannot mix the simulated microscope and a real one.")
    use_the_model(session, lab, scan)
    plan = _plan(session, lab, scan)
    expected = min(plan.max_fields, math.ceil((plan.target_cells or 1e12) / lab.cells_a_field))
    made.operator, made.finished = actor, False
    made.fields_total = max(made.fields_total, expected)
    move(session, scan, Event(action), actor)
    field_bytes = (
        2 * lab.frame_pixels * (lab.rig.leds.count + len(lab.rig.colour_pages) * plan.colour)
    )
    make_room(session, lab, max(expected - made.fields_recorded, 1) * field_bytes)


def start(
    lab: Laboratory, scan_id: str, specimen_id: str, actor: str, role: Role, action: Action
) -> ScanView:
    """Start or resume, once the number on the slide has been read and matches."""
    with lab.store.write() as session:
        check_slide(scan := find(session, scan_id), specimen_id)
        start_in(session, lab, scan, actor, action)
        return view(session, lab, scan, role)


def extend(
    lab: Laboratory, scan_id: str, specimen_id: str, fields: int | None, actor: str, role: Role
) -> ScanView:
    """Add these fields, or else as many as hold another target of cells."""
    with lab.store.write() as session:
        check_slide(scan := find(session, scan_id), specimen_id)
        require(Action.extend, standing(scan))
        (made, analysis), settings = begun(scan), settings_in(session, lab)
        if analysis.model_sha256 != lab.model.sha256:
            raise ConflictError(
                "Another model read this scan. Analyse it again and adopt that analysis first."
            )
        cells_a_field = analysis.red_cells / max(made.fields_recorded, 1) or lab.cells_a_field
        to_the_limit = math.ceil((MOST_CELLS - analysis.red_cells) / cells_a_field)
        most = max(min(to_the_limit, MAX_FIELDS - made.fields_recorded), 0)
        if (fields or 1) > most:
            raise ConflictError(
                f"A scan takes at most {MOST_CELLS:,} red cells and {MAX_FIELDS:,} fields, which "
                f"leaves room for {most} more fields."
            )
        usual = min(math.ceil(settings.target_cells / cells_a_field), settings.max_fields, most)
        made.fields_asked, made.target_cells = made.fields_recorded + (fields or usual), None
        start_in(session, lab, scan, actor, Action.extend)
        return view(session, lab, scan, role)


def _finish_recording(session: Session, scan: Scan, actor: str) -> None:
    made = begun(scan)[0]
    made.fields_total, made.finished = made.fields_recorded, True
    move(session, scan, Event.recorded, actor)


def cancel_in(session: Session, scan: Scan, actor: str, only_waiting: bool = False) -> None:
    """To cancel an extension ends it with the fields that it has, and loses nothing."""
    if scan.state == State.cancelled:
        return
    require(Action.cancel, standing(scan), Role.lis if only_waiting else None)
    if any(analysis.finished_at for analysis in scan.analyses):
        begun(scan)[0].fields_asked = None
        _finish_recording(session, scan, actor)
    else:
        move(session, scan, Event.cancel, actor)


def cancel(lab: Laboratory, scan_id: str, actor: str, role: Role) -> ScanView:
    with lab.store.write() as session:
        cancel_in(session, scan := find(session, scan_id), actor, role == Role.lis)
        return view(session, lab, scan, role)


def require_prompt(lab: Laboratory, scan_id: str) -> None:
    with lab.store.read() as session:
        require(Action.next_field, standing(find(session, scan_id), bool(lab.activity.prompt)))


def current_job(lab: Laboratory) -> Job | None:
    with lab.store.read() as session:
        if (scan := on_the_stage(session)) is None:
            return None
        return Job(scan.id, _plan(session, lab, scan), order_of(scan).simulation or Simulation())


def count_fields(lab: Laboratory, scan_id: str, recorded: int, expected: int) -> None:
    """Note the fields that are safe on disk."""
    with lab.store.write() as session:
        if (scan := find(session, scan_id)).state == State.scanning:
            made = begun(scan)[0]
            made.fields_recorded, made.fields_total = recorded, expected
            touch(session, scan_id)


def end_recording(lab: Laboratory, scan_id: str, outcome: int | str) -> None:
    """`outcome` is the count of fields on disk, or why the recording stopped early."""
    with lab.store.write() as session:
        if (scan := find(session, scan_id)).state != State.scanning:
            return
        if isinstance(outcome, str):
            move(session, scan, Event.interrupt, "acquisition", outcome)
        else:
            begun(scan)[0].fields_recorded = outcome
            _finish_recording(session, scan, "acquisition")
