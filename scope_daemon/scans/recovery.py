"""Put unfinished scans in order after the daemon has stopped, however it stopped."""

import shutil

from sqlalchemy import select

from scope_daemon.errors import ScopeError
from scope_daemon.recording import Recording
from scope_daemon.scans.analysing import UNFINISHED, forget_fields
from scope_daemon.scans.orders import State
from scope_daemon.storage.store import Store, audit
from scope_daemon.storage.tables import Scan

CHECKED = 2
"""Only the last fields can have been in flight, and reading a whole slide takes seconds."""


def _whole_fields(store: Store, scan: Scan) -> int:
    folder = store.recording_folder(scan.id)
    for draft in folder.glob(".part.*"):
        draft.unlink()
    try:
        recording = Recording.open(folder)
    except ScopeError:
        if not any(folder.glob("field_*")):
            shutil.rmtree(folder, ignore_errors=True)
        return 0
    numbers = list(recording.fields())
    count = next((n for n, number in enumerate(numbers) if n != number), len(numbers))
    while broken := [n for n in range(max(count - CHECKED, 0), count) if not recording.is_whole(n)]:
        count = broken[0]
    recording.drop_from(count)
    return count


def recover(store: Store, model_sha256: str) -> None:
    with store.write() as session:
        for scan in session.scalars(select(Scan).where(Scan.state.in_(UNFINISHED))).all():
            whole = _whole_fields(store, scan)
            if scan.state == State.scanning or whole < scan.fields_recorded:
                lost = " Fields that had not reached the disk must be recorded again." * (
                    whole < scan.fields_recorded
                )
                scan.state = State.interrupted
                scan.reason = f"The daemon stopped during the scan.{lost}"
                audit(session, "daemon", "interrupt", scan.id)
            scan.fields_recorded = whole
            # One result never mixes two models.
            forget_fields(session, scan, whole if scan.model_sha256 == model_sha256 else 0)
            scan.model_sha256 = model_sha256
