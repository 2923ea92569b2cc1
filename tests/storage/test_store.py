import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event

from scope_daemon.errors import ScopeError
from scope_daemon.laboratory.records import find
from scope_daemon.storage.integrity import DATABASE, FORMAT, stored_format
from scope_daemon.storage.store import Store
from scope_daemon.storage.tables import Base


def test_the_migrations_make_the_tables_and_the_folder_is_private(lab):
    store = lab.store
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    assert stored_format(store.folder / DATABASE) == FORMAT
    assert store.folder.stat().st_mode & 0o777 == 0o700


def test_a_second_daemon_is_refused(lab):
    with pytest.raises(ScopeError, match="Another daemon"):
        Store(lab.store.folder)


def test_a_newer_store_is_refused_untouched(tmp_path):
    Store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / DATABASE)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [FORMAT + 1])
    before = (tmp_path / DATABASE).read_bytes()
    with pytest.raises(ScopeError, match="newer"):
        Store(tmp_path)
    assert (tmp_path / DATABASE).read_bytes() == before


def test_a_full_store_refuses_clearly_and_goes_on_when_there_is_room(lab):
    engine = lab.store.engine

    def limit(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    event.listen(engine, "checkout", limit)
    headers = {"Authorization": f"Bearer {lab.token}"}
    statuses = [
        lab.client.post(
            "/api/v1/scans", json={"specimen_id": f"{n:064}"}, headers=headers
        ).status_code
        for n in range(60)
    ]
    assert set(statuses) == {201, 507}
    event.remove(engine, "checkout", limit)
    engine.dispose()
    lab.post("/scans", {"specimen_id": "after"})
    assert len(lab.get("/scans?limit=100")["items"]) == statuses.count(201) + 1


def test_a_really_full_disk_is_shown_while_it_lasts_and_reads_go_on(tmp_path):
    mounted = f"mount -t tmpfs -o size=24m none {tmp_path}"
    if subprocess.run(["unshare", "-Urm", "sh", "-c", mounted], capture_output=True).returncode:
        pytest.skip("This user cannot mount a small file system.")
    script = f"from tests.support.full_disk import check; check('{tmp_path}')"
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", f'{mounted} && {sys.executable} -c "{script}"'],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_scans_keep_their_order_when_the_clock_goes_back(lab):
    first = lab.post("/scans", {"specimen_id": "1"})["id"]
    with lab.store.write() as session:
        find(session, first).created_at += 1e9
    lab.post("/scans", {"specimen_id": "2"})
    assert [scan["specimen_id"] for scan in lab.get("/scans")["items"]] == ["2", "1"]
