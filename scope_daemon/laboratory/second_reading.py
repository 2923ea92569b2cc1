"""A second reader.

A finished first reading is put aside and the gallery is cleared. So the second reader uses the
ordinary review, and no page or result can give the first one's decisions away.
"""

from datetime import UTC, datetime
from typing import Annotated, get_args

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from scope_daemon.clinical import readers
from scope_daemon.clinical.actions import Action, ReadingStage
from scope_daemon.clinical.readers import DoubleReading, Reading, Settlement
from scope_daemon.clinical.report import Conclusion, Report, Signature, Version
from scope_daemon.clinical.review import Decisions
from scope_daemon.errors import ConflictError, ScopeError
from scope_daemon.laboratory import gallery
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import begun, find, find_for, require_not_first, standing
from scope_daemon.laboratory.results import as_signed
from scope_daemon.laboratory.review import CellDecision
from scope_daemon.laboratory.settings import settings_in
from scope_daemon.storage.tables import Scan
from scope_daemon.storage.trail import audit
from scope_daemon.text import Input, Remark


class ReadingsView(BaseModel, use_attribute_docstrings=True):
    version: int
    needed_for: list[Conclusion]
    """The outcomes for which the laboratory asks for a second reader."""
    stage: ReadingStage | None = None
    first_by: str | None = None
    first: Reading | None = None
    """Null until the second reading is finished too."""
    second: Reading | None = None
    differing_cells: list[int] = []
    differing_conclusions: list[str] = []
    settlement: Settlement | None = None
    covers_review: bool = False
    """Whether it is settled, and no decision has changed since."""


class Settling(Input):
    version: Version
    decisions: Annotated[tuple[CellDecision, ...], Field(max_length=1000)] = ()
    """One for each cell that the readers differ on."""
    note: Remark


def _record(scan: Scan) -> DoubleReading | None:
    return DoubleReading.model_validate(scan.double_reading) if scan.double_reading else None


def _needed_for(session: Session, lab: Laboratory, scan: Scan) -> list[Conclusion]:
    when = "none" if scan.control else settings_in(session, lab).second_reader
    return [outcome for outcome in get_args(Conclusion) if readers.is_needed(when, outcome)]


def _decisions(session: Session, scan: Scan) -> Decisions:
    return gallery.decisions_in(session, begun(scan)[1])


def _view(session: Session, lab: Laboratory, scan: Scan) -> ReadingsView:
    view = ReadingsView(version=scan.review_version, needed_for=_needed_for(session, lab, scan))
    if record := _record(scan):
        view.stage, view.first_by = standing(scan).reading, record.first.by
    if record and record.second:
        view.first, view.second, view.settlement = record.first, record.second, record.settlement
        view.differing_cells = readers.differing_cells(record.first, record.second)
        view.differing_conclusions = readers.differing_conclusions(record.first, record.second)
    if view.settlement:
        view.covers_review = view.settlement.decisions == _decisions(session, scan)
    return view


def get_readings(lab: Laboratory, scan_id: str) -> ReadingsView:
    with lab.store.read() as session:
        return _view(session, lab, find(session, scan_id))


def finish_reading(lab: Laboratory, scan_id: str, signature: Signature, actor: str) -> ReadingsView:
    """The first of two readings, or the second if a first one waits."""
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.decide, signature.version)
        require_not_first(scan, actor)
        report = as_signed(session, lab, scan, signature)
        reading = Reading.of(report, signature, _decisions(session, scan), actor)
        waiting, kept = _record(scan), {}
        if waiting and not waiting.second:
            record = readers.with_second(waiting.first, reading)
            kept = dict(reading.decisions.items() & waiting.first.decisions.items())
            both = record.model_dump(mode="json", include={"first", "second"})
            audit(session, actor, "finish second reading", scan.id, **both)
        else:
            record = DoubleReading(first=reading)
            audit(session, actor, "finish first reading", scan.id)
        scan.double_reading = record.model_dump(mode="json")
        gallery.replace_decisions(session, scan, kept, actor)
        return _view(session, lab, scan)


def take_back(lab: Laboratory, scan_id: str, actor: str) -> ReadingsView:
    """The first reader's decisions return to the gallery, in place of any that a second made."""
    with lab.store.write() as session:
        record = _record(scan := find_for(session, scan_id, Action.decide))
        if not record or record.second or record.first.by != actor:
            raise ConflictError("Only the first reader can take a reading back, while it waits.")
        scan.double_reading = None
        audit(session, actor, "take back reading", scan.id, replaced=_decisions(session, scan))
        gallery.replace_decisions(session, scan, record.first.decisions, actor)
        return _view(session, lab, scan)


def settle(lab: Laboratory, scan_id: str, settling: Settling, actor: str) -> ReadingsView:
    decisions = {item.id: item.decision for item in settling.decisions}
    with lab.store.write() as session:
        scan = find_for(session, scan_id, Action.settle, settling.version)
        if sorted(decisions) != _view(session, lab, scan).differing_cells:
            raise ScopeError("Decide each cell that the readers differ on, and no other.")
        gallery.set_decisions(session, scan, decisions, actor)
        settlement = Settlement(
            by=actor, at=datetime.now(UTC), decisions=_decisions(session, scan), note=settling.note
        )
        _update(scan, settlement=settlement)
        audit(session, actor, "settle", scan.id, decisions=decisions, note=settling.note)
        return _view(session, lab, scan)


def _update(scan: Scan, **changes: object) -> None:
    record = DoubleReading.model_validate(scan.double_reading).model_copy(update=changes)
    scan.double_reading = record.model_dump(mode="json")


def with_readers(
    session: Session, lab: Laboratory, scan: Scan, report: Report, signature: Signature, actor: str
) -> Report:
    """Put both readers' names to a report that is being signed, or refuse it for lack of one."""
    record = _record(scan)
    if record and not record.second:
        raise ConflictError(
            f"The slide waits for its second reader. {record.first.by} can take it back."
        )
    signing = Reading.of(report, signature, _decisions(session, scan), actor)
    both = readers.vouching(record, signing) if record else None
    if both:
        _update(scan, diagnosis=signing.diagnosis)
    # Overruling two readers needs a reason, whatever the new outcome is.
    needed = not both and (record or signature.outcome in _needed_for(session, lab, scan))
    if needed and not signature.single_reader_reason:
        raise ConflictError(
            "No second reader has agreed to this result. Pass it to one, or give the reason for "
            "signing it alone."
        )
    alone = signature.single_reader_reason if needed else None
    return report.model_copy(update={"readers": both, "single_reader_reason": alone})
