"""Hold a data folder, and move things out of its way."""

import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from scope_daemon.errors import ScopeError
from scope_daemon.files import sync

LOCK, SET_ASIDE = "daemon.lock", "set-aside-"


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = filelock.FileLock(folder / LOCK, mode=0o600, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ScopeError(
            f"Another daemon is using {folder}. Stop it, or give another --data-dir."
        ) from None
    try:
        yield
    finally:
        lock.release()


def set_aside(folder: Path, names: Iterable[str | Path]) -> Path | None:
    """Move those that exist into a new subfolder, and return that."""
    if not (present := [name for name in names if (folder / name).exists()]):
        return None
    aside = Path(tempfile.mkdtemp(prefix=time.strftime(f"{SET_ASIDE}%Y-%m-%d-"), dir=folder))
    for name in present:
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).rename(aside / name)
    sync(folder)
    return aside
