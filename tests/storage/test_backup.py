import shutil
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from scope_daemon.cli import app
from scope_daemon.errors import ScopeError
from scope_daemon.storage.backup import backup, restore
from scope_daemon.storage.integrity import DATABASE
from tests.support.daemons import Lab
from tests.support.stored import with_frames


def specimens(folder):
    with Lab(folder) as lab:
        return [scan["specimen_id"] for scan in lab.get("/scans")["items"]]


def crash_after_more_work(lab, crashed):
    """The folder as a power cut would leave it, with the last commits only in the log."""
    lab.store.engine.raw_connection().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with_frames(lab, "LATER")
    shutil.copytree(lab.store.folder, crashed)
    return crashed


@pytest.mark.parametrize("frames", [True, False])
def test_a_backup_of_a_running_daemon_is_a_data_folder(lab, tmp_path, frames):
    scan_id, _ = with_frames(lab, "B")
    signed = lab.sign(scan_id, "inconclusive")
    options = ["--data-dir", str(lab.store.folder), "--frames" if frames else "--no-frames"]
    assert (
        "verified" in CliRunner().invoke(app, ["backup", str(tmp_path / "copy"), *options]).output
    )
    with Lab(tmp_path / "copy") as copy:
        assert copy.get(f"/scans/{scan_id}/result", token=lab.token) == signed
        assert copy.get(f"/scans/{scan_id}")["frames_dropped"] != frames
        assert (copy.store.recording_folder(scan_id) / "field_000.tif").exists() == frames


def test_a_restore_keeps_what_it_replaces_and_the_frames_that_are_still_there(lab, tmp_path):
    scan_id, _ = with_frames(lab, "FIRST")
    backup(lab.store.folder, tmp_path / "copy", frames=False)
    with pytest.raises(ScopeError, match="Another daemon"):
        restore(tmp_path / "copy", lab.store.folder)
    crashed = crash_after_more_work(lab, tmp_path / "crashed")
    done = CliRunner().invoke(app, ["restore", str(tmp_path / "copy"), "--data-dir", str(crashed)])
    (aside,) = crashed.glob("set-aside-*")
    assert str(aside) in done.output
    assert len(list(aside.glob("scans/*/recording/field_000.tif"))) == 1
    assert (specimens(crashed), specimens(aside)) == (["FIRST"], ["LATER", "FIRST"])
    with Lab(crashed) as restored:
        assert not restored.get(f"/scans/{scan_id}", token=lab.token)["frames_dropped"]


def test_a_damaged_backup_is_not_restored(lab, tmp_path):
    with_frames(lab, "FIRST")
    backup(lab.store.folder, tmp_path / "copy", frames=True)
    with (tmp_path / "copy" / DATABASE).open("r+b") as file:
        file.truncate(100_000)
    crashed = crash_after_more_work(lab, tmp_path / "crashed")
    with pytest.raises(ScopeError, match=rf"copy/{DATABASE} is damaged"):
        restore(tmp_path / "copy", crashed)
    assert specimens(crashed) == ["LATER", "FIRST"]


@pytest.mark.parametrize("made_by", ["this release", "0.1.0"])
def test_a_backup_copied_over_a_crashed_folder_is_not_undone_by_the_old_log(lab, tmp_path, made_by):
    with_frames(lab, "FIRST")
    if made_by == "this release":
        backup(lab.store.folder, tmp_path / "copy", frames=True)
    else:
        (tmp_path / "copy").mkdir()
        with closing(sqlite3.connect(tmp_path / "copy" / DATABASE)) as copy:
            lab.store.engine.raw_connection().backup(copy)
    crashed = crash_after_more_work(lab, tmp_path / "crashed")
    log = crashed / f"{DATABASE}-wal"
    while (crashed / DATABASE).stat().st_ctime_ns <= log.stat().st_ctime_ns:
        (crashed / DATABASE).touch()  # A person takes longer than a tick of file time.
    shutil.copy2(tmp_path / "copy" / DATABASE, crashed)
    assert specimens(crashed) == ["FIRST"]


def test_a_restored_folder_keeps_its_own_log_through_a_crash(lab, tmp_path):
    backup(lab.store.folder, tmp_path / "copy", frames=True)
    with Lab(tmp_path / "copy") as restored:
        with_frames(restored, "LATER")
        shutil.copytree(tmp_path / "copy", tmp_path / "crashed")
    (tmp_path / "crashed" / DATABASE).touch()
    assert specimens(tmp_path / "crashed") == ["LATER"]


def test_a_restore_overwrites_no_file_and_leaves_no_frames_to_a_waiting_order(lab, tmp_path):
    _, frames = with_frames(lab, "FIRST")
    waiting = lab.post("/scans", {"specimen_id": "LATER"})["id"]
    (calibration := lab.store.folder / "calibration").mkdir()
    (calibration / "rig.toml").write_text("old")
    backup(lab.store.folder, tmp_path / "copy", frames=True)
    (begun_meanwhile := tmp_path / "copy/scans" / waiting / "recording").mkdir(parents=True)
    (begun_meanwhile / "field_000.tif").write_text("half")
    (calibration / "rig.toml").write_text("new")
    (frames / "field_000.tif").write_text("recorded again")
    crashed = crash_after_more_work(lab, tmp_path / "crashed")
    aside, field = restore(tmp_path / "copy", crashed), frames.relative_to(lab.store.folder)
    assert (crashed / "calibration/rig.toml").read_text() == "new"
    assert (crashed / field / "field_000.tif").read_bytes() == bytes(1000)
    assert (aside / field / "field_000.tif").read_text() == "recorded again"
    assert [(top / "scans" / waiting).exists() for top in (crashed, aside)] == [False, True]
