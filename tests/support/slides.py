"""Slides as the pure rules see them: a tally, and a gallery with decisions."""

from scope_daemon.clinical.evidence import SlideEvidence
from scope_daemon.clinical.result import Model, SlideFinding, Tally
from scope_daemon.clinical.review import SAMPLE, Review, Shown
from scope_daemon.performance import Performance, Rate

PERFORMANCE = Performance(
    sensitivity=Rate(value=0.9, low=0.85, high=0.94),
    false_positive_rate=Rate(value=0.002, low=0.001, high=0.004),
    curve=[(0.0002, 0.6), (0.00075, 0.8), (0.002, 0.9)],
)
WORDS = {"y": "confirmed", "n": "rejected", "g": "gametocyte", "u": "unsure", ".": None}


def tally(candidates, red_cells=200_000, fields_counted=16):
    lost = tuple(range(16 - fields_counted))
    dark = SlideFinding(code="dark", message="The frames are dark.", unfit=True, fields=lost)
    return Tally(
        fields_recorded=16,
        fields_counted=fields_counted,
        red_cells=red_cells,
        candidates=candidates,
        white_cells=0,
        platelets=0,
        findings=(dark,) if lost else (),
        simulated=False,
        evidence=SlideEvidence(performance=PERFORMANCE, unmistakable=candidates > red_cells / 200),
        model=Model(name="m", sha256="0", threshold=0.5, performance=PERFORMANCE),
    )


def reviewed(candidates, keys="", marks="", best=50):
    """`keys` are the decisions on the gallery in its order, one letter of WORDS for each cell."""
    strata = ["top"] * best + ["sample"] * min(max(candidates - best, 0), SAMPLE)
    keys = keys.ljust(len(strata), ".")
    gallery = [Shown(name, n < candidates, WORDS[keys[n]]) for n, name in enumerate(strata)]
    return Review.of(candidates, gallery + [Shown("marked", False, WORDS[key]) for key in marks])
