import pytest
from hypothesis import given
from hypothesis import strategies as st

from scope_daemon.clinical.result import Policy, conclude
from tests.support.slides import reviewed, tally

NONE = "n" * 100


def result(counts, keys="", marks="", **policy):
    return conclude(counts, Policy(**policy), reviewed(counts.candidates, keys, marks))


@pytest.mark.parametrize(
    ("counts", "keys", "outcome", "has_figure"),
    [
        (tally(3, 500), "y", "detected", False),
        (tally(300, 999), "", "invalid", False),
        (tally(3000, 90_000, fields_counted=7), "", "invalid", False),
        (tally(7500), "", "detected", True),
        (tally(7500), "y" * 10, "detected", True),
        (tally(7500), "n" * 20, "needs_review", False),
        (tally(7500), "y" + "n" * 74, "detected", False),
        (tally(7500), NONE, "not_detected", True),
        (tally(800), "", "needs_review", False),
        (tally(490), "ynnnnn", "detected", False),
        (tally(400), "n" * 99, "needs_review", False),
        (tally(400), "y" + NONE, "detected", True),
        (tally(400), "g" + NONE, "detected", False),
        (tally(400), "u" + NONE, "needs_review", False),
        (tally(400), "y" + "u" * 99, "detected", False),
        (tally(400, 99_999), NONE, "needs_review", False),
        (tally(0), "", "needs_review", False),
        (tally(0), NONE, "not_detected", True),
        (tally(0), "y" + NONE, "detected", True),
    ],
)
def test_the_first_rule_that_fits_decides(counts, keys, outcome, has_figure):
    found = result(counts, keys)
    countable = counts.red_cells >= 1000 and counts.fields_counted >= 8
    assert (found.outcome, found.parasitemia_percent is not None) == (outcome, has_figure)
    assert (found.parasitemia_interval_percent is not None) == countable


def test_the_estimate_is_corrected_and_given_per_microlitre():
    found = conclude(tally(round(200_000 * (0.05 * 0.9 + 0.95 * 0.002))), Policy(), rbc_per_ul=4e6)
    assert (found.parasitemia_percent, found.parasites_per_ul, found.severe) == (5, 200_000, True)
    assert not found.rbc_per_ul_assumed
    assert found.research_use_only


def test_a_mark_counts_where_the_model_flagged_nothing_true():
    found = result(tally(400), NONE, marks="yy")
    assert (found.outcome, found.infected_cells, found.parasites_per_ul) == ("detected", 2, 50)


def test_a_labs_own_controls_can_only_make_detection_harder():
    assert result(tally(390), false_positive_rate=0.001).outcome == "needs_review"
    assert result(tally(1500)).outcome == "detected"
    assert result(tally(1500), false_positive_rate=0.01).outcome == "needs_review"


def test_a_crowded_negative_has_no_infected_cells_and_a_poor_detection_limit():
    clean = conclude(tally(400), Policy(), reviewed(400, "n" * 200, best=150))
    crowded = result(tally(20_000), NONE)
    assert 75 < clean.detection_limit_per_ul <= 100
    assert (crowded.outcome, crowded.infected_cells) == ("not_detected", 0)
    assert crowded.detection_limit_per_ul > 10_000


@pytest.mark.parametrize(
    ("counts", "keys", "may_be"),
    [
        (tally(16_000, 80_000, fields_counted=7), "", True),
        (tally(16_000, 80_000, fields_counted=7), NONE, False),
        (tally(160, 80_000, fields_counted=7), "", False),
        (tally(1, 20), "", False),
        (tally(20_000), "n" * 20, True),
        (tally(20_000), NONE, False),
    ],
)
def test_a_slide_with_no_figure_can_still_be_urgent(counts, keys, may_be):
    assert result(counts, keys).may_be_severe == may_be


@given(st.integers(1000, 300_000), st.floats(0, 1), st.text("yngu.", max_size=100), st.data())
def test_no_figure_contradicts_its_review(red_cells, share, keys, data):
    counts = tally(round(red_cells * share**4), red_cells)
    keys += data.draw(st.sampled_from("yn.")) * 100
    found = result(counts, keys, marks=data.draw(st.text("yg", max_size=2)))
    low, high = found.parasitemia_interval_percent
    assert 0 <= low <= (found.parasitemia_percent or low) <= high <= 100
    assert high >= 99 * min(found.review.confirmed / red_cells, 1)
    assert found.infected_cells >= found.review.confirmed
    if found.parasitemia_percent is not None:
        assert (found.parasitemia_percent > 0) == (found.outcome == "detected")


def test_no_count_of_candidates_makes_a_slide_detected_without_its_own_evidence():
    found = result(tally(7500).model_copy(update={"evidence": None}))
    assert (found.outcome, found.may_be_severe) == ("needs_review", True)
