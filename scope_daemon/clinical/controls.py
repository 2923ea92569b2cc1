"""Whether a control slide passes."""

from typing import Literal, Self

from pydantic import BaseModel, model_validator

from scope_daemon.clinical.result import Outcome, Result, three_figures
from scope_daemon.text import Input, Name, Percent

Kind = Literal["negative", "positive"]


class Lot(Input):
    """A batch of control slides, and the range that each must fall in.

    The range is of parasitemia for a positive lot, and of red cells flagged for a negative one.
    """

    name: Name
    kind: Kind
    low_percent: Percent = 0
    high_percent: Percent

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.high_percent <= self.low_percent:
            raise ValueError("the range must end above its start")
        if (self.kind == "positive") != (self.low_percent > 0):
            raise ValueError("a positive lot's range starts above 0, and a negative lot's at 0")
        return self


class Judgement(BaseModel, frozen=True):
    verdict: Literal["passed", "failed", "pending", "voided"]
    why: str
    percent: float | None
    """What is held against the lot's range."""


def _wrong_answer(kind: Kind, result: Result) -> str | None:
    if result.outcome == Outcome.invalid:
        return "The slide could not be read."
    if kind == "positive" and (result.outcome == Outcome.not_detected or not result.infected_cells):
        return "No parasite was found."
    if kind == "negative" and result.outcome == Outcome.detected:
        return "Parasites were found."
    if result.outcome == Outcome.needs_review and result.status != "preliminary":
        return "It was signed as inconclusive."
    return None


def _out_of_range(lot: Lot, result: Result, percent: float | None) -> str | None:
    ends = None if percent is None else (percent, percent)
    expected = f"the lot's {lot.low_percent:g}% to {lot.high_percent:g}%"
    # A review may still move a positive's figure, but hardly out of its interval.
    if lot.kind == "positive" and result.status == "preliminary":
        ends = result.parasitemia_interval_percent
    if ends is None:
        unsigned = result.status == "preliminary"
        return None if unsigned else f"It gave no figure to hold against {expected}."
    what = "The parasitemia" if lot.kind == "positive" else "The share of cells flagged"
    if ends[1] < lot.low_percent:
        return f"{what} is below {expected}."
    return f"{what} is above {expected}." if ends[0] > lot.high_percent else None


def judge(kind: Kind, lot: Lot | None, result: Result, voided: bool) -> Judgement:
    """A control fails as soon as it is seen to, and passes only once it is signed.

    Voiding takes a pass away but not a failure, which only another control can answer. So
    `result` is the control's as it stood before any voiding.
    """
    percent = result.parasitemia_percent
    if kind == "negative" and result.red_cells:
        percent = three_figures(100 * result.review.candidates / result.red_cells)
    if why := _wrong_answer(kind, result) or (lot and _out_of_range(lot, result, percent)):
        return Judgement(verdict="failed", why=why, percent=percent)
    if voided:
        return Judgement(verdict="voided", why="It was voided.", percent=percent)
    if result.status == "preliminary":
        return Judgement(verdict="pending", why="It is not signed yet.", percent=percent)
    why = "It is within its lot's range." if lot else "It has no lot, so only its outcome counts."
    return Judgement(verdict="passed", why=why, percent=percent)
