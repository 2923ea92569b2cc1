"""Simulated slides and reviewers, whose truth is known."""

from collections import defaultdict

import numpy as np
import pytest

from scope_daemon.clinical.estimate import estimate
from scope_daemon.clinical.result import Policy, conclude
from scope_daemon.clinical.review import SAMPLE, Review, Shown, places_for_the_best
from tests.support.slides import PERFORMANCE, reviewed, tally

RED_CELLS = 200_000
ORDERS = {
    "as shown": lambda truth: np.arange(len(truth)),
    "parasites first": lambda truth: np.argsort(~truth, kind="stable"),
    "artefacts first": lambda truth: np.argsort(truth, kind="stable"),
}


def slide(rng, percent, false_rate=None):
    """The count of candidates, the gallery's strata, and which of its cells are parasites."""
    hit = rng.normal(0.895, 0.023)
    false_rate = false_rate or 0.002 * np.exp(rng.normal(0, 0.35))
    true, false = rng.binomial(RED_CELLS, [percent / 100 * hit, (1 - percent / 100) * false_rate])
    scores = np.concatenate([rng.random(true) ** 0.25, rng.random(false) ** 3])
    ranked = np.argsort(-scores) < true
    best = places_for_the_best(RED_CELLS, percent >= 0.3)
    sample = rng.permutation(ranked[best:])[:SAMPLE]
    strata = ["top"] * len(ranked[:best]) + ["sample"] * len(sample)
    return true + false, strata, np.concatenate([ranked[:best], sample])


def coverage(percent, order, trust_model, slides, false_rate=None):
    """The share of intervals that hold the truth, after each fifth of the review."""
    rng, held = np.random.default_rng(0), defaultdict(list)
    for _ in range(slides):
        candidates, strata, truth = slide(rng, percent, false_rate)
        gallery = [Shown(stratum, True, None) for stratum in strata]
        for step, cells in enumerate([[], *np.array_split(ORDERS[order](truth), 5)]):
            for n in cells:
                gallery[n] = Shown(strata[n], True, "confirmed" if truth[n] else "rejected")
            review = Review.of(candidates, gallery)
            share = estimate(RED_CELLS, review, PERFORMANCE, trust_model).share
            held[step].append(share.low <= percent / 100 <= share.high)
    return [np.mean(step) for step in held.values()]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("percent", [0.01, 0.05, 0.5, 4])
def test_intervals_hold_the_truth_at_every_step_of_a_review(percent, order):
    assert min(coverage(percent, order, trust_model=True, slides=100)) >= 0.9


@pytest.mark.parametrize("order", ORDERS)
def test_a_signed_interval_holds_even_where_the_model_is_badly_wrong(order):
    assert min(coverage(0.05, order, trust_model=False, slides=100, false_rate=0.04)) >= 0.95


@pytest.mark.parametrize("step", [0, -1], ids=["unreviewed", "reviewed"])
def test_intervals_miss_about_5_times_in_100(step):
    held = [coverage(p, "as shown", True, slides=100)[step] for p in (0.3, 1, 5, 20)]
    assert 0.92 <= np.mean(held) <= 0.99


def test_the_manuals_worked_example():
    review = reviewed(2200, "y" * 49 + "n" + "y" * 40 + "n" * 10)
    results = [conclude(tally(2200), Policy(), each) for each in (None, review)]
    figures = [(r.parasitemia_percent, r.parasitemia_interval_percent) for r in results]
    assert figures == [(1.0, (0.772, 1.2)), (0.983, (0.811, 1.12))]
    assert (results[1].infected_cells, results[1].parasites_per_ul) == (1769, 49_100)
    negative = conclude(tally(400), Policy(), reviewed(400, "n" * 200, best=150))
    assert negative.detection_limit_per_ul == 92
