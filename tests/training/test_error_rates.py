import numpy as np
import pytest
from scipy.special import expit

from scope_daemon.training.detector import error_rates
from scope_daemon.training.detector.scoring import ROW


def cells(patient, truth, scores, typical=True):
    rows = np.zeros(len(scores), ROW)
    rows["patient"], rows["truth"], rows["score"] = patient, truth, scores
    rows["cell"] = [f"{patient}/{truth}/{n}" for n in range(len(rows))]
    rows["sure"], rows["typical"] = True, typical
    return rows


def test_the_bounds_hold_95_new_patients_in_100():
    rng = np.random.default_rng(0)
    rows = np.concatenate(
        [cells(f"P{n}", 1, rng.random(200) < share) for n, share in enumerate(rng.beta(27, 3, 60))]
    )
    rate, others = error_rates.between_patients(rows, 0.5), rng.beta(27, 3, 5000)
    assert np.mean((rate.low < others) & (others < rate.high)) == pytest.approx(0.95, abs=0.035)
    alone = error_rates.between_patients(rows[:200], 0.5)
    assert alone.high - alone.low > rate.high - rate.low


def test_the_loss_on_pale_films_is_recovered():
    rng = np.random.default_rng(0)
    pale = rng.uniform(0, 1, 6000)
    rows = cells("P", 1, rng.random(6000) < expit(2.5 - 4 * pale))
    rows["shortfalls"][:, 0] = pale
    assert error_rates.losses(rows, 0.5)[0] < 3.2, "One film cannot outweigh what is usual."
    rows["patient"] = [f"P{n % 1500}" for n in range(6000)]
    losses = error_rates.losses(rows, 0.5)
    assert losses[0] == pytest.approx(4, abs=0.3)
    assert losses[1:] == pytest.approx(error_rates.USUAL_LOSSES[1:], abs=0.01)


def test_the_line_from_the_share_found_to_the_share_that_is_plain_is_recovered():
    rng = np.random.default_rng(0)
    films = [
        cells(f"P{n}", 1, (rng.random(150) < expit(odds)) * (1 + (rng.random(150) < plain)) / 2)
        for n, odds in enumerate(rng.normal(1.5, 1.2, 80))
        for plain in [expit(0.8 * odds - 1 + rng.normal(0, 0.5))]
    ]
    line = error_rates.plainness(np.concatenate(films), 0.5, 1)
    middle = line.intercept + 1.5 * line.slope
    assert (middle, line.slope, line.spread) == pytest.approx((0.2, 0.8, 0.5), abs=0.15)
    assert error_rates.plainness(np.concatenate(films[:5]), 0.5, 1) is None


def test_dirty_films_raise_the_unmistakable_score_and_missed_labels_raise_neither():
    rows = np.concatenate(
        [
            cells("well", 0, np.linspace(0, 0.5, 1000)),
            cells("well", 0, [0.97], typical=False),
            cells("sick", 0, [0.999] * 20),
            cells("sick", 1, np.linspace(0.6, 1, 100)),
        ]
    )
    assert error_rates.thresholds(rows, 0.01) == pytest.approx((0.495, 0.97), abs=0.002)
