"""Two people read a slide apart, and then settle what they differ on."""

from datetime import UTC, datetime

from pydantic import BaseModel

from scope_daemon.clinical.report import Conclusion, Readers, Report, Signature, Species
from scope_daemon.clinical.review import Decisions, changed
from scope_daemon.clinical.settings import SecondReader


class Diagnosis(BaseModel, frozen=True):
    """What two readers' names vouch for, beside the cells."""

    outcome: Conclusion
    species: frozenset[Species]
    other_organism: bool
    severe: bool


class Reading(BaseModel, frozen=True):
    by: str
    at: datetime
    decisions: Decisions
    signature: Signature
    """What this reader would have signed."""
    parasitemia_percent: float | None
    parasites_per_ul: int | None
    severe: bool

    @classmethod
    def of(cls, report: Report, signature: Signature, decisions: Decisions, by: str) -> "Reading":
        return cls(
            by=by,
            at=datetime.now(UTC),
            decisions=decisions,
            signature=signature,
            parasitemia_percent=report.parasitemia_percent,
            parasites_per_ul=report.parasites_per_ul,
            severe=report.severe or report.may_be_severe,
        )

    @property
    def diagnosis(self) -> Diagnosis:
        signature = self.signature
        return Diagnosis(
            outcome=signature.outcome,
            species=frozenset(signature.species),
            other_organism=bool(signature.by_eye and signature.by_eye.other_organism),
            severe=self.severe,
        )


class Settlement(BaseModel, frozen=True):
    by: str
    at: datetime
    decisions: Decisions
    note: str | None = None
    """Null if the readers agreed, so that there was nothing to settle."""


class DoubleReading(BaseModel, frozen=True):
    first: Reading
    second: Reading | None = None
    settlement: Settlement | None = None
    diagnosis: Diagnosis | None = None
    """What both concluded. If they differed, it is that of the signature after the settlement."""


def is_needed(when: SecondReader, outcome: Conclusion) -> bool:
    return when == "all" or (when == "positives" and outcome == "detected")


def differing_cells(first: Reading, second: Reading) -> list[int]:
    return sorted(changed(first.decisions, second.decisions))


def differing_conclusions(first: Reading, second: Reading) -> list[str]:
    """Two counts by eye never match, so they differ only when one is a quarter above the other."""
    one, other = first.diagnosis, second.diagnosis
    low, high = sorted(reading.parasites_per_ul or 0 for reading in (first, second))
    differs = {
        "outcome": one.outcome != other.outcome,
        "species": one.species != other.species,
        "severity": one.severe != other.severe,
        "count": high > 1.25 * low,
        "other organism": one.other_organism != other.other_organism,
    }
    return [name for name, differ in differs.items() if differ]


def with_second(first: Reading, second: Reading) -> DoubleReading:
    """Readers who agree have settled it."""
    if differing_cells(first, second) or differing_conclusions(first, second):
        return DoubleReading(first=first, second=second)
    return DoubleReading(
        first=first,
        second=second,
        settlement=Settlement(by=second.by, at=second.at, decisions=second.decisions),
        diagnosis=second.diagnosis,
    )


def vouching(record: DoubleReading, signing: Reading) -> Readers | None:
    """The two names, if what is being signed is what they settled on."""
    second, settled = record.second, record.settlement
    if not (second and settled and signing.decisions == settled.decisions):
        return None
    if record.diagnosis not in (None, signing.diagnosis):
        return None
    return Readers(
        first=record.first.by,
        second=second.by,
        differing_cells=len(differing_cells(record.first, second)),
        differing_conclusions=tuple(differing_conclusions(record.first, second)),
        settled_by=settled.by if settled.note else None,
        note=settled.note,
    )
