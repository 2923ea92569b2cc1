"""How well two methods agree, and how well one agrees with itself. Every interval is of 95%."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtrit

from scope_daemon.performance import Rate


class Statistic(BaseModel, frozen=True):
    value: float
    low: float
    high: float


class FourfoldTable(BaseModel, frozen=True):
    """Slides by the method's answer, with the reference taken as true."""

    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int

    @property
    def positives(self) -> int:
        return self.true_positive + self.false_negative

    @property
    def negatives(self) -> int:
        return self.true_negative + self.false_positive


class Ratios(BaseModel, frozen=True):
    """Bland and Altman's analysis, on logarithms since counts span several powers of ten."""

    bias: Statistic
    """The geometric mean of method over reference."""
    limits: tuple[float, float]
    """The limits of agreement, between which 95 ratios in 100 lie."""


def share(hits: int, trials: int) -> Rate | None:
    return Rate.of(hits, trials) if trials else None


def kappa(table: FourfoldTable) -> Statistic | None:
    """Cohen's kappa. Its interval is the exact one of the observed agreement, rescaled.

    The usual large-sample interval shrinks to nothing when 30 slides all agree.
    """
    if not (table.positives and table.negatives):
        return None
    slides = table.positives + table.negatives
    called = table.true_positive + table.false_positive
    chance = (called * table.positives + (slides - called) * table.negatives) / slides**2
    seen = Rate.of(table.true_positive + table.true_negative, slides)
    return Statistic(**{end: max(-1, (at - chance) / (1 - chance)) for end, at in seen})


def ratios(pairs: Sequence[tuple[float, float]]) -> Ratios | None:
    """Each pair is the method's count and the reference's, both above 0."""
    if len(pairs) < 3:
        return None
    logs = np.log([ours / theirs for ours, theirs in pairs])
    mean, deviation = logs.mean(), logs.std(ddof=1)
    error = stdtrit(len(logs) - 1, 0.975) * deviation / np.sqrt(len(logs))
    return Ratios(
        bias=Statistic(value=np.exp(mean), low=np.exp(mean - error), high=np.exp(mean + error)),
        limits=(np.exp(mean - 1.96 * deviation), np.exp(mean + 1.96 * deviation)),
    )


def variation(repeats: Sequence[Sequence[float]]) -> float | None:
    """The coefficient of variation within a specimen, from the pooled variance of logarithms."""
    groups = [np.log(counts) for counts in repeats if len(counts) > 1]
    if not groups:
        return None
    squares = sum(((logs - logs.mean()) ** 2).sum() for logs in groups)
    return float(np.expm1(np.sqrt(squares / sum(len(logs) - 1 for logs in groups))))
