"""Figures from scored cells."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import binomtest

from scope_daemon.arrays import Array, Mask
from scope_daemon.cells import Label, Stage
from scope_daemon.performance import Rate
from scope_daemon.training.detector.scoring import ADDED, SAME_CELL

PAPER_OVERLAP = 0.7
CURVE_RATES = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.0045, 0.01)
PHASE_BANDS_RAD = ((0.2, 0.6), (0.6, 1.5), (1.5, 3.0), (3.0, 5.0))


def is_infected(rows: Array) -> Mask:
    return np.equal(rows["truth"], Label.infected)


def share_flagged(rows: Array, threshold: float) -> Rate:
    """The share flagged. Repeats of a cell do not narrow the interval."""
    distinct = len(set(rows["cell"]))
    return Rate.of(np.mean(rows["score"] >= threshold) * distinct if distinct else 0, distinct)


def paper_table(
    rows: Array, threshold: float, least_overlap: float = PAPER_OVERLAP
) -> dict[str, float]:
    """The paper's table 2, and TPR and TNR as its section 4.2 defines them.

    A box that fits its cell too loosely counts twice: as a missed cell and as an added one.
    """
    flagged, fits = rows["score"] >= threshold, rows["overlap"] >= least_overlap
    infected, healthy = is_infected(rows), rows["truth"] == Label.healthy
    added = (rows["score"] >= 0) & ~fits
    kinds = {
        "well_classified_infected": infected & fits & flagged,
        "misclassified_infected": infected & fits & ~flagged,
        "well_classified_healthy": healthy & fits & ~flagged,
        "misclassified_healthy": healthy & fits & flagged,
        "missed_infected": infected & ~fits,
        "missed_healthy": healthy & ~fits,
        "added_infected": added & flagged,
        "added_healthy": added & ~flagged,
    }
    n = {name: int(kind.sum()) for name, kind in kinds.items()}
    negatives = n["well_classified_healthy"] + n["added_healthy"] + n["missed_healthy"]
    false = n["misclassified_healthy"] + n["added_infected"]
    tpr = n["well_classified_infected"] / max(int(infected.sum()), 1)
    return {**n, "tpr": tpr, "tnr": negatives / max(negatives + false, 1)}


def threshold_for(healthy: Array, false_positive_rate: float) -> float:
    """The lowest threshold that flags no more than this share of these rows."""
    scores = np.sort(healthy["score"])[::-1]
    return float(np.clip(np.nextafter(scores[int(false_positive_rate * len(scores))], 2), 1e-3, 1))


def curve(infected: Array, healthy: Array) -> list[tuple[float, float]]:
    scores = infected["score"]
    return [(rate, float(np.mean(scores >= threshold_for(healthy, rate)))) for rate in CURVE_RATES]


def by_source(rows: Array) -> dict[str, Array]:
    """A source's parts, named after a slash, are too small to bound a rate, so they are pooled."""
    sources = np.array([source.partition("/")[0] for source in rows["source"]])
    return {str(source): rows[sources == source] for source in np.unique(sources)}


def by_phase(rows: Array) -> dict[str, Array]:
    """Only a simulated set knows its phases."""
    phase = rows["phase_rad"]
    bands = {
        f"phase {low:g} to {high:g} rad": (phase >= low) & (phase < high)
        for low, high in PHASE_BANDS_RAD
    }
    return {name: rows[band] for name, band in bands.items() if band.any()}


def by_patient(rows: Array) -> dict[str, Array]:
    return {patient: rows[rows["patient"] == patient] for patient in sorted(set(rows["patient"]))}


def by_film(rows: Array) -> dict[tuple[str, str, float], Array]:
    """A simulated set images one patient's cells as several films, each with its own phase."""
    films = defaultdict(list)
    keys = zip(
        rows["source"], rows["patient"], np.nan_to_num(rows["phase_rad"]).tolist(), strict=True
    )
    for number, key in enumerate(keys):
        films[key].append(number)
    return {key: rows[numbers] for key, numbers in films.items()}


def _worst_patient(rows: Array, threshold: float, worst: Callable[..., str]) -> dict[str, Any]:
    """Among those with enough distinct cells for a share to mean something."""
    parts = {name: own for name, own in by_patient(rows).items() if len(set(own["cell"])) >= 10}
    if not parts:
        return {}
    name = worst(parts, key=lambda name: share_flagged(parts[name], threshold).value)
    return {"patient": name, **share_flagged(parts[name], threshold).model_dump()}


def _stages(rows: Array, threshold: float) -> dict[str, Any]:
    """For each true stage: how many are found, and how many of those are named right."""
    figures: dict[str, Any] = {}
    for stage in Stage:
        if len(own := rows[rows["stage"] == stage]):
            found = own[own["score"] >= threshold]
            figures[stage] = {
                "distinct": len(set(own["cell"])),
                "found": len(found) / len(own),
                "named_right": np.count_nonzero(found["proposed"] == stage) / max(len(found), 1),
            }
    return figures


def summary(rows: Array, threshold: float) -> dict[str, Any]:
    infected, others = rows[is_infected(rows)], rows[~is_infected(rows)]
    figures: dict[str, Any] = {
        "distinct_infected": len(set(infected["cell"])),
        "distinct_others": len(set(others["cell"])),
        "patients": len(set(rows["patient"])),
        "false_positive_rate": share_flagged(others, threshold).model_dump(),
        "most_flagged": _worst_patient(others, threshold, max),
    }
    if len(infected) and len(others):
        figures["curve"] = curve(infected, others)
    if len(infected):
        figures |= {
            "sensitivity": share_flagged(infected, threshold).model_dump(),
            "fewest_found": _worst_patient(infected, threshold, min),
            "stages": _stages(infected, threshold),
        }
    if len(whole := rows[rows["complete"]]):
        figures |= {
            "counted_over_true": float(
                (whole["score"] >= 0).sum() / (whole["truth"] != ADDED).sum()
            ),
            "paper": paper_table(whole, threshold),
            "paper_loose_boxes": paper_table(whole, threshold, SAME_CELL),
        }
    return figures


def report(rows: Array, threshold: float) -> dict[str, Any]:
    groups = {"all": rows[rows["typical"]]}
    for source, part in by_source(rows).items():
        groups |= {source: part} | {
            f"{source}, {band}": rows for band, rows in by_phase(part).items()
        }
    return {name: summary(part, threshold) for name, part in groups.items() if len(part)}


def mcnemar(
    one: Array, one_threshold: float, other: Array, other_threshold: float
) -> dict[str, float]:
    """The exact test on the first showing of each true cell that both models were given."""

    def right(rows: Array, threshold: float) -> dict[str, bool]:
        rows = rows[rows["truth"] != ADDED][::-1]
        return dict(
            zip(rows["cell"], (rows["score"] >= threshold) == is_infected(rows), strict=True)
        )

    first, second = right(one, one_threshold), right(other, other_threshold)
    only_first = sum(bool(first[cell] and not second[cell]) for cell in first.keys() & second)
    only_second = sum(bool(second[cell] and not first[cell]) for cell in first.keys() & second)
    p_value = (
        binomtest(only_first, only_first + only_second).pvalue if only_first + only_second else 1
    )
    return {
        "only_first_right": only_first,
        "only_second_right": only_second,
        "p_value": float(p_value),
    }
