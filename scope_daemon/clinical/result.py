"""A slide's result, and the rules for its outcome."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from scope_daemon import __version__
from scope_daemon.cells import Stage
from scope_daemon.clinical.differential import Differential
from scope_daemon.clinical.estimate import Estimate, detection_limit, estimate
from scope_daemon.clinical.evidence import SlideEvidence
from scope_daemon.clinical.review import Review, places_for_the_best
from scope_daemon.findings import Finding
from scope_daemon.performance import Performance, Rate

MIN_RED_CELLS = 1000
MIN_URGENT_CANDIDATES = 10
ASSUMED_RBC_PER_UL = 5_000_000
METHOD = (
    "Thin film, read by a model trained on P. falciparum. One negative film does not exclude "
    "malaria."
)
Status = Literal["preliminary", "final", "corrected", "voided"]


class Outcome(StrEnum):
    detected = "detected"
    not_detected = "not_detected"
    needs_review = "needs_review"
    invalid = "invalid"


class Model(BaseModel, frozen=True):
    name: str
    sha256: str
    threshold: float
    performance: Performance


class SlideFinding(Finding, frozen=True):
    fields: tuple[int, ...] = ()
    """The fields that it was found in. If it is `unfit`, they are left out of the count."""


class WhiteCell(BaseModel, frozen=True):
    field: int
    x_um: float
    y_um: float
    blast_score: float


class Tally(BaseModel, frozen=True):
    """What analysis found, before anyone has looked."""

    fields_recorded: int
    fields_counted: int
    red_cells: int
    candidates: int
    white_cells: int
    platelets: int
    most_blast_like: tuple[WhiteCell, ...] = ()
    differential: Differential | None = None
    findings: tuple[SlideFinding, ...]
    simulated: bool
    model: Model
    candidates_by_stage: dict[Stage, int] = {}
    evidence: SlideEvidence | None = None
    """None if no field was counted, or if release 0.1.0 analysed any."""


class Policy(BaseModel, frozen=True):
    """The laboratory's own choices."""

    enough_cells: int = 100_000
    severe_percent: float = 2.0
    validated: bool = False
    false_positive_rate: float | None = None
    """The most that the lab's negative controls gave. It can only make `detected` harder."""


class Result(BaseModel, frozen=True):
    outcome: Outcome
    explanation: str
    status: Status = "preliminary"
    red_cells: int
    infected_cells: int
    candidates_by_stage: dict[Stage, int] = {}
    """The stages that the model proposes for the cells that it flags. No review changes them."""
    white_cells: int
    platelets: int
    most_blast_like: tuple[WhiteCell, ...] = ()
    """From a scan with colour. A prompt for a person to look, which never changes the outcome."""
    differential: Differential | None = None
    """The white cells by kind, after any moves by a reviewer. Null if none is named."""
    fields_recorded: int
    fields_counted: int
    parasitemia_percent: float | None = None
    parasitemia_interval_percent: tuple[float, float] | None = None
    parasites_per_ul: int | None = None
    detection_limit_per_ul: int | None = None
    rbc_per_ul: float
    rbc_per_ul_assumed: bool
    error_rates: Performance | None = None
    """The model's on this slide, with its colour frames, dirt, contrast and blur."""
    severe: bool = False
    may_be_severe: bool = False
    """There is no figure, but so many cells are flagged that it could be a severe one."""
    review: Review
    findings: tuple[SlideFinding, ...]
    simulated: bool
    research_use_only: bool
    method: str = METHOD
    model: Model
    software: str = f"scope-daemon {__version__}"


def why_uncountable(tally: Tally) -> str | None:
    if 2 * tally.fields_counted < tally.fields_recorded:
        commonest = max((f for f in tally.findings if f.unfit), key=lambda f: len(f.fields))
        left_out = tally.fields_recorded - tally.fields_counted
        return f"{left_out} of {tally.fields_recorded} fields cannot be read. {commonest.message}"
    if tally.red_cells < MIN_RED_CELLS:
        return f"Only {tally.red_cells:,} red cells were found, and {MIN_RED_CELLS:,} are needed."
    return None


def error_rates(tally: Tally) -> Performance:
    return (tally.evidence or tally.model).performance


def unmistakable(tally: Tally) -> bool:
    return bool(tally.evidence and tally.evidence.unmistakable)


def _found_unreviewed(tally: Tally, policy: Policy, found: Estimate) -> bool:
    flagged = Rate.of(tally.candidates, tally.red_cells)
    return (
        unmistakable(tally)
        and flagged.low > (policy.false_positive_rate or 0)
        and found.rests_on == "model"
        and found.share.value > 0
    )


def _outcome(tally: Tally, review: Review, policy: Policy, plain: bool) -> tuple[Outcome, str]:
    if review.confirmed:
        return Outcome.detected, "A reviewer confirmed a parasite."
    if review.gametocytes:
        return Outcome.detected, "A reviewer confirmed gametocytes, and no asexual parasite."
    if reason := why_uncountable(tally):
        return Outcome.invalid, reason
    if plain:
        return Outcome.detected, "The model found more parasites than a negative slide can give."
    if not review.enough:
        return Outcome.needs_review, "The model cannot decide this slide alone. Review its cells."
    if review.unsure:
        return Outcome.needs_review, "The reviewer is unsure of a cell. Read the film by hand."
    if tally.red_cells < policy.enough_cells:
        return Outcome.needs_review, (
            f"No parasite was seen, but a negative needs {policy.enough_cells:,} red cells, and "
            f"{tally.red_cells:,} were examined. Scan more fields."
        )
    return Outcome.not_detected, f"No parasite was seen among {tally.red_cells:,} red cells."


def three_figures(value: float) -> float:
    return float(f"{value:.3g}")


def _percent(share: float) -> float:
    return three_figures(100 * share)


def _limit(tally: Tally, review: Review, found: Estimate) -> float:
    usual = tally.model.performance.false_positive_rate.high * tally.red_cells
    surplus = max(tally.candidates - found.true_candidates - usual, 0)
    places = review.required - review.sample or places_for_the_best(
        tally.red_cells, unmistakable(tally)
    )
    return detection_limit(tally.red_cells, review, error_rates(tally), places, surplus)


def conclude(
    tally: Tally,
    policy: Policy,
    review: Review | None = None,
    rbc_per_ul: float | None = None,
    for_signing: bool = False,
) -> Result:
    """A result `for_signing` rests on the review alone, never on the model's word for it."""
    review, per_ul = review or Review.of(tally.candidates), rbc_per_ul or ASSUMED_RBC_PER_UL
    found = estimate(max(tally.red_cells, 1), review, error_rates(tally), not for_signing)
    share, countable = found.share, not why_uncountable(tally)
    plain = _found_unreviewed(tally, policy, found)
    outcome, explanation = _outcome(tally, review, policy, plain)
    counted = found.rests_on == "review" and bool(review.confirmed)
    stated = countable and (plain or counted or outcome == Outcome.not_detected)
    if review.enough:
        infected = round(found.true_candidates) + review.missed
    else:
        infected = review.confirmed + review.open + review.unseen
    return Result(
        **{name: value for name, value in tally if name in Result.model_fields},
        outcome=outcome,
        explanation=explanation,
        infected_cells=infected,
        parasitemia_percent=_percent(share.value) if stated else None,
        parasitemia_interval_percent=(
            (_percent(share.low), _percent(share.high)) if countable else None
        ),
        parasites_per_ul=round(three_figures(per_ul * share.value)) if stated else None,
        detection_limit_per_ul=round(per_ul * _limit(tally, review, found)) if countable else None,
        rbc_per_ul=per_ul,
        rbc_per_ul_assumed=rbc_per_ul is None,
        error_rates=error_rates(tally),
        severe=stated and _percent(share.value) >= policy.severe_percent,
        may_be_severe=not stated
        and infected + review.unsure >= MIN_URGENT_CANDIDATES
        and _percent(share.high) >= policy.severe_percent,
        review=review,
        research_use_only=not policy.validated,
    )
