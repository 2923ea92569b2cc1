"""Take a recording that was made elsewhere as a waiting order's scan."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import IO

from scope_daemon.clinical.actions import Action, Role
from scope_daemon.clinical.states import Event
from scope_daemon.errors import ScopeError
from scope_daemon.files import make_folder, sync
from scope_daemon.laboratory.analyses import use_the_model
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.lifecycle import move
from scope_daemon.laboratory.records import find_for, order_of, require_one_patient, scans_numbered
from scope_daemon.laboratory.retention import make_room
from scope_daemon.laboratory.scan_view import ScanView, view
from scope_daemon.laboratory.scanning import check_slide
from scope_daemon.recording import Recording
from scope_daemon.recording.folder import FRAMES_NAME, MAX_FIELDS, RIG, SENSOR
from scope_daemon.storage.tables import Acquisition


def prepare(lab: Laboratory, scan_id: str, specimen_id: str, size_bytes: int) -> None:
    """Refuse before gigabytes are sent, or make room for them."""
    with lab.store.write() as session:
        check_slide(scan := find_for(session, scan_id, Action.import_recording), specimen_id)
        require_one_patient(scans_numbered(session, specimen_id), order_of(scan))
        make_room(session, lab, size_bytes)


def _parts(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The recording's files under our own names, with its fields numbered from 0 without gaps."""
    # Some programs for Windows write backslashes, and this kind of path takes both.
    members = {PureWindowsPath(member.filename): member for member in archive.infolist()}
    homes = [path.parent for path in members if path.name == RIG]
    if len(homes) != 1:
        raise ScopeError(f"The ZIP file must hold one recording, and it has {len(homes)} {RIG}.")
    files = {path.name: member for path, member in members.items() if path.parent == homes[0]}
    named = [name for name in map(FRAMES_NAME.fullmatch, files) if name]
    frames = {(name[1].lower(), int(name[2])): files[name[0]] for name in named}
    if len(frames) < len(named):
        raise ScopeError("Two of the recording's files have the same number. Remove one.")
    numbers = sorted(number for kind, number in frames if kind == "field")
    if not 0 < len(numbers) <= MAX_FIELDS:
        raise ScopeError(f"A recording has from 1 to {MAX_FIELDS} files such as field_000.tif.")
    return {name: files[name] for name in (RIG, SENSOR) if name in files} | {
        f"{kind}_{new:03}.tif": frames[kind, old]
        for new, old in enumerate(numbers)
        for kind in ("field", "colour")
        if (kind, old) in frames
    }


def _unpack(lab: Laboratory, scan_id: str, specimen_id: str, upload: IO[bytes], to: Path) -> None:
    try:
        with zipfile.ZipFile(upload) as archive:
            parts = _parts(archive)
            prepare(lab, scan_id, specimen_id, sum(part.file_size for part in parts.values()))
            for name, part in parts.items():
                with archive.open(part) as packed, (to / name).open("wb") as file:
                    shutil.copyfileobj(packed, file, 1 << 20)
                sync(to / name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ScopeError(f"The upload is not a whole ZIP file that can be read: {error}.") from None
    sync(to)


def import_recording(
    lab: Laboratory, scan_id: str, specimen_id: str, upload: IO[bytes], actor: str, role: Role
) -> ScanView:
    """`upload` is the recording's folder as a ZIP file."""
    with tempfile.TemporaryDirectory(prefix=".part.", dir=lab.store.folder) as draft:
        (unpacked := Path(draft, "recording")).mkdir()
        _unpack(lab, scan_id, specimen_id, upload, unpacked)
        recording = Recording.open(unpacked)
        count = len(recording.fields())
        with lab.store.write() as session:
            scan = find_for(session, scan_id, Action.import_recording)
            scan.acquisition = Acquisition(
                operator=actor,
                simulated=recording.rig.simulated,
                imported=True,
                fields_total=count,
                fields_recorded=count,
                finished=True,
            )
            use_the_model(session, lab, scan)
            move(session, scan, Event.import_recording, actor)
            shutil.rmtree(folder := lab.store.recording_folder(scan.id), ignore_errors=True)
            make_folder(folder.parent)
            unpacked.rename(folder)
            sync(folder.parent)
            return view(session, lab, scan, role)
