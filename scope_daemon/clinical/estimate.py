"""The share of red cells that are infected. docs/estimate.md gives the equations."""

from dataclasses import dataclass
from math import hypot
from typing import Literal

import numpy as np

from scope_daemon.clinical.review import Review
from scope_daemon.performance import Performance, Rate

LEAST_SENSITIVITY = 0.05
MISSED_SLIDES = 0.05
SLIDES_LIKE = np.array([0.13, 0.74, 0.13])
"""The shares of slides that a range's low end, its value and its high end stand for. They give the
mean and the spread of the normal distribution that has that 95% range."""
NEVER = Rate(value=0, low=0, high=0)


@dataclass(frozen=True)
class Estimate:
    share: Rate
    rests_on: Literal["review", "model", "bounds"]
    """With `bounds` the decisions so far give an interval, but no value worth stating."""
    true_candidates: float


def _rate(value: float, low: float, high: float) -> Rate:
    low, value, high = (min(max(share, 0), 1) for share in (low, value, high))
    return Rate(value=value, low=min(low, value), high=max(high, value))


def _corrected(flagged: Rate, sensitivity: Rate, false: Rate) -> Rate:
    """Rogan and Gladen's estimate.

    The three rates' errors are independent, so add in quadrature. But many slides have next to no
    false candidates, so the upper end starts from the lowest false rate.
    """

    def share(
        flagged: float = flagged.value, hit: float = sensitivity.value, false: float = false.value
    ) -> float:
        return (flagged - false) / max(hit - false, LEAST_SENSITIVITY)

    value, most = share(), share(false=false.low)
    down = (share(flagged.low), share(hit=sensitivity.high), share(false=false.high))
    up = (share(flagged.high, false=false.low), share(hit=sensitivity.low, false=false.low))
    below, above = hypot(*(end - value for end in down)), hypot(*(end - most for end in up))
    # A count below the usual false level is no reason for an interval with no room in it.
    return _rate(value, value - below, max(most, most - value) + above)


def _rightly_flagged(red_cells: int, review: Review, open_are_true: bool) -> Rate:
    """The share of red cells that are true candidates, with the sample standing for the unseen."""
    seen = review.confirmed - review.missed + (review.open if open_are_true else 0)
    hits = review.sample_confirmed + (review.sample_open if open_are_true else 0)
    sample, unseen = Rate.of(hits, review.sample), review.unseen / red_cells
    counted = Rate.of(min(seen + review.unseen * sample.value, red_cells), red_cells)
    below = hypot(counted.value - counted.low, unseen * (sample.value - sample.low))
    above = hypot(counted.high - counted.value, unseen * (sample.high - sample.value))
    return _rate(counted.value, counted.value - below, counted.value + above)


def _model_is_borne_out(precision: float, review: Review) -> bool:
    """Whether the decisions so far fit this share of true candidates.

    Undecided cells count whichever way favours the model, so the order of deciding cannot matter.
    """
    top = Rate.of(review.top_candidates - review.top_refuted, review.top_candidates)
    most = Rate.of(review.sample_confirmed + review.sample_open, review.sample)
    least = Rate.of(review.sample_confirmed, review.sample)
    return least.low <= precision <= min(top.high, most.high)


def _not_under(share: Rate, confirmed: int, red_cells: int) -> Rate:
    counted = Rate.of(min(confirmed, red_cells), red_cells)
    return _rate(
        max(share.value, counted.value), max(share.low, counted.low), max(share.high, counted.high)
    )


def estimate(red_cells: int, review: Review, rates: Performance, trust_model: bool) -> Estimate:
    """With `trust_model`, its false-positive rate stands in for a review that is not finished."""
    if trust_model and not review.enough:
        flagged = Rate.of(review.candidates, red_cells)
        share = _corrected(flagged, rates.sensitivity, rates.false_positive_rate)
        true = min(share.value * rates.sensitivity.value * red_cells, review.candidates)
        if _model_is_borne_out(true / max(review.candidates, 1), review):
            return Estimate(_not_under(share, review.confirmed, red_cells), "model", true)
    least, most = (_rightly_flagged(red_cells, review, true) for true in (False, True))
    lower, upper = (_corrected(end, rates.sensitivity, NEVER) for end in (least, most))
    true = least.value * red_cells
    value = max(lower.value, (true + review.missed) / red_cells)
    share = _not_under(_rate(value, lower.low, upper.high), review.confirmed, red_cells)
    # Cells that a reviewer is unsure of widen the interval. Too many leave no count at all.
    settled = review.enough and most.value * red_cells <= 2 * (true + review.missed) + 1e-6
    return Estimate(share, "review" if settled else "bounds", true)


def detection_limit(
    red_cells: int, review: Review, rates: Performance, places: int, surplus: float
) -> float:
    """The share at which 95 slides in 100 have a parasite in the gallery.

    False candidates compete for the `places` of the best. The model's curve says how well the
    usual ones do. Nothing is known of the `surplus` over those, so each is a parasite's equal.
    """
    found = rates.sensitivity
    flagged = np.maximum([found.low, found.value, found.high], LEAST_SENSITIVITY)
    false_rates, sensitivities = np.array(rates.curve).T
    at_cut = float(np.interp(places / red_cells, [0, *false_rates], [0, *sensitivities]))
    among_best = flagged * min(at_cut / flagged[1], places / (places + surplus))
    sampled = review.sample / (review.sample + review.unseen) if review.unseen else 1
    shown = red_cells * (among_best + (flagged - among_best) * sampled)
    shares = np.geomspace(1e-8, 1, 2000)
    missed = np.exp(-np.outer(shares, shown)) @ SLIDES_LIKE
    return float(np.interp(-MISSED_SLIDES, -missed, shares))
