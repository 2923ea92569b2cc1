"""Room on the disk: check it before a scan, and make it only as the retention policy allows."""

import shutil
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from scope_daemon.clinical.states import GIVEN_UP
from scope_daemon.errors import ConflictError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.settings import settings_in
from scope_daemon.storage.tables import Acquisition, Scan
from scope_daemon.storage.trail import audit

RESERVE_BYTES = 500_000_000
"""Left free, so that results and reviews can be stored however full of frames the disk is."""


def _bytes_freed(folder: Path) -> int:
    files = (path.stat() for path in folder.glob("*"))
    return sum(file.st_size for file in files if file.st_nlink == 1)


def make_room(session: Session, lab: Laboratory, needed_bytes: int) -> None:
    """Nothing is dropped unless that makes enough room."""
    store, needed_bytes = lab.store, needed_bytes + RESERVE_BYTES
    room = free = shutil.disk_usage(store.folder).free
    doomed = []
    if free < needed_bytes and settings_in(session, lab).retention == "drop_frames_when_short":
        signed = Scan.reports.any() & Scan.correction.is_(None) & ~Scan.analyses.any(pending=True)
        closed = select(Scan.id, Acquisition).join(Acquisition).where(~Acquisition.frames_dropped)
        closed = closed.where(signed | Scan.state.in_(GIVEN_UP)).order_by(Scan.number)
        for scan_id, acquisition in session.execute(closed).all():
            doomed.append((scan_id, acquisition))
            if (room := room + _bytes_freed(store.recording_folder(scan_id))) >= needed_bytes:
                break
    if room < needed_bytes:
        raise ConflictError(
            f"The scan needs {needed_bytes / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free. Ask for "
            "fewer fields, make room, or choose a retention policy and sign older scans."
        )
    # The files go before the commit, for which a full disk would have no room.
    for scan_id, acquisition in doomed:
        shutil.rmtree(store.recording_folder(scan_id), ignore_errors=True)
        acquisition.frames_dropped = True
        audit(session, "retention", "drop frames", scan_id)
