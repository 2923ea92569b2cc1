"""The shipped detector's verdicts on whole slides, from the test fields of `make model`'s set."""

from collections import defaultdict, namedtuple
from functools import partial

import numpy as np

from benchmarks.common import arguments
from scope_daemon.analysis.model import describe
from scope_daemon.clinical.evidence import DIRTY, judge
from scope_daemon.clinical.result import Outcome, Policy, Tally, conclude
from scope_daemon.clinical.review import MOST_BEST
from scope_daemon.detection.detector import Detector
from scope_daemon.performance import Colouring
from scope_daemon.threads import in_parallel
from scope_daemon.training.detector import error_rates, metrics, scoring
from scope_daemon.training.sets import coco

CELLS = 200_000
NOTHING = {"candidates": 0, "unmistakable": 0}
SLIDES = 10
"""For each film and parasitemia."""
LEAST_INFECTED, LEAST_HEALTHY = 30, 200
"""The cells that a film, or a patient without malaria, must have to stand for a slide."""
Field = namedtuple("Field", "source patient evidence rows")


def read(detector, example, colouring):
    image = example.image
    reading = detector.read(example.field(), image.pixel_um, example.tint(colouring))
    rows = scoring.score_cells(example, reading.cells, reading.stages)
    return Field(image.source, example.patient, reading.evidence, rows)


def result_of(model, evidence):
    counts = {"fields_recorded": len(evidence), "fields_counted": len(evidence)}
    counts |= {n: sum(getattr(field, n) for field in evidence) for n in ("red_cells", "candidates")}
    rest = {"white_cells": 0, "platelets": 0, "findings": (), "simulated": True}
    return conclude(Tally(**counts, **rest, model=model, evidence=judge(evidence)), Policy())


def negative_slides(model, fields):
    """Repeating a patient's few fields repeats each false cell too, which is the harder test."""
    slides, verdicts = defaultdict(list), defaultdict(list)
    for field in fields:
        slides[field.source, field.patient].append(field.evidence)
    for (source, _), evidence in slides.items():
        whole = result_of(model, evidence * round(CELLS / sum(one.red_cells for one in evidence)))
        once, low = judge(evidence), whole.parasitemia_interval_percent[0]
        verdicts[source.partition("/")[0]].append(
            (once.unmistakable, whole.outcome == Outcome.detected, DIRTY in once.findings, low == 0)
        )
    for source, own in sorted(verdicts.items()):
        once, repeated, dirty, covered = np.sum(own, axis=0)
        print(
            f"{source}: of {len(own)} slides, {once} detected, {repeated} if repeated to {CELLS:,} "
            f"cells, {dirty} called dirty, and {covered} intervals reach 0"
        )


def positive_slides(detector, films, healthy):
    """Each draws its parasites from one film, and its other cells from one patient without."""
    rng, model, info = np.random.default_rng(0), describe(detector), detector.info
    cuts = np.array([[info.threshold], [info.unmistakable]])
    patients = [own for own in metrics.by_patient(healthy).values() if len(own) >= LEAST_HEALTHY]
    figures, limits, shown = defaultdict(list), [], []
    for film in films:
        scores = film.rows["score"][metrics.is_infected(film.rows)]
        blank = film.evidence.model_copy(update=NOTHING | {"red_cells": CELLS // 20})

        def slide(parasites, others, blank=blank):
            drawn = np.append(parasites, rng.choice(others["score"], CELLS - len(parasites)))
            counts = dict(zip(NOTHING, (drawn >= cuts).sum(axis=1).tolist(), strict=True))
            return result_of(model, [blank.model_copy(update=counts), *[blank] * 19])

        for percent in np.repeat([0.2, 0.3, 0.5, 1, 5], SLIDES):
            parasites = rng.choice(scores, rng.binomial(CELLS, percent / 100))
            result = slide(parasites, patients[rng.integers(len(patients))])
            low, high = result.parasitemia_interval_percent
            error = (result.parasitemia_percent or 0) / percent - 1
            figures[percent].append(
                (result.outcome == Outcome.detected, abs(error) <= 0.25, low <= percent <= high)
            )
        limits.append(limit := slide([], healthy).detection_limit_per_ul)
        in_gallery = np.mean(scores > np.quantile(healthy["score"], 1 - MOST_BEST / CELLS))
        shown.append(1 - np.exp(-limit / 5e6 * CELLS * in_gallery))
    for percent, own in figures.items():
        detected, counted, covered = np.mean(own, axis=0)
        print(
            f"{percent:g}%: {detected:.0%} detected, {counted:.0%} counted within 25%, "
            f"{covered:.0%} of intervals hold the truth"
        )
    print(
        f"Stated limits {min(limits)} to {max(limits)}, median {np.median(limits):.0f} "
        f"per microlitre. At them {np.mean(shown):.0%} of slides show a parasite"
    )


def report(detector, every):
    fields = [field for field in every if field.evidence and "left out" not in field.source]
    print(f"{len(fields)} of {len(every)} fields are counted")
    positive = {field.patient for field in every if metrics.is_infected(field.rows).any()}
    negative_slides(describe(detector), [f for f in fields if f.patient not in positive])
    rows = np.concatenate([field.rows for field in fields])
    healthy = error_rates.without_malaria(rows[rows["typical"]])
    for name, source in (("Clean", "nih-cells"), ("Pale or blurred", "nih-cells, faded")):
        films = [
            field
            for field in fields
            if field.source == source and metrics.is_infected(field.rows).sum() >= LEAST_INFECTED
        ]
        patients = len({film.patient for film in films})
        print(f"{name} slides, from {len(films)} films of {patients} patients")
        positive_slides(detector, films, healthy)


def main():
    options, detector = arguments(__doc__), Detector()
    examples = coco.part(coco.load_set(options.cache / "set"), "test")
    for colouring in detector.info.measured:
        print(f"Colour: {colouring}" if colouring != Colouring.none else "Green alone")
        report(detector, in_parallel(partial(read, detector, colouring=colouring), examples))


if __name__ == "__main__":
    main()
