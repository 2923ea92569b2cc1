"""Copy a data folder while its daemon runs, and put a copy back. The copy is a data folder too."""

import filecmp
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from scope_daemon.errors import ScopeError
from scope_daemon.files import replacing
from scope_daemon.storage import integrity
from scope_daemon.storage.folder import LOCK, SET_ASIDE, hold, set_aside
from scope_daemon.storage.integrity import DATABASE, reading, stored_format

_NOT_COPIED = (DATABASE, LOCK, SET_ASIDE, ".part.")
_BEGUN = "SELECT id FROM scans WHERE state != 'waiting_for_slide'"
_COMPLETE = "SELECT id FROM scans WHERE state = 'complete'"
_MARK_DROPPED = {
    1: "UPDATE scans SET frames_dropped = ? WHERE id = ?",
    2: "UPDATE acquisitions SET frames_dropped = ? "
    "WHERE scan = (SELECT number FROM scans WHERE id = ?)",
}
"""By format, since a backup is most needed just before an upgrade."""


def _copy_store(folder: Path, copy: Path) -> int:
    """Returns its format. The copy is page for page, so checking it checks the original too."""
    if integrity.has_foreign_log(folder):
        raise ScopeError(f"{folder} holds a copied store and another's log. Start the daemon once.")
    if not (found := stored_format(folder / DATABASE)):
        raise ScopeError(f"{folder} holds no {DATABASE}, or an empty one.")
    try:
        with reading(folder / DATABASE) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
            target.execute("PRAGMA journal_mode=DELETE")
            # The two marks by which `has_foreign_log` tells our backups from those of 0.1.0.
            target.execute("PRAGMA schema_version=2")
        integrity.check(copy)
    except (sqlite3.Error, ScopeError) as error:
        integrity.check(folder / DATABASE)
        raise ScopeError(f"The store could not be copied to {copy.parent}: {error}") from None
    integrity.require_not_lost(folder)
    return found


def _files(folder: Path) -> list[Path]:
    """Those that a backup holds beside its store, from the folder."""
    found = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return [name for name in found if not any(part.startswith(_NOT_COPIED) for part in name.parts)]


def _named(folder: Path, pattern: str) -> set[Path]:
    return {path.relative_to(folder) for path in folder.glob(pattern)}


def _copy_files(names: Iterable[Path], folder: Path, target: Path) -> None:
    for name in names:
        (copied := target / name).parent.mkdir(parents=True, exist_ok=True)
        # Retention may drop a file between the listing and the copy.
        with suppress(FileNotFoundError), replacing(copied) as part:
            shutil.copy2(folder / name, part)
            if not filecmp.cmp(folder / name, part, shallow=False):
                raise ScopeError(f"{copied} does not read back as it was written. Check its disk.")


def _require_apart(folder: Path, other: Path) -> None:
    if other.resolve().is_relative_to(folder.resolve()):
        raise ScopeError("A backup cannot lie inside the data folder. Choose another folder.")


def backup(folder: Path, target: Path, frames: bool) -> None:
    _require_apart(folder, target)
    if target.exists() and any(target.iterdir()):
        raise ScopeError(f"{target} is not empty. Choose another folder.")
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o700)
    # The store is read first, since every file that it names exists by then. It is put in place
    # last, so that an unfinished backup cannot pass for a whole one.
    try:
        with replacing(target / DATABASE) as draft:
            found = _copy_store(folder, draft)
            with closing(sqlite3.connect(draft)) as copy, copy:
                left_out = set() if frames else {row[0] for row in copy.execute(_COMPLETE)}
                copy.executemany(_MARK_DROPPED[found], ((True, scan) for scan in left_out))
            recordings = {Path("scans", scan, "recording") for scan in left_out}
            _copy_files((f for f in _files(folder) if f.parent not in recordings), folder, target)
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise


def restore(source: Path, folder: Path) -> Path | None:
    """Nothing is deleted. Returns where whatever the backup replaces, or does not know, now lies.

    A calibration is the instrument's as it is today, so the folder keeps its own.
    """
    _require_apart(folder, source)
    with hold(folder), replacing(folder / DATABASE) as draft:
        found = _copy_store(source, draft)
        with closing(sqlite3.connect(draft)) as copy, copy:
            begun = {Path("scans", row[0]) for row in copy.execute(_BEGUN)}
            # Frames that the backup left out may still be here.
            here = (path.parts[-3] for path in folder.glob("scans/*/recording/field_000.tif"))
            copy.executemany(_MARK_DROPPED[found], ((False, scan) for scan in here))
        # A scan that began while the backup was made has files in it too.
        later = (_named(folder, "scans/*") | _named(source, "scans/*")) - begun
        passed_over = later | _named(folder, "calibration*")
        names = [name for name in _files(source) if passed_over.isdisjoint(name.parents)]
        present = {name for name in names if (folder / name).exists()}
        changed = [name for name in present if not filecmp.cmp(source / name, folder / name, False)]
        _copy_files((name for name in names if name not in present), source, folder)
        aside = set_aside(folder, [*later, *changed, *reversed(integrity.FILES)])
        _copy_files(changed, source, folder)
        return aside
