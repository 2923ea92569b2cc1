"""Open the data folder for one daemon."""

import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import structlog
from pydantic_core import from_json
from sqlalchemy import URL, Engine, create_engine, event, insert
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from scope_daemon.errors import ScopeError, UnavailableError
from scope_daemon.storage import integrity
from scope_daemon.storage.faults import DAMAGED, DISK_FULL, describe_fault
from scope_daemon.storage.folder import hold, set_aside
from scope_daemon.storage.integrity import DATABASE, FORMAT, stored_format
from scope_daemon.storage.tables import Base
from scope_daemon.text import fold

log = structlog.get_logger()
CHECKED_AT_ONCE_BYTES = 300_000_000
"""A larger store is checked while the daemon serves."""
LEAST_FREE_BYTES = 1 << 20


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # The driver's own transactions leave out table changes, and a migration must be all or nothing.
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.create_function("fold", 1, lambda text: text and fold(text), deterministic=True)


def _migrate(engine: Engine) -> None:
    """One transaction, so a kill at any moment leaves the store as it was."""
    from alembic import command, config

    with engine.connect() as connection:
        # A table can be rebuilt only while nothing is checked against it.
        connection.connection.cursor().execute("PRAGMA foreign_keys=OFF")
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option(
            "script_location", str(Path(__file__).parent / "migrations").replace("%", "%%")
        )
        with connection.begin():
            command.upgrade(settings, "head")
    engine.dispose()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self._writing = folder, threading.Lock()
        self.watchers: list[Callable[[set[str]], None]] = []
        """Each is told, on the writer's thread, the topics that a commit touched."""
        self.version = object()
        """A new one after each commit or announcement."""
        self._damaged = self._checked = False
        self._full_at_bytes = 0
        """The room that the disk claimed to have when a write last failed."""
        self.engine = create_engine(
            URL.create("sqlite", database=str(folder / DATABASE)),
            pool_size=8,
            max_overflow=-1,
            hide_parameters=True,
            json_deserializer=from_json,
        )
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        event.listen(self.engine, "handle_error", self._note_fault)
        with ExitStack() as stack:
            stack.enter_context(hold(folder))
            stack.callback(self.engine.dispose)
            self._open()
            self.close = stack.pop_all().close

    def _open(self) -> None:
        database = self.folder / DATABASE
        if integrity.has_foreign_log(self.folder):
            set_aside(self.folder, integrity.FILES[:2])
        if (self.folder / integrity.JOURNAL).exists():
            # Killed while it first turned the log on. Only a writer can roll that back.
            with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as connection:
                connection.execute("PRAGMA schema_version")
        found = stored_format(database)
        if found and (found < FORMAT or database.stat().st_size < CHECKED_AT_ONCE_BYTES):
            integrity.check(database)
            self._checked = True
        integrity.require_not_lost(self.folder)
        self.folder.chmod(0o700)
        if found < FORMAT:
            try:
                _migrate(self.engine)
            except DBAPIError as error:
                cause = describe_fault(error) or error.orig
                raise ScopeError(
                    f"{database} is unchanged, and cannot be set up: {cause}"
                ) from None

    def finish_checking(self, give_up: Callable[[], bool]) -> None:
        try:
            if not self._checked:
                integrity.check(self.folder / DATABASE, give_up)
        except ScopeError as error:
            log.error("the store is damaged", cause=str(error))
            self._damaged = True
        self._checked = True

    def _note_fault(self, context: ExceptionContext) -> None:
        fault = describe_fault(context.original_exception)
        self._damaged |= fault == DAMAGED
        if fault == DISK_FULL:
            self._full_at_bytes = self.free_bytes()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    @property
    def problem(self) -> str | None:
        """A full disk is a problem until a write succeeds or room is made."""
        if self._damaged:
            return DAMAGED
        return DISK_FULL if self.free_bytes() < self._full_at_bytes + LEAST_FREE_BYTES else None

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One writer at a time. The changes are on disk when the block ends."""
        if self._damaged:
            raise UnavailableError(DAMAGED)
        touched: set[str] = set()
        with (
            self._writing,
            Session(self.engine, expire_on_commit=False, info={"touched": touched}) as session,
            session.begin(),
        ):
            yield session
        self._full_at_bytes = 0
        self.announce(touched)

    def announce(self, topics: set[str]) -> None:
        self.version = object()
        for watcher in self.watchers if topics else ():
            watcher(topics)

    def scan_folder(self, scan_id: str) -> Path:
        return self.folder / "scans" / scan_id

    def recording_folder(self, scan_id: str) -> Path:
        return self.scan_folder(scan_id) / "recording"


def insert_rows(session: Session, table: type[Base], rows: Sequence[dict[str, Any]]) -> None:
    """Several times quicker than objects. Every row has the same keys."""
    if rows:
        session.execute(insert(table).execution_options(render_nulls=True), rows)


def touch(session: Session, topic: str) -> None:
    """Tell the store's watchers once this commits. A topic is a scan's id, or a table's name."""
    session.info["touched"].add(topic)


def is_writing(session: Session) -> bool:
    return "touched" in session.info
