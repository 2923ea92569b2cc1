"""A comparison of this instrument with the laboratory's reference method, slide by slide."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import BaseModel, Field, StrictBool, model_validator

from scope_daemon.clinical import agreement
from scope_daemon.clinical.agreement import FourfoldTable, Ratios, Statistic
from scope_daemon.performance import Rate
from scope_daemon.text import Input, Name, Percent

CLOSE = 0.25


class ReferenceResult(Input):
    """What the reference method found. A positive may have a count, in either unit."""

    specimen_id: Name
    patient_id: Name | None = None
    """Needed only if the specimen's number has been used for more than one patient."""
    detected: StrictBool
    parasitemia_percent: Percent | None = None
    parasites_per_ul: Annotated[float, Field(ge=0, le=15_000_000)] | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.detected and (self.parasitemia_percent or self.parasites_per_ul):
            raise ValueError("a negative cannot have a count")
        return self


class Criteria(Input):
    """What the laboratory will accept. A criterion that is null is not applied."""

    min_positives: Annotated[int, Field(ge=1, le=10_000)] = 10
    min_negatives: Annotated[int, Field(ge=1, le=10_000)] = 10
    min_sensitivity_percent: Percent | None = 95
    min_specificity_percent: Percent | None = 95
    min_kappa: Annotated[float, Field(ge=0, le=1)] | None = 0.8
    min_close_percent: Percent | None = 50
    """Of the counts, the share within 25% of the reference."""
    max_variation_percent: Percent | None = 25
    """The coefficient of variation between scans of one specimen."""
    max_unanswered_percent: Percent | None = 10
    """The share of slides that were invalid or inconclusive."""


class Answer(BaseModel, frozen=True):
    """What one signed scan found, leaving aside any film that was read by eye."""

    scan_id: str
    detected: bool | None
    """Null if it was invalid or inconclusive."""
    percent: float | None
    rbc_per_ul: float


class ComparedSlide(BaseModel, frozen=True):
    reference: ReferenceResult
    reference_percent: float | None = None
    answers: tuple[Answer, ...] = ()
    """The first is compared, so that no repeat can hide a miss. The rest give the repeatability."""
    left_out: str | None = None
    discrepancy: str | None = None

    @property
    def counts(self) -> tuple[float, float] | None:
        ours = self.answers[0].percent if self.answers else None
        return (ours, self.reference_percent) if ours and self.reference_percent else None


class CriterionCheck(BaseModel, frozen=True):
    criterion: str
    limit: float
    found: float | None
    met: bool


class Evaluation(BaseModel, frozen=True):
    slides: tuple[ComparedSlide, ...]
    table: FourfoldTable
    sensitivity: Rate | None
    specificity: Rate | None
    kappa: Statistic | None
    unanswered: int
    counted: int
    """Slides that both methods gave a count for."""
    close: Rate | None
    ratios: Ratios | None
    repeated: int
    """Specimens that were scanned more than once."""
    repeated_alike: int
    """Those whose scans all had the same outcome."""
    variation: float | None
    checks: tuple[CriterionCheck, ...]
    accepted: bool
    """Every criterion is met, and no slide is left out."""


def _is_close(ours: float, theirs: float) -> bool:
    return round(abs(ours / theirs - 1), 9) <= CLOSE


def compare_slide(reference: ReferenceResult, answers: Sequence[Answer]) -> ComparedSlide:
    first, percent = answers[0], reference.parasitemia_percent
    if percent is None and reference.parasites_per_ul is not None:
        percent = 100 * reference.parasites_per_ul / first.rbc_per_ul
    discrepancy = None
    if first.detected is None:
        discrepancy = "No answer"
    elif first.detected != reference.detected:
        discrepancy = "False positive" if first.detected else "False negative"
    elif first.percent and percent and not _is_close(first.percent, percent):
        discrepancy = f"Count {first.percent / percent - 1:+.0%}"
    return ComparedSlide(
        reference=reference,
        reference_percent=percent,
        answers=tuple(answers),
        discrepancy=discrepancy,
    )


def _checks(criteria: Criteria, found: dict[str, float | None]) -> tuple[CriterionCheck, ...]:
    """A criterion that could not be measured is not met."""
    checks = []
    for name, limit in criteria:
        if limit is not None:
            value = None if (exact := found[name]) is None else round(exact, 9)
            met = value is not None and (value >= limit if "min_" in name else value <= limit)
            checks.append(CriterionCheck(criterion=name, limit=limit, found=value, met=met))
    return tuple(checks)


def evaluate(slides: Sequence[ComparedSlide], criteria: Criteria) -> Evaluation:
    read = [slide for slide in slides if slide.answers]
    calls = Counter((slide.answers[0].detected, slide.reference.detected) for slide in read)
    table = FourfoldTable(
        true_positive=calls[True, True],
        false_positive=calls[True, False],
        false_negative=calls[False, True],
        true_negative=calls[False, False],
    )
    unanswered = calls[None, True] + calls[None, False]
    pairs = [slide.counts for slide in read if slide.counts]
    repeats = [slide.answers for slide in read if len(slide.answers) > 1]
    sensitivity = agreement.share(table.true_positive, table.positives)
    specificity = agreement.share(table.true_negative, table.negatives)
    close = agreement.share(sum(_is_close(*pair) for pair in pairs), len(pairs))
    kappa = agreement.kappa(table)
    variation = agreement.variation([[a.percent for a in scans if a.percent] for scans in repeats])
    found = {
        "min_positives": table.positives,
        "min_negatives": table.negatives,
        "min_sensitivity_percent": 100 * sensitivity.value if sensitivity else None,
        "min_specificity_percent": 100 * specificity.value if specificity else None,
        "min_kappa": kappa.value if kappa else None,
        "min_close_percent": 100 * close.value if close else None,
        "max_variation_percent": variation and 100 * variation,
        "max_unanswered_percent": 100 * unanswered / len(read) if read else None,
    }
    checks = _checks(criteria, found)
    return Evaluation(
        slides=tuple(slides),
        table=table,
        sensitivity=sensitivity,
        specificity=specificity,
        kappa=kappa,
        unanswered=unanswered,
        counted=len(pairs),
        close=close,
        ratios=agreement.ratios(pairs),
        repeated=len(repeats),
        repeated_alike=sum(len({a.detected for a in scans}) == 1 for scans in repeats),
        variation=variation,
        checks=checks,
        accepted=len(read) == len(slides) and all(check.met for check in checks),
    )
