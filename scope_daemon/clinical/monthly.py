"""A month's workload and quality indicators."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from scope_daemon.clinical.result import Outcome, Status


@dataclass(frozen=True)
class PatientScan:
    """A patient's scan as it now stands. The times are seconds since 1970."""

    scanned_at: float
    status: Status
    outcome: Outcome
    unreadable: bool
    """Whether the scan was invalid, even if a film read by eye gave a result."""
    replaced: bool = False
    """Of an unsigned scan. The rest is of a signed one."""
    corrected: bool = False
    species: Sequence[str] = ()
    severe: bool = False
    told: bool = False
    ordered_at: float | None = None
    collected_at: float | None = None
    first_signed_at: float | None = None


class Turnaround(BaseModel):
    results: int
    median_minutes: float
    ninetieth_minutes: float
    """Nine results in ten took no longer."""


class Month(BaseModel):
    month: str
    """Such as 2027-01. A slide belongs to the month in which it was scanned."""
    slides: int
    """Patients' scans. The next six add up to this."""
    detected: int
    not_detected: int
    inconclusive: int
    unsigned: int
    replaced: int
    voided: int
    species: dict[str, int]
    """Of the positives. A mixed infection counts under each of its species."""
    severe: int
    severe_told: int
    corrected: int
    invalid: int
    from_order: Turnaround | None
    """To the first signature, as is `from_collection`."""
    from_collection: Turnaround | None
    controls: int
    controls_failed: int


def _fate(slide: PatientScan) -> str:
    if slide.status == "voided":
        return "voided"
    if slide.status == "preliminary":
        return "replaced" if slide.replaced else "unsigned"
    answered = slide.outcome in (Outcome.detected, Outcome.not_detected)
    return slide.outcome if answered else "inconclusive"


def _turnaround(spans: Sequence[tuple[float | None, float | None]]) -> Turnaround | None:
    """Signatures are kept to the second. A span that runs further backwards is a wrong clock's."""
    minutes = [
        max(end - start, 0) / 60 for start, end in spans if start and end and end > start - 1
    ]
    if not minutes:
        return None
    return Turnaround(
        results=len(minutes),
        median_minutes=round(float(np.median(minutes)), 1),
        ninetieth_minutes=round(float(np.percentile(minutes, 90, method="inverted_cdf")), 1),
    )


def summarise(month: str, slides: Sequence[PatientScan], control_verdicts: Sequence[str]) -> Month:
    fates = Counter(map(_fate, slides))
    positives = [slide for slide in slides if _fate(slide) == "detected"]
    return Month(
        month=month,
        slides=len(slides),
        detected=fates["detected"],
        not_detected=fates["not_detected"],
        inconclusive=fates["inconclusive"],
        unsigned=fates["unsigned"],
        replaced=fates["replaced"],
        voided=fates["voided"],
        species=Counter(name for s in positives for name in set(s.species) or ["not_determined"]),
        severe=sum(slide.severe for slide in positives),
        severe_told=sum(slide.severe and slide.told for slide in positives),
        corrected=sum(slide.corrected for slide in slides),
        invalid=sum(slide.unreadable for slide in slides),
        from_order=_turnaround([(s.ordered_at, s.first_signed_at) for s in slides]),
        from_collection=_turnaround([(s.collected_at, s.first_signed_at) for s in slides]),
        controls=len(control_verdicts),
        controls_failed=control_verdicts.count("failed"),
    )
