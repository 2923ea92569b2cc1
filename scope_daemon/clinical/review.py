"""Which cells a reviewer is shown, and what the decisions on them add up to."""

import math
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from pydantic import BaseModel

BEST = 50
MOST_BEST = 150
SAMPLE = 50
PAGE = 25
RED_CELLS_A_PLACE = 1400
"""Gives the most places to a slide of 200,000 cells."""


class Decision(StrEnum):
    confirmed = "confirmed"
    rejected = "rejected"
    gametocyte = "gametocyte"
    unsure = "unsure"


Decisions = dict[int, Decision]
"""By the cell's id. A cell with no decision is left out."""


def changed(before: Decisions, after: Decisions) -> dict[int, Decision | None]:
    """The later decision on each cell whose decision differs."""
    return {cell: after.get(cell) for cell in before | after if before.get(cell) != after.get(cell)}


class Stratum(StrEnum):
    """How a cell came to be in the gallery."""

    top = "top"
    """One of the best-scored red cells, whether or not it is a candidate."""
    sample = "sample"
    """Drawn at random from the other candidates."""
    other = "other"
    """A candidate that a reviewer came upon in its field."""
    marked = "marked"
    """A cell that the model missed and a reviewer marked."""


class Shown(NamedTuple):
    stratum: Stratum
    flagged: bool
    """Whether it is a candidate, which is a cell that the model takes for infected."""
    decision: Decision | None


def places_for_the_best(red_cells: int, plainly_positive: bool) -> int:
    """A search for a rare parasite must go deeper on a large slide. A count need not."""
    pages = math.ceil(red_cells / RED_CELLS_A_PLACE / PAGE)
    return BEST if plainly_positive else min(max(pages * PAGE, BEST), MOST_BEST)


class Review(BaseModel, frozen=True):
    """The counts from which the estimate is made. `confirmed` leaves gametocytes out."""

    candidates: int
    top_confirmed: int
    top_rejected: int
    sample_confirmed: int
    sample_rejected: int
    other_confirmed: int
    marked: int
    required: int
    """The best-scored cells and the sample. Each needs a decision."""
    confirmed: int
    rejected: int
    enough: bool
    """Whether the review is finished."""
    decided: int = 0
    """How many of the required cells have a decision."""
    gametocytes: int = 0
    unsure: int = 0
    sample: int = 0
    unseen: int = 0
    """Candidates that are not in the gallery. The sample stands for them."""
    missed: int = 0
    """Confirmed cells that are not candidates."""
    open: int = 0
    """Candidates in the gallery that are undecided or unsure."""
    sample_open: int = 0
    top_candidates: int = 0
    top_refuted: int = 0
    """The best-scored candidates that were rejected, or are gametocytes."""

    @classmethod
    def of(cls, candidates: int, gallery: Iterable[Shown] = ()) -> "Review":
        cells = Counter(gallery)

        def count(*decisions: str | None, among: str | None = None, flagged: bool = False) -> int:
            return sum(
                number
                for cell, number in cells.items()
                if (not decisions or cell.decision in decisions)
                and among in (None, cell.stratum)
                and (cell.flagged or not flagged)
            )

        required = count(among="top") + count(among="sample")
        undecided = count(None, among="top") + count(None, among="sample")
        return cls(
            candidates=candidates,
            top_confirmed=count("confirmed", among="top"),
            top_rejected=count("rejected", among="top"),
            sample_confirmed=count("confirmed", among="sample"),
            sample_rejected=count("rejected", among="sample"),
            other_confirmed=count("confirmed", among="other"),
            marked=count("confirmed", among="marked"),
            required=required,
            confirmed=count("confirmed"),
            rejected=count("rejected"),
            enough=required > 0 and not undecided,
            decided=required - undecided,
            gametocytes=count("gametocyte"),
            unsure=count("unsure"),
            sample=count(among="sample"),
            unseen=max(candidates - count(flagged=True), 0),
            missed=count("confirmed") - count("confirmed", flagged=True),
            open=count(None, "unsure", flagged=True),
            sample_open=count(None, "unsure", among="sample"),
            top_candidates=count(among="top", flagged=True),
            top_refuted=count("rejected", "gametocyte", among="top", flagged=True),
        )

    @property
    def positive(self) -> bool:
        return bool(self.confirmed or self.gametocytes)
