"""Room on the disk: check it before a scan, and make it only as the retention policy allows."""

import shutil

from sqlalchemy import or_, select

from scope_daemon.errors import ConflictError
from scope_daemon.scans.laboratory import Settings
from scope_daemon.scans.orders import State, find
from scope_daemon.storage.store import Store, audit
from scope_daemon.storage.tables import Scan

RESERVE_BYTES = 500_000_000
"""Left free, so that results and reviews can be stored however full of frames the disk is."""


def _drop_oldest_frames(store: Store) -> bool:
    closed = or_(Scan.status != "preliminary", Scan.state.in_((State.cancelled, State.failed)))
    with store.read() as session:
        oldest = select(Scan.id).where(closed, ~Scan.frames_dropped).order_by(Scan.number)
        if (scan_id := session.scalar(oldest)) is None:
            return False
    # The files go first: a full disk cannot store the mark, and a marked scan is never tried again.
    shutil.rmtree(store.recording_folder(scan_id), ignore_errors=True)
    with store.write() as session:
        find(session, scan_id).frames_dropped = True
        audit(session, "retention", "drop frames", scan_id)
    return True


def make_room(store: Store, needed_bytes: int, settings: Settings) -> None:
    while (free := shutil.disk_usage(store.folder).free) < needed_bytes + RESERVE_BYTES:
        if settings.retention != "drop_frames_when_short" or not _drop_oldest_frames(store):
            raise ConflictError(
                f"The scan needs {(needed_bytes + RESERVE_BYTES) / 1e9:.1f} GB, and "
                f"{free / 1e9:.1f} GB is free. Make room on the disk, or choose a retention "
                "policy and sign older scans."
            )
