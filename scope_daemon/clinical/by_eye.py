"""What a microscopist saw at an ordinary microscope, and the figures that follow from a count."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StrictBool, model_validator

from scope_daemon.clinical.result import Outcome, three_figures
from scope_daemon.performance import Rate
from scope_daemon.text import Input, LongName

ASSUMED_WBC_PER_UL = 8000
Source = Literal["scan", "thin_film", "thick_film"]
RapidTest = Literal["negative", "falciparum", "other_species", "falciparum_or_mixed", "invalid"]
CellCount = Annotated[int, Field(ge=1, le=10_000_000, strict=True)]


class FilmByEye(Input):
    """A film that was read by eye. A count is against red cells or white cells, not both."""

    seen: StrictBool
    """Whether there was Plasmodium, in any stage."""
    parasites: Annotated[int, Field(ge=0, le=1_000_000, strict=True)] | None = None
    """Infected red cells among `red_cells`, or asexual parasites beside `white_cells`."""
    red_cells: CellCount | None = None
    white_cells: CellCount | None = None

    @model_validator(mode="after")
    def _is_one_count(self) -> Self:
        cells = self.red_cells or self.white_cells
        if self.red_cells and self.white_cells:
            raise ValueError("count against red cells or white cells, not both")
        if self.parasites and not self.seen:
            raise ValueError("parasites were counted on a film in which none was seen")
        if self.parasites is not None and not cells:
            raise ValueError("the count needs the number of cells that it was made against")
        if self.seen and cells and self.parasites is None:
            raise ValueError("the number of cells needs the number of parasites among them")
        if self.red_cells and (self.parasites or 0) > self.red_cells:
            raise ValueError("there are more infected cells than red cells")
        return self


class ByEye(Input):
    """Species, stages and gametocytes are the signature's own, whichever film showed them."""

    thin_film: FilmByEye | None = None
    thick_film: FilmByEye | None = None
    wbc_per_ul: Annotated[float, Field(ge=100, le=1_000_000)] | None = None
    """The patient's white cells in a microlitre. Without it, 8,000 is assumed."""
    figures_from: Source | None = None
    """Whose count to report. Without it: the scan's, or else the thin film's, or the thick's."""
    other_organism: LongName | None = None
    """One that is not Plasmodium, such as Babesia or microfilariae."""
    pigment: StrictBool = False
    rapid_test: RapidTest | None = None

    @model_validator(mode="after")
    def _thick_films_have_no_red_cells(self) -> Self:
        if self.thick_film and self.thick_film.red_cells:
            raise ValueError("a thick film is counted against white cells")
        return self

    @property
    def films(self) -> dict[Source, FilmByEye]:
        both: dict[Source, FilmByEye | None] = {
            "thin_film": self.thin_film,
            "thick_film": self.thick_film,
        }
        return {source: film for source, film in both.items() if film}

    def microlitres(self, film: FilmByEye, rbc_per_ul: float) -> float:
        """How much blood was examined. 0 if the cells were not counted."""
        white = (film.white_cells or 0) / (self.wbc_per_ul or ASSUMED_WBC_PER_UL)
        return white + (film.red_cells or 0) / rbc_per_ul


class Figures(BaseModel, frozen=True, from_attributes=True):
    """What the scan, or one film, gave by itself. The keys are those of a result."""

    outcome: Outcome
    parasitemia_percent: float | None = None
    parasitemia_interval_percent: tuple[float, float] | None = None
    parasites_per_ul: int | None = None
    detection_limit_per_ul: int | None = None

    def as_percent(self, rbc_per_ul: float) -> float | None:
        """For comparing figures, since a count against white cells gives no percentage."""
        if self.parasitemia_percent is not None or self.parasites_per_ul is None:
            return self.parasitemia_percent
        return three_figures(100 * self.parasites_per_ul / rbc_per_ul)


def figures(reading: ByEye, film: FilmByEye, rbc_per_ul: float) -> Figures:
    blood_ul = reading.microlitres(film, rbc_per_ul)
    if not film.seen:
        # Blood that holds three parasites on average holds at least one 95 times in 100.
        limit = max(round(3 / blood_ul), 1) if blood_ul else None
        return Figures(outcome=Outcome.not_detected, detection_limit_per_ul=limit)
    if not film.parasites:
        return Figures(outcome=Outcome.detected)
    per_ul = max(round(three_figures(film.parasites / blood_ul)), 1)
    if not film.red_cells:
        return Figures(outcome=Outcome.detected, parasites_per_ul=per_ul)
    share = Rate.of(film.parasites, film.red_cells)
    percent, low, high = (three_figures(100 * end) for _, end in share)
    return Figures(
        outcome=Outcome.detected,
        parasitemia_percent=percent,
        parasitemia_interval_percent=(low, high),
        parasites_per_ul=per_ul,
    )
