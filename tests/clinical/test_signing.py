from datetime import UTC, datetime, timedelta

import pytest

from scope_daemon.clinical import signing
from scope_daemon.clinical.report import Report, Signature
from scope_daemon.clinical.result import Policy, conclude
from scope_daemon.errors import ConflictError, ScopeError
from tests.support.slides import reviewed, tally

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
NONE = "n" * 100


def draft(candidates, keys, best=50):
    review = reviewed(candidates, keys, best=best)
    result = conclude(tally(candidates), Policy(), review, for_signing=True)
    about = {"scan_id": "1", "specimen_id": "S", "order": {"specimen_id": "S"}, "operator": None}
    return Report(**dict(result), **about, scanned_at=NOON, issued_at=NOON)


def sign(candidates, keys, outcome, **more):
    return signing.signed(draft(candidates, keys), Signature(version=0, outcome=outcome, **more))


@pytest.mark.parametrize(
    ("keys", "allowed", "suggested"),
    [
        ("", {"inconclusive"}, None),
        ("n" * 99, {"inconclusive"}, None),
        (NONE, {"not_detected", "inconclusive"}, "not_detected"),
        ("u" + NONE, {"inconclusive"}, None),
        ("y", {"detected"}, None),
        ("y" + NONE, {"detected"}, "detected"),
        ("g" + NONE, {"detected"}, "detected"),
    ],
)
def test_a_signature_needs_its_evidence(keys, allowed, suggested):
    assert signing.suggested(draft(7500, keys)) == suggested
    for outcome in ("detected", "not_detected", "inconclusive"):
        if outcome in allowed:
            assert sign(7500, keys, outcome).outcome == outcome.replace(
                "inconclusive", "needs_review"
            )
        else:
            with pytest.raises(ConflictError):
                sign(7500, keys, outcome)


def test_no_negative_is_signed_with_no_cell_seen():
    assert "50 cells" in signing.refusals(draft(0, ""))["not_detected"]
    assert "empty" in signing.refusals(draft(0, "", best=0))["not_detected"]


@pytest.mark.parametrize(
    ("candidates", "keys", "truth"),
    [(7500, "y" + "n" * 74, 0.001), (7500, "y", 4), (490, "ynnnnn", 0.05)],
)
def test_a_half_done_review_signs_no_figure(candidates, keys, truth):
    report = sign(candidates, keys, "detected")
    low, high = report.parasitemia_interval_percent
    assert (report.parasitemia_percent, report.parasites_per_ul) == (None, None)
    assert (report.severe, low <= truth <= high) == (False, True)
    assert "not finished" in report.explanation
    assert (signing.MAY_BE_SEVERE in report.findings) == (high >= 2)


def test_gametocytes_alone_are_a_positive_with_no_count():
    report = sign(400, "gg" + NONE, "detected")
    assert (report.outcome, report.gametocytes, report.infected_cells) == ("detected", True, 0)
    assert (report.parasitemia_percent, report.parasitemia_interval_percent) == (None, None)


@pytest.mark.parametrize("keys", ["", NONE])
def test_an_inconclusive_report_carries_no_number(keys):
    report = sign(7500, keys, "inconclusive")
    assert [getattr(report, key) for key in signing.NO_FIGURES] == [None] * 4
    assert (report.outcome, report.severe) == ("needs_review", False)


def test_a_species_needs_a_positive():
    with pytest.raises(ScopeError, match="only with"):
        sign(400, NONE, "not_detected", species=["vivax"])


@pytest.mark.parametrize(("hours", "remarked"), [(1, False), (-1, True)])
def test_a_signature_dated_before_its_scan_says_so(hours, remarked):
    report = signing.issued(draft(0, ""), 1, "rita", NOON + timedelta(hours=hours), NOON)
    assert (signing.CLOCK_SET_BACK in report.findings) == remarked
