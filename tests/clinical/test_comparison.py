import pytest
from hypothesis import given
from hypothesis import strategies as st

from scope_daemon.clinical.comparison import (
    Answer,
    Criteria,
    ReferenceResult,
    compare_slide,
    evaluate,
)


def slide(theirs, *ours, **reference):
    """A percentage of 0 is a negative, and None is no answer."""
    answers = [
        Answer(scan_id="", detected=p if p is None else p > 0, percent=p, rbc_per_ul=4e6)
        for p in ours
    ]
    given = {"parasitemia_percent": theirs} | reference
    return compare_slide(ReferenceResult(specimen_id="S", detected=theirs > 0, **given), answers)


def unmet(slides, **criteria):
    return [c.criterion for c in evaluate(slides, Criteria(**criteria)).checks if not c.met]


GOOD = [slide(1, 1.1, 1.0)] * 19 + [slide(0, 0)] * 19


@pytest.mark.parametrize(
    ("more", "failing"),
    [
        ([], []),
        ([slide(1, 0)], []),
        ([slide(1, 0)] * 2, ["min_sensitivity_percent"]),
        ([slide(0, 1)] * 2, ["min_specificity_percent"]),
        ([slide(1, 2)] * 20, ["min_close_percent"]),
        ([slide(1, 1, 9)], ["max_variation_percent"]),
        ([slide(1, None)] * 5, ["max_unanswered_percent"]),
    ],
)
def test_each_criterion_can_fail_and_is_met_at_its_limit(more, failing):
    assert unmet(GOOD + more) == failing


def test_what_could_not_be_measured_is_not_met():
    assert unmet([]) == list(Criteria.model_fields)
    assert unmet([slide(1, 1), slide(0, 0)] * 10) == ["max_variation_percent"]
    assert unmet([slide(1, 1), slide(0, 0)] * 10, max_variation_percent=None) == []


def test_a_count_is_close_up_to_a_quarter_off_in_either_unit():
    assert [slide(0.4, ours).discrepancy for ours in (0.29, 0.3, 0.5, 0.52)] == [
        "Count -28%",
        None,
        None,
        "Count +30%",
    ]
    assert slide(1, 1, parasitemia_percent=None, parasites_per_ul=20_000).reference_percent == 0.5


percents = st.just(0) | st.floats(0.001, 60)


@given(st.lists(st.tuples(percents, percents | st.none(), percents | st.none()), max_size=30))
def test_every_slide_is_counted_once_and_every_disagreement_is_listed(rows):
    found = evaluate([slide(*row) for row in rows], Criteria())
    table = found.table
    assert table.positives + table.negatives + found.unanswered == len(rows)
    far = round(found.counted * (1 - found.close.value)) if found.close else 0
    listed = sum(bool(each.discrepancy) for each in found.slides)
    assert listed == table.false_positive + table.false_negative + found.unanswered + far
