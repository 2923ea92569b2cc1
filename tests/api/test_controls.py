import pytest

from tests.support.readings import SMALL, codes, reviewed, said, signed, small_negatives

POSITIVE = {"control": "positive", "control_lot": "pf-1"}
NEGATIVE = {"control": "negative", "control_lot": "N-1"}
NOTE = {"note": "Compared"}


@pytest.fixture(autouse=True)
def _lots(lab):
    small_negatives(lab)
    lab.post(
        "/control-lots",
        {"name": "PF-1", "kind": "positive", "low_percent": 1.4, "high_percent": 2.8},
    )
    lab.post("/control-lots", {"name": "N-1", "kind": "negative", "high_percent": 2})


def latest(lab):
    return lab.get("/controls")["items"][0]


@pytest.mark.parametrize(
    ("order", "percent", "false_rate", "unsigned", "at_last"),
    [
        (POSITIVE, 2, 0.001, "pending", "passed"),
        (POSITIVE, 1.25, 0.001, "pending", "failed"),
        (POSITIVE, 0.2, 0.001, "failed", "failed"),
        (POSITIVE, 10, 0.001, "failed", "failed"),
        (POSITIVE, 0, 0, "failed", "failed"),
        ({"control": "positive"}, 0, 0.001, "failed", "failed"),
        ({"control": "positive"}, 0.2, 0.001, "pending", "passed"),
        (NEGATIVE, 0, 0.001, "pending", "passed"),
        (NEGATIVE, 0, 0.04, "failed", "failed"),
        (NEGATIVE, 0.1, 0.001, "failed", "failed"),
    ],
)
def test_a_control_fails_once_that_is_plain_and_passes_once_it_is_signed(
    lab, order, percent, false_rate, unsigned, at_last
):
    scan_id = reviewed(lab, "QC", percent, false_rate=false_rate, **order)
    assert latest(lab)["verdict"] == unsigned
    lab.sign(scan_id, "detected" if percent else "not_detected")
    assert latest(lab)["verdict"] == at_last


def test_a_failure_holds_results_and_the_validation_until_its_own_kind_passes(lab):
    earlier = reviewed(lab, "S-0")
    failed = lab.stored("QC-1", 0, false_rate=0, **POSITIVE, **SMALL)
    meanwhile = reviewed(lab, "S-1")
    assert lab.get(f"/scans/{failed}")["judgement"]["why"] == "No parasite was found."
    assert lab.get("/instrument")["control_failed"]
    assert "control_failed" in codes(lab.get(f"/scans/{earlier}/result"))
    assert "QC-1 failed" in lab.sign(meanwhile, "not_detected", status=409)["detail"]
    lab.call("PUT", "/validation", NOTE, status=409)
    urgent = signed(lab, "S-2", 3, {"control_reason": "Checked by eye"})
    assert "control_failed" in codes(urgent)
    assert said(urgent)["control_failed"] == "Checked by eye"

    for change in ({"control": None, "control_lot": None}, {"control_lot": None}):
        lab.call("PATCH", f"/scans/{failed}/order", change, status=409)
    lab.post(f"/scans/{failed}/void", {"reason": "Bad slide"})
    signed(lab, "QC-2", 0, **NEGATIVE)
    repeat = reviewed(lab, "QC-3", 2, **POSITIVE)
    assert [control["scan_id"] for control in lab.get("/controls")["failing"]] == [failed]

    lab.sign(repeat, "detected")
    assert codes(lab.sign(earlier, "not_detected")) == []
    assert codes(lab.sign(meanwhile, "not_detected")) == ["scanned_after_failure"]
    assert lab.get(f"/scans/{urgent['scan_id']}/result") == urgent
    lab.call("PUT", "/validation", NOTE)
    lab.post(f"/scans/{repeat}/void", {"reason": "Wrong slide"})
    assert lab.get("/controls")["failing"]


def test_an_unreadable_or_inconclusive_control_fails_and_no_film_rescues_it(lab):
    lab.stored("QC-1", red_cells=500, fields=1, **NEGATIVE)
    assert latest(lab)["verdict"] == "failed"
    scan_id = lab.stored("QC-2", 2, **POSITIVE, **SMALL)
    film = {"thin_film": {"seen": True, "parasites": 20, "red_cells": 1000}}
    lab.sign(scan_id, "detected", status=422, by_eye=film)
    lab.sign(scan_id, "inconclusive")
    assert len(lab.get("/controls")["failing"]) == 2


def test_a_lot_must_exist_be_of_the_controls_kind_and_keep_its_range(lab):
    for order in ({"control_lot": "PF-2"}, {"control": "negative"}, {"control": None}):
        lab.post("/scans", {"specimen_id": "QC", **POSITIVE, **order}, status=422)
    lot = {"name": "pf-1", "kind": "positive", "low_percent": 0.1, "high_percent": 9}
    lab.post("/control-lots", lot, status=409)
    for wrong in ({"low_percent": 0}, {"low_percent": 10}, {"kind": "negative"}):
        lab.post("/control-lots", lot | {"name": "PF-2"} | wrong, status=422)
    assert [lot["name"] for lot in lab.get("/control-lots")] == ["N-1", "PF-1"]


@pytest.mark.parametrize(
    ("order", "percent", "outcome", "verdict"),
    [
        (NEGATIVE, 0, "inconclusive", "failed"),
        (POSITIVE, 0.2, None, "failed"),
        (POSITIVE, 2, None, "voided"),
    ],
)
def test_voiding_a_control_takes_no_failure_away(lab, order, percent, outcome, verdict):
    scan_id = lab.stored("QC", percent, **order, **SMALL)
    if outcome:
        lab.sign(scan_id, outcome)
    lab.post(f"/scans/{scan_id}/void", {"reason": "Bad slide"})
    assert (latest(lab)["status"], latest(lab)["verdict"]) == ("voided", verdict)
