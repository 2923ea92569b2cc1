"""Extending a scan and analysing it again, with the workers' part played by the test."""

from dataclasses import replace

import pytest

from scope_daemon.laboratory import analyses
from scope_daemon.laboratory.recovery import recover
from tests.support import bench

LABEL = {"specimen_id": "S"}


@pytest.fixture
def path(lab):
    """A complete negative of 1,200 cells, where 2,000 are needed."""
    lab.call("PATCH", "/settings", {"enough_cells": 2000, "target_cells": 2400})
    scan = lab.post("/scans", {**LABEL, "fields": 1, "slide_loaded": True})
    bench.record(lab.core)
    bench.analyse(lab.core)
    return f"/scans/{scan['id']}"


def test_scanning_more_fields_keeps_the_decisions_and_allows_the_negative(lab, path):
    first = lab.review(path[7:])
    assert "Scan more fields" in first["signable"]["not_detected"]
    lab.post(f"{path}/extend", {"specimen_id": "other"}, status=409)
    assert lab.post(f"{path}/extend", LABEL)["progress"]["fields_total"] == 3
    bench.record(lab.core)
    bench.analyse(lab.core)
    view = lab.get(f"{path}/review")
    assert (view["result"]["red_cells"], view["version"] > first["version"]) == (3600, True)
    assert {c["id"] for c in view["cells"] if c["decision"]} == {c["id"] for c in first["cells"]}
    lab.sign(path[7:], "not_detected", status=409)
    lab.review(path[7:])
    assert lab.sign(path[7:], "not_detected")["findings"] == []
    lab.post(f"{path}/extend", LABEL, status=409)


def test_cancelling_an_extension_loses_nothing_and_a_million_cells_is_the_limit(lab, path):
    assert "833 more" in lab.post(f"{path}/extend", {**LABEL, "fields": 834}, status=409)["detail"]
    before = lab.review(path[7:])
    lab.post(f"{path}/extend", LABEL)
    lab.post(f"{path}/cancel")
    bench.analyse(lab.core)
    after = lab.get(f"{path}/review")
    assert (after["cells"], after["result"]["review"]) == (
        before["cells"],
        before["result"]["review"],
    )


def test_another_model_reads_beside_the_first_and_touches_no_signed_report(lab, path):
    report = lab.sign(path[7:], "inconclusive")
    lab.daemon.lab = newer = replace(
        lab.core, model=lab.core.model.model_copy(update={"sha256": "2"})
    )
    lab.post(f"{path}/analyses", status=202)
    assert lab.get(path)["state"] == "complete"
    bench.analyse(newer, percent=10)
    first, second = lab.get(f"{path}/analyses")
    assert (first["current"], second["result"]["model"]["sha256"]) == (True, "2")
    assert second["result"]["infected_cells"] > 80 > first["result"]["infected_cells"]
    lab.post(f"{path}/analyses/{second['id']}/adopt", status=409)
    lab.post(f"{path}/correction", {"reason": "A better model"})
    lab.post(f"{path}/analyses/{second['id']}/adopt")
    lab.review(path[7:], lambda cell: True)
    assert lab.get(f"{path}/result") == report
    assert lab.sign(path[7:], "detected")["model"]["sha256"] == "2"
    assert lab.get(f"{path}/reports")[0] == report


def test_a_failed_analysis_goes_on_when_it_is_asked_to(lab):
    path = f"/scans/{lab.post('/scans', {**LABEL, 'fields': 2, 'slide_loaded': True})['id']}"
    bench.record(lab.core)
    analyses.give_up(lab.core, analyses.next_work(lab.core), "No memory.")
    assert (lab.get(path)["state"], analyses.next_work(lab.core)) == ("failed", None)
    lab.post(f"{path}/analyses")
    bench.analyse(lab.core)
    assert lab.get(f"{path}/result")["fields_counted"] == 2


def test_a_scan_that_has_lost_a_field_is_not_extended(lab, path):
    (lab.store.recording_folder(path[7:]) / "field_000.tif").unlink()
    assert "field 0 is lost" in lab.post(f"{path}/extend", LABEL, status=409)["detail"]


def test_a_new_model_neither_extends_a_scan_nor_makes_a_cancel_lose_it(lab, path):
    newer = replace(lab.core, model=lab.core.model.model_copy(update={"sha256": "2"}))
    lab.daemon.lab = newer
    assert "Another model" in lab.post(f"{path}/extend", LABEL, status=409)["detail"]
    lab.daemon.lab = lab.core
    lab.post(f"{path}/extend", LABEL)
    recover(newer)
    lab.post(f"{path}/cancel")
    bench.analyse(newer)
    assert lab.get(f"{path}/result")["model"]["sha256"] == "2"
