"""The real workers on a very small sensor, with things going wrong."""

import io
import zipfile
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from types import SimpleNamespace

import pytest

from scope_daemon.laboratory import scanning
from scope_daemon.simulator.bench import Slide, simulated_bench
from scope_daemon.workers import analysis, jobs, worker
from tests.support.daemons import Lab, until

BENCH = simulated_bench((256, 320), Slide.smear(8, 1))


def in_this_process(job, *arguments):
    return job(*arguments) if arguments else None


@pytest.fixture
def start(tmp_path):
    """Starts the workers. Their helpers' jobs go to `call`, which saves starting processes."""
    labs = []

    def start(call=in_this_process, **changes):
        labs.append(lab := Lab(tmp_path / "data", replace(BENCH.microscope(), **changes)))
        lab.daemon.workers.analysis.helper.call = lab.daemon.workers.tiles.helper.call = call
        return lab.__enter__().start_scanning()

    yield start
    labs[0].__exit__()


def scan(lab, name="S", **order):
    return lab.post("/scans", {"specimen_id": name, "slide_loaded": True, **order})["id"]


def test_a_failed_analysis_frees_a_manual_stage(start):
    def broken(job, *arguments):
        if arguments:
            raise ValueError

    lab = start(broken, stage=None)
    first = scan(lab)
    until(lambda: lab.get(f"/scans/{first}")["prompt"])
    lab.post(f"/scans/{first}/next-field", {})
    lab.wait(first, "failed")
    second = scan(lab, "NEXT")
    until(lambda: lab.get(f"/scans/{second}")["prompt"])


def test_a_scan_outlives_its_helpers_deaths_and_a_lost_field(start):
    deaths = iter(range(analysis.MOST_DEATHS + 2))

    def frail(job, *arguments):
        if job is jobs.analyse and next(deaths, None) is not None:
            raise BrokenProcessPool
        if job is jobs.tile and arguments[1].number == 0:
            raise BrokenProcessPool
        return in_this_process(job, *arguments)

    lab = start(frail)
    scan_id = scan(lab, fields=2)
    assert "keeps dying" in lab.wait(scan_id, "failed")["reason"]
    lab.post(f"/scans/{scan_id}/analyses")
    if lab.get(f"/scans/{scan_id}")["state"] == "interrupted":
        lab.post(f"/scans/{scan_id}/resume", {"specimen_id": "S"})
    lab.wait(scan_id)
    (lab.store.recording_folder(scan_id) / "field_001.tif").unlink()
    tile = f"/scans/{scan_id}/fields/{{}}/tiles/phase/0/0"
    assert "keeps dying" in lab.get(tile.format(0), status=503)["detail"]
    assert "lost" in lab.get(tile.format(1), status=404)["detail"]
    lab.post(f"/scans/{scan_id}/analyses")
    again = until(lambda: lab.get(f"/scans/{scan_id}/analyses")[1]["result"])
    assert (again["fields_recorded"], again["fields_counted"]) == (2, 1)
    assert ("unreadable", [1]) in [(f["code"], f["fields"]) for f in again["findings"]]


def test_an_error_in_the_device_thread_shows_in_health_and_does_not_end_it(start, monkeypatch):
    monkeypatch.setattr(worker, "RETRY_S", 0.05)
    monkeypatch.setattr(worker, "log", SimpleNamespace(error=lambda *_, **__: None))
    lab = start(stage=None)
    with monkeypatch.context() as patch:
        patch.setattr(scanning, "current_job", None)
        scan_id = scan(lab)
        until(lambda: lab.client.get("/health").status_code == 503)
    until(lambda: lab.get(f"/scans/{scan_id}")["prompt"])
    assert lab.client.get("/health").json()["status"] == "ok"


def test_an_extended_scans_recording_imports_elsewhere_with_the_same_counts(start):
    lab = start()
    lab.wait(first := scan(lab, fields=1))
    lab.post(f"/scans/{first}/extend", {"specimen_id": "S", "fields": 1})
    lab.wait(first)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for file in lab.store.recording_folder(first).iterdir():
            archive.write(file, f"slide\\{file.name.replace('001', '007')}")
    second = lab.post("/scans", {"specimen_id": "COPY"})["id"]
    upload = f"/scans/{second}/recording?specimen_id="
    lab.post(f"{upload}S", content=packed.getvalue(), status=409)
    lab.post(f"{upload}COPY", content=packed.getvalue()[:-100], status=422)
    lab.post(f"{upload}COPY", content=packed.getvalue())
    assert "extend" not in lab.wait(second)["actions"]
    ours, copy = (lab.get(f"/scans/{scan_id}/result") for scan_id in (first, second))
    assert (copy["fields_counted"], copy["review"]) == (2, ours["review"])
    assert copy["red_cells"] == ours["red_cells"] > 100
    assert not list(lab.store.folder.glob(".part.*"))
