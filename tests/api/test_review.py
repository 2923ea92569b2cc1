import pytest

from tests.support.stored import RATES, store_scan


@pytest.mark.parametrize(
    ("percent", "outcome"), [(0, "not_detected"), (0.01, "detected"), (5, "detected")]
)
def test_a_reviewer_who_knows_the_truth_reaches_it(lab, percent, outcome):
    scan_id, infected = store_scan(lab.core, percent=percent, false_rate=0.002)
    view = lab.review(scan_id, lambda cell: (cell["field"], cell["x_um"]) in infected)
    best = 50 if percent == 5 else 150
    assert [cell["lot"] for cell in view["cells"]] == ["top"] * best + ["sample"] * 50
    scores = [cell["score"] for cell in view["cells"]]
    assert min(scores[:best]) >= max(scores[best:])
    assert view["result"]["review"]["enough"]
    result = lab.sign(scan_id, outcome)
    low, high = result["parasitemia_interval_percent"]
    assert low <= len(infected) / 2000 <= high
    assert percent != 5 or result["parasitemia_percent"] == pytest.approx(5, rel=0.25)
    assert result == lab.get(f"/scans/{scan_id}/result")


def test_a_signature_needs_its_evidence(lab):
    scan_id, small = lab.stored(), lab.stored("S-2", red_cells=50_000)
    for outcome in ("detected", "not_detected"):
        lab.sign(scan_id, outcome, status=409)
    lab.review(small)
    assert "100,000" in lab.sign(small, "not_detected", status=409)["detail"]
    lab.review(scan_id, lambda cell: True)
    for outcome in ("inconclusive", "not_detected"):
        lab.sign(scan_id, outcome, status=409)


def test_a_slide_with_no_candidates_is_still_looked_at(lab):
    scan_id = lab.stored(false_rate=0)
    view = lab.get(f"/scans/{scan_id}/review")
    assert [(cell["lot"], cell["flagged"]) for cell in view["cells"]] == [("top", False)] * 150
    assert view["result"]["outcome"] == "needs_review"
    lab.sign(scan_id, "not_detected", status=409)
    lab.review(scan_id)
    lab.sign(scan_id, "not_detected")


def test_inconclusive_never_carries_a_number(lab):
    result = lab.sign(lab.stored(percent=5), "inconclusive")
    assert (result["outcome"], result["status"], result["parasitemia_percent"]) == (
        "needs_review",
        "final",
        None,
    )


def test_two_reviewers_cannot_overwrite_each_other_unseen(lab):
    path = f"/scans/{lab.stored()}"
    cell = lab.get(f"{path}/review")["cells"][0]["id"]
    lab.post(
        f"{path}/review/decisions",
        {"version": 0, "decisions": [{"id": cell, "decision": "confirmed"}]},
    )
    lab.post(
        f"{path}/review/decisions",
        {"version": 0, "decisions": [{"id": cell, "decision": "rejected"}]},
        status=409,
    )
    lab.post(f"{path}/sign", {"version": 0, "outcome": "inconclusive"}, status=409)
    undone = lab.post(
        f"{path}/review/decisions", {"version": 1, "decisions": [{"id": cell, "decision": None}]}
    )
    assert undone["result"]["review"]["confirmed"] == 0


def test_a_correction_and_a_voiding_need_reasons_and_keep_the_original(lab):
    scan_id = lab.stored()
    lab.review(scan_id)
    original = lab.sign(scan_id, "not_detected")
    lab.sign(scan_id, "not_detected", status=422)
    lab.review(scan_id, lambda cell: cell["lot"] == "top")
    assert lab.get(f"/scans/{scan_id}/result") == original
    corrected = lab.sign(scan_id, "detected", species=["vivax", "falciparum"])
    lab.post(f"/scans/{scan_id}/void", {}, status=422)
    voided = lab.post(f"/scans/{scan_id}/void", {"reason": "Wrong slide"})
    assert lab.get(f"/scans/{scan_id}/reports") == [original, corrected, voided]
    assert [report["status"] for report in (original, corrected, voided)] == [
        "final",
        "corrected",
        "voided",
    ]
    lab.sign(scan_id, "detected", reason="Again", status=409)


def test_a_severe_result_is_urgent_until_it_is_signed(lab):
    severe, _ = lab.stored(percent=6), lab.stored("S-2", percent=1.2)
    assert [scan["id"] for scan in lab.get("/scans?urgent=true")["items"]] == [severe]
    lab.review(severe, lambda cell: True)
    lab.sign(severe, "detected")
    assert lab.get("/scans?urgent=true")["items"] == []


def test_five_negative_controls_set_the_labs_level_and_validation_ends_research_use(lab):
    for seed in range(5):
        assert lab.get("/controls")["own_false_positive_rate"] is None
        lab.review(control := lab.stored(control="negative", seed=seed))
        lab.sign(control, "not_detected")
    model = RATES.false_positive_rate
    assert model.value < lab.get("/controls")["own_false_positive_rate"] < model.high
    lab.call("PUT", "/validation", {"note": "200 films against two microscopists"})
    assert not lab.get(f"/scans/{lab.stored(percent=0.2)}/result")["research_use_only"]
    assert lab.get(f"/scans/{control}/result")["research_use_only"]


def test_a_heavy_positive_signed_with_no_figure_stays_urgent_and_tells_the_lis(lab):
    path = f"/scans/{(scan_id := lab.stored(percent=10, red_cells=20_000, fields=2))}"
    first = {"id": lab.get(f"{path}/review")["cells"][0]["id"], "decision": "confirmed"}
    lab.post(f"{path}/review/decisions", {"version": 0, "decisions": [first]})
    assert lab.sign(scan_id, "detected")["parasitemia_percent"] is None
    assert [scan["urgent"] for scan in lab.get("/scans?urgent=true")["items"]] == [True]
    assert b"|14|Not counted, and may be above" in lab.get(f"{path}/hl7")
    lab.review(scan_id, lambda cell: True)
    assert lab.sign(scan_id, "detected")["severe"]
    assert lab.get("/scans?urgent=true")["items"] == []
    assert b"|14|Above the" in lab.get(f"{path}/hl7")
