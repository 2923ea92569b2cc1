"""What a detector was measured to do on unseen cells, and what it saw of one field."""

from enum import StrEnum, auto
from math import log
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field
from scipy.special import betaincinv

from scope_daemon.arrays import Floats

Share = Annotated[float, Field(ge=0, le=1)]


class Rate(BaseModel, frozen=True):
    value: Share
    low: Share
    high: Share

    @classmethod
    def of(cls, hits: float, trials: float) -> "Rate":
        """A share with its exact (Clopper-Pearson) 95% interval."""
        low = betaincinv(hits, trials - hits + 1, 0.025) if hits > 0 else 0
        high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1
        return cls(value=hits / trials if trials else 0, low=float(low), high=float(high))


class Performance(BaseModel, frozen=True):
    """Each rate's bounds hold that of 95 slides in 100."""

    sensitivity: Rate
    false_positive_rate: Rate
    curve: list[tuple[Share, Share]] = Field(min_length=1)
    """Sensitivity at rising false-positive rates."""


class Colouring(StrEnum):
    """The frames that a field's colour comes from, best first."""

    centre = auto()
    """The centre LED alone, as a scan takes them."""
    ring = auto()
    none = auto()


class Clarity(BaseModel, frozen=True):
    """How well a film's red cells show. Each figure is that of the median cell."""

    contrast: float
    """The optical density of its rim."""
    blur_um: float
    """The distance in which its edge would rise to that density at its steepest."""
    slope_rad_per_um: float
    """Of the phase at its edge. A dry film's is steep, and spoils the amplitude."""

    @property
    def shortfalls(self) -> tuple[float, float, float]:
        """How far each figure is beyond a good film's, or 0."""
        steeper = max(self.slope_rad_per_um - GOOD_FILM.slope_rad_per_um, 0)
        return (
            max(log(GOOD_FILM.contrast / max(self.contrast, 0.01)), 0),
            max(self.blur_um + FALSE_SHARPNESS_UM * steeper - GOOD_FILM.blur_um, 0),
            steeper,
        )


GOOD_FILM = Clarity(contrast=0.28, blur_um=0.85, slope_rad_per_um=1.0)
"""Up to these figures, the share of parasites found hardly changes."""
FALSE_SHARPNESS_UM = 0.08
"""For each further rad a um. A dry film's fringes make its edges look sharper than they are."""


class Plainness(BaseModel, frozen=True):
    """The more of a slide's parasites are found, the more of those found are unmistakable.

    In log-odds, the second share lies within about `spread` of a line through the first.
    """

    intercept: float
    slope: float
    spread: float

    def likelihood(self, log_odds: Floats, found: ArrayLike, unmistakable: ArrayLike) -> Floats:
        """Of so many unmistakable among those found, at each log-odds of finding a parasite."""
        plain, doubtful = np.add(unmistakable, 0.5), np.subtract(found, unmistakable).clip(0) + 0.5
        variance = self.spread**2 + 1 / plain + 1 / doubtful
        off = np.log(plain / doubtful) - self.intercept - self.slope * log_odds
        return np.asarray(np.exp(-(off**2) / (2 * variance)) / np.sqrt(variance))


LOG_ODDS = np.linspace(-4, 7, 221)
"""Of finding a parasite: the values that are weighed against each other."""


class Measured(BaseModel, frozen=True):
    """A detector with one kind of colour frames."""

    performance: Performance
    """On a good, clean film."""
    unmistakable_by_chance: Share
    """The most cells that look unmistakably infected on a clean slide without malaria."""
    plainness: Plainness | None = None
    losses: tuple[float, float, float] = (0, 0, 0)
    """The fall in the log-odds of finding a parasite, for one unit of each shortfall."""


class Deposit(BaseModel, frozen=True):
    """What came of moving specks from a field's glass onto its own clean cells."""

    specks_per_cell: float = 0
    """How many lie on as much glass as a red cell covers, and so on a red cell too."""
    tried: int = 0
    flagged: int = 0
    unmistakable: int = 0


class FieldEvidence(BaseModel, frozen=True):
    red_cells: int
    candidates: int = 0
    unmistakable: int
    colouring: Colouring
    measured: Measured
    clarity: Clarity
    deposit: Deposit
