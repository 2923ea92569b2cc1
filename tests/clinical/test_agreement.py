import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from scope_daemon.clinical.agreement import FourfoldTable, kappa, ratios, share, variation

# Peak flows of 17 people, twice by each of two meters: Bland and Altman, Lancet 1986; i: 307.
LARGE = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
MINI_AGAIN = [525, 415, 508, 444, 500, 625, 460, 390, 642, 432, 420, 605, 227, 467, 268, 370, 443]


def table(*cells):
    return FourfoldTable(**dict(zip(FourfoldTable.model_fields, map(int, cells), strict=True)))


def as_counts(*columns):
    """Counts whose logarithms are the paper's values, in hundreds."""
    return np.exp(np.column_stack(columns) / 100).tolist()


def test_the_limits_of_agreement_are_those_of_bland_and_altmans_paper():
    found = ratios(as_counts(LARGE, MINI))
    bias = 100 * np.log([found.bias.value, found.bias.low, found.bias.high])
    assert bias == pytest.approx([-2.1, -22.0, 17.8], abs=0.06)
    assert 100 * np.diff(np.log(found.limits)) / (2 * 1.96) == pytest.approx(38.8, abs=0.05)
    scipys = stats.ttest_rel(LARGE, MINI).confidence_interval()
    assert bias[1:] == pytest.approx([scipys.low, scipys.high])


def test_repeatability_is_that_of_bland_and_altmans_paper():
    """They give the deviation of the differences, which is root two times that of one reading."""
    within = 100 * np.log1p(variation(as_counts(MINI, MINI_AGAIN)))
    assert within * np.sqrt(2) == pytest.approx(28.2, abs=0.05)


def test_specimens_weigh_by_their_repeats_and_a_single_scan_not_at_all():
    logs = [[0, 0.2], [1, 1.1, 1.5], [7]]
    pooled = (1 * np.var(logs[0], ddof=1) + 2 * np.var(logs[1], ddof=1)) / 3
    assert variation([np.exp(row) for row in logs]) == pytest.approx(np.expm1(np.sqrt(pooled)))
    assert variation([[1.0], [2.0]]) is None


@pytest.mark.parametrize(
    ("cells", "expected"),
    [((20, 5, 10, 15), 0.4), ((45, 15, 25, 15), 0.1304), ((25, 35, 5, 35), 0.2593)],
)
def test_kappa_is_that_of_statsmodels(cells, expected):
    assert kappa(table(*cells)).value == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (19, 20), (20, 20), (81, 263)])
def test_a_shares_interval_is_scipys_exact_one(hits, trials):
    found = share(hits, trials)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(hits, trials).proportion_ci())


def test_thirty_slides_that_all_agree_leave_room_for_doubt():
    found = kappa(table(15, 0, 0, 15))
    assert (found.value, found.high) == (1, 1)
    assert found.low == pytest.approx(2 * 0.025 ** (1 / 30) - 1)


@pytest.mark.parametrize("cells", [(63, 1, 3, 33), (45, 5, 5, 45), (15, 8, 5, 72)])
def test_kappas_interval_holds_the_truth_on_thirty_slides(cells):
    truth = kappa(table(*cells)).value
    drawn = np.random.default_rng(0).multinomial(30, np.divide(cells, 100), 1000)
    found = [k for row in drawn if (k := kappa(table(*row)))]
    assert np.mean([k.low <= truth <= k.high for k in found]) >= 0.95


@settings(derandomize=True, max_examples=100)
@given(st.tuples(*[st.integers(0, 50)] * 4))
def test_kappa_lies_within_its_interval_and_needs_both_kinds_of_slide(cells):
    found = kappa(counts := table(*cells))
    if counts.positives and counts.negatives:
        assert -1 <= found.low <= found.value <= found.high <= 1
    else:
        assert found is None


def test_too_few_slides_give_no_figure():
    assert share(0, 0) is None
    assert ratios([(1, 1), (2, 2)]) is None
