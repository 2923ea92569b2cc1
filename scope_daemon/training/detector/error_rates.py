"""Set a detector's thresholds, and say what it will do on the next patient's slide."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, expit, logit
from scipy.stats import binom, norm

from scope_daemon.arrays import Array, Floats
from scope_daemon.errors import ScopeError
from scope_daemon.performance import LOG_ODDS, Colouring, Measured, Performance, Plainness, Rate
from scope_daemon.training.detector import metrics
from scope_daemon.training.detector.metrics import is_infected

LET_THROUGH = 3.5
"""The threshold lets at least three healthy cells pass, so that a wrong label cannot set it."""
UNMISTAKABLE_RATE = 0.0001
"""Of the cells without malaria, those of dirty films and hard pictures included."""
MOST_UNMISTAKABLE = 0.7
"""However few healthy cells there are to go by, the plainest parasites are no more than these."""
LEAST_BY_CHANCE = {Colouring.centre: 0.0008, Colouring.ring: 0.0008, Colouring.none: 0.0025}
"""A few patients cannot show the rarest slide, so its rate is never taken to be under this.

In green alone, one deepapl patient has given 0.22%."""
LEAST_FILMS, LEAST_FOUND, LEAST_SPREAD = 20, 5, 0.3
"""For a model's plainness: films, parasites found on each, and the scatter that is assumed."""
FILMS_WORTH = 6
"""Films of equal clarity differ so much that one tells no more than this many parasites would."""
USUAL_LOSSES = np.array([2.6, 4.5, 0.4])
"""What a set with little variety is taken to lose on an unclear film: about the public set's."""


def without_malaria(rows: Array) -> Array:
    """The cells that surely hold no parasite.

    An infected patient's "healthy" cells hide parasites that the labeller missed, so they are used
    only if the other patients have too few.
    """
    healthy = rows[~is_infected(rows) & rows["sure"]]
    if not len(healthy):
        raise ScopeError("A threshold needs healthy cells, and these fields have none.")
    positive = set(rows["patient"][is_infected(rows)])
    negative = healthy[[patient not in positive for patient in healthy["patient"]]]
    return negative if 3 * len(negative) >= len(healthy) else healthy


def thresholds(rows: Array, false_positive_rate: float) -> tuple[float, float]:
    """The scores from which a cell is a candidate, and from which it is unmistakable."""
    typical = rows[rows["typical"]]
    healthy = without_malaria(typical)
    rate = min(max(false_positive_rate, LET_THROUGH / len(healthy)), 0.5)
    threshold = max(metrics.threshold_for(healthy, rate), 0.2)
    infected = typical["score"][is_infected(typical)]
    plain = float(np.quantile(infected, 1 - MOST_UNMISTAKABLE)) if len(infected) else 0
    beyond = metrics.threshold_for(without_malaria(rows), UNMISTAKABLE_RATE)
    return threshold, max(threshold, plain, beyond)


def between_patients(rows: Array, threshold: float) -> Rate:
    """The share flagged, with bounds that hold the true share of 95 patients in 100.

    Patients' shares are taken to follow a beta distribution. Every mean and spread counts by how
    well it explains the counts, so few patients give wide bounds.
    """
    patients = metrics.by_patient(rows).values()
    trials = np.array([len(set(own["cell"])) for own in patients])
    hits = trials * np.array([np.mean(own["score"] >= threshold) for own in patients])
    means, weights = expit(np.linspace(-11, 7, 181))[:, None], np.geomspace(4, 1e5, 40)
    a, b = ((share * weights).reshape(-1, 1) for share in (means, 1 - means))
    fit = (betaln(a + hits, b + trials - hits) - betaln(a, b)).sum(axis=1)
    # Jeffreys's prior for the mean, on this grid of log-odds.
    odds = np.exp(fit - fit.max()) * np.sqrt(a * b / (a + b) ** 2)[:, 0]
    rng = np.random.default_rng(0)
    drawn = rng.choice(len(odds), 40_000, p=odds / odds.sum())
    low, high = np.quantile(rng.beta(a[drawn, 0], b[drawn, 0]), (0.025, 0.975))
    value = float(np.mean(rows["score"] >= threshold))
    return Rate(value=value, low=min(low, value), high=max(high, value))


def losses(rows: Array, threshold: float) -> Floats:
    """A logistic regression of finding a parasite on its film's shortfalls, none of which helps."""
    films = list(metrics.by_film(rows[is_infected(rows)]).values())
    infected = np.concatenate(films)
    sign = np.where(infected["score"] >= threshold, 1, -1)
    weight = np.concatenate([np.full(len(own), 1 / (1 + len(own) / FILMS_WORTH)) for own in films])

    def surprise(terms: Floats) -> float:
        log_odds = terms[0] - infected["shortfalls"] @ terms[1:]
        prior = ((terms - (2, *USUAL_LOSSES)) ** 2).sum() / 2
        return float(weight @ np.logaddexp(0, -sign * log_odds) + prior)

    bounds = [(None, None), *[(0, None)] * len(USUAL_LOSSES)]
    return np.asarray(minimize(surprise, np.array([2, *USUAL_LOSSES]), bounds=bounds).x[1:])


def plainness(rows: Array, threshold: float, unmistakable: float) -> Plainness | None:
    """The line that best explains each film's counts, if there are films enough."""
    films = metrics.by_film(rows[is_infected(rows)]).values()
    counts = [
        [np.sum(own["score"] >= cut) for cut in (-1, threshold, unmistakable)] for own in films
    ]
    if len(counts := [own for own in counts if own[1] >= LEAST_FOUND]) < LEAST_FILMS:
        return None
    (every, found, plain), odds = np.transpose(counts), LOG_ODDS[:, None]
    finding = binom.pmf(found, every, expit(odds))

    def surprise(terms: Floats) -> float:
        line = Plainness(intercept=terms[0], slope=terms[1], spread=terms[2])
        both = norm.pdf(odds, *terms[3:]) * finding * line.likelihood(odds, found, plain)
        return float(-np.log(both.sum(axis=0) + 1e-300).sum())

    bounds = [(None, None), (0, None), (LEAST_SPREAD, None), (None, None), (0.3, None)]
    intercept, slope, spread, *_ = minimize(surprise, np.array([-1, 1, 1, 2, 1]), bounds=bounds).x
    return Plainness(intercept=intercept, slope=slope, spread=spread)


def measure(rows: Array, kind: Colouring, threshold: float, unmistakable: float) -> Measured:
    typical = rows[rows["typical"]]
    infected = typical[is_infected(typical)]
    if not 0 < len(infected) < len(typical):
        raise ScopeError("The test fields need both infected and healthy cells.")
    healthy, slopes = without_malaria(typical), losses(rows, threshold)
    # A slide's own loss is taken off later, so the clearer half of the test stands for good films.
    lost = infected["shortfalls"] @ slopes
    infected, regained = infected[lost <= np.median(lost)], lost[lost <= np.median(lost)].mean()

    def on_a_good_film(share: float) -> float:
        return float(expit(logit(share) + regained))

    found = between_patients(infected, threshold).model_dump()
    performance = Performance(
        sensitivity=Rate(**{name: on_a_good_film(share) for name, share in found.items()}),
        false_positive_rate=between_patients(healthy, threshold),
        curve=[(rate, on_a_good_film(share)) for rate, share in metrics.curve(infected, healthy)],
    )
    patients = metrics.by_patient(healthy).values()
    worst = max(float(np.mean(own["score"] >= unmistakable)) for own in patients)
    by_chance = max(between_patients(healthy, unmistakable).high, worst, LEAST_BY_CHANCE[kind])
    return Measured(
        performance=performance,
        unmistakable_by_chance=by_chance,
        plainness=plainness(rows, threshold, unmistakable),
        losses=slopes.tolist(),
    )
