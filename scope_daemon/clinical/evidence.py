"""Judge a slide on its own evidence: its dirt, contrast and blur, and its plainest parasites."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtrc, expit, logit

from scope_daemon.findings import Finding
from scope_daemon.performance import (
    LOG_ODDS,
    Clarity,
    Deposit,
    FieldEvidence,
    Performance,
    Plainness,
    Rate,
)

BY_CHANCE = 0.001
"""A slide without malaria may be called `detected` no more often than this."""
LEAST_UNMISTAKABLE = 5
DEPOSIT_MARGIN = 2.0
"""A speck that is moved onto a cell is not quite one that fell there. Its effect is trusted to
within this factor."""
LEAST_PASSING = 0.01
"""Of a dirty film's specks, so many are taken to look unmistakable, whatever the trial shows."""
LEAST_LOSS, MOST_LOSS = 0.25, 2.0
"""Of the fitted loss on an unclear film. Pale red cells can still hold well stained parasites."""
UNFORESEEN = 0.05
"""The chance that a slide's sensitivity is nothing like what its red cells suggest."""
DIRTY_SPECKS_PER_CELL, DIRTY_FLAGGED = 0.05, 0.002
"""A film is dirty with so many specks, or if they pass for parasites in this share of cells."""
NOTABLE_LOSS = 0.5
"""In log-odds: from 90% of the parasites found to 85%."""
DIRTY = Finding(
    code="dirty_film",
    message="Stain deposit or dirt lies on the film, and some of it may pass for parasites. "
    "Filter the stain, make the working solution afresh, and flush it off with buffer.",
)
UNCLEAR = (
    Finding(
        code="pale_film",
        message="The stain is pale, so faint parasites may be missed. Stain for longer, and check "
        "the stain's age and that the buffer is at pH 7.2.",
    ),
    Finding(
        code="blurred_film",
        message="The cells' edges are soft, so small parasites may be missed. Clean the objective "
        "and the slide, and check the focus and the coverslip.",
    ),
    Finding(
        code="dry_film",
        message="The cells bend the light strongly, as on a dry film, so faint parasites may be "
        "missed. Mount the film in oil under a coverslip.",
    ),
)
"""One for each of a film's shortfalls."""


class SlideEvidence(BaseModel, frozen=True):
    performance: Performance
    """What the detector can be expected to do on this slide."""
    unmistakable: bool
    """Whether it shows more unmistakable parasites than a slide without malaria could."""
    findings: tuple[Finding, ...] = ()


def _beyond_chance(count: int, red_cells: int, rate: float) -> bool:
    return bool(count and bdtrc(count - 1, red_cells, min(rate, 1)) < BY_CHANCE)


def _lowered(share: float, loss: float) -> float:
    return float(expit(logit(share) - loss))


def _on_this_film(usual: Performance, loss: float, deposit: Deposit) -> Performance:
    found, false = usual.sensitivity, usual.false_positive_rate
    passing = Rate.of(min(deposit.flagged, deposit.tried), deposit.tried)
    specks = deposit.specks_per_cell
    # What looks like specks may be the reconstruction's own, so the lower bound does not rise.
    value, low, high = (
        min(clean + added, 1)
        for clean, added in (
            (false.value, specks * passing.value),
            (false.low, 0),
            (false.high, specks * max(passing.high, passing.value * DEPOSIT_MARGIN)),
        )
    )
    # Specks compete with parasites at every score, about as they do at the threshold.
    crowding = value / false.value if false.value else 1
    return Performance(
        sensitivity=Rate(
            value=_lowered(found.value, loss),
            low=_lowered(found.low, loss * MOST_LOSS),
            high=_lowered(found.high, loss * LEAST_LOSS),
        ),
        false_positive_rate=Rate(value=value, low=low, high=high),
        curve=[(min(rate * crowding, 1), _lowered(share, loss)) for rate, share in usual.curve],
    )


def _by_its_parasites(
    rates: Performance, plainness: Plainness, cells: int, candidates: int, unmistakable: int
) -> Rate:
    """Where few of a slide's parasites are unmistakable, many more lie under the threshold.

    That shows a loss which the red cells do not, as from a slight blur or a weak stain.
    """
    usual, false = rates.sensitivity, rates.false_positive_rate
    low, value, high = logit(np.clip([usual.low, usual.value, usual.high], 0.02, 0.999))
    spread = np.where(value > LOG_ODDS, value - low, high - value).clip(0.1) / 1.96
    expected = np.exp(-(((LOG_ODDS - value) / spread) ** 2) / 2)
    prior = (1 - UNFORESEEN) * expected / expected.sum() + UNFORESEEN / len(LOG_ODDS)
    found = candidates - cells * np.array([false.low, false.value, false.value, false.high])
    likely = plainness.likelihood(LOG_ODDS[:, None], found, unmistakable).sum(axis=1)
    below = np.cumsum(prior * likely + 1e-300)
    low, value, high = expit(np.interp([0.025, 0.5, 0.975], below / below[-1], LOG_ODDS))
    return Rate(value=value, low=low, high=high)


def _pooled(fields: Sequence[FieldEvidence]) -> tuple[Clarity, Deposit]:
    def mean(values: list[float]) -> float:
        return float(np.average(values, weights=[field.red_cells for field in fields]))

    clarity = {
        name: mean([getattr(f.clarity, name) for f in fields]) for name in Clarity.model_fields
    }
    return Clarity(**clarity), Deposit(
        specks_per_cell=mean([field.deposit.specks_per_cell for field in fields]),
        tried=sum(field.deposit.tried for field in fields),
        flagged=sum(field.deposit.flagged for field in fields),
        unmistakable=sum(field.deposit.unmistakable for field in fields),
    )


def _unmistakable_by_chance(field: FieldEvidence, slide: Deposit) -> float:
    """Deposit comes in patches, so a field's own trial counts if it is worse than the slide's."""
    own = field.deposit
    passing = max(
        LEAST_PASSING * (slide.specks_per_cell >= DIRTY_SPECKS_PER_CELL),
        (slide.unmistakable + 0.5) / (slide.tried + 1),
        own.unmistakable / (own.tried + 1),
    )
    return field.measured.unmistakable_by_chance + DEPOSIT_MARGIN * own.specks_per_cell * passing


def judge(fields: Sequence[FieldEvidence]) -> SlideEvidence:
    """From the fields that are counted, of which there must be one."""
    clarity, deposit = _pooled(fields)
    # Where some fields lack their colour, the whole slide gets the poorer figures.
    measured = min((f.measured for f in fields), key=lambda m: m.performance.sensitivity.value)
    losses = np.multiply(measured.losses, clarity.shortfalls)
    count, cells = sum(f.unmistakable for f in fields), sum(f.red_cells for f in fields)
    by_chance = sum(f.red_cells * _unmistakable_by_chance(f, deposit) for f in fields) / cells
    flagged = deposit.specks_per_cell * Rate.of(deposit.flagged, deposit.tried).low
    dirty = deposit.specks_per_cell >= DIRTY_SPECKS_PER_CELL or flagged >= DIRTY_FLAGGED
    findings = [DIRTY] if dirty else []
    findings += [one for one, loss in zip(UNCLEAR, losses, strict=True) if loss >= NOTABLE_LOSS]
    rates = _on_this_film(measured.performance, losses.sum(), deposit)
    candidates = sum(f.candidates for f in fields)
    plain = count >= LEAST_UNMISTAKABLE and _beyond_chance(count, cells, by_chance)
    usual = rates.sensitivity
    many = _beyond_chance(candidates, cells, rates.false_positive_rate.high)
    if measured.plainness and (plain or many):
        own = _by_its_parasites(rates, measured.plainness, cells, candidates, count)
        # Doubtful cells may be mimics, and plain parasites can have some that show nothing beside
        # them. So the bounds never close in on what a good film gives.
        if plain:
            low = min(own.low, measured.performance.sensitivity.low)
            found = Rate(value=own.value, low=low, high=max(own.high, usual.value))
        else:
            found = usual.model_copy(update={"low": min(own.low, usual.low)})
        rates = rates.model_copy(update={"sensitivity": found})
    return SlideEvidence(
        performance=rates,
        unmistakable=plain,
        findings=tuple(findings),
    )
