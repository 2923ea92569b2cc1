"""A report as flat observations, which FHIR and HL7 both carry.

Real systems ignore statuses, components and comparators, so everything that changes a result's
meaning is an observation of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from scope_daemon.clinical.report import Report, Species
from scope_daemon.clinical.result import Outcome
from scope_daemon.clinical.statements import STATEMENTS
from scope_daemon.laboratory.destinations import Dialect
from scope_daemon.lis.codes import Concept, concept

_AMENDMENTS = {
    "corrected": "Corrects an earlier result: disregard its values",
    "voided": "Voided: disregard the earlier result",
}


@dataclass(frozen=True)
class Observation:
    key: str
    number: int
    """The key and the number are the same in every version, so that a receiver can match them."""
    concept: Concept
    value: Concept | float | str
    unit: str | None


@dataclass(frozen=True)
class _Fact:
    name: str
    value: float | str | None
    """None is not sent."""
    unit: str | None = None
    coded: bool = False


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _severity(report: Report) -> str | None:
    if report.severe:
        return "Above the laboratory's threshold"
    return "Not counted, and may be above the threshold" if report.may_be_severe else None


def _facts(report: Report, to: Dialect) -> dict[str, _Fact]:
    """Every key in every report. Its place is its number, so a new one goes at the end."""
    stands = report.status != "voided"
    conclusive = stands and report.outcome in (Outcome.detected, Outcome.not_detected)
    detected = conclusive and report.outcome == Outcome.detected
    low, high = report.parasitemia_interval_percent or (None, None)

    def fact(
        name: str, holds: object, value: float | str | None, unit: str | None = None
    ) -> dict[str, _Fact]:
        return {name: _Fact(name, value if holds else None, unit)}

    assumes_rbc = conclusive and report.rbc_per_ul_assumed and report.figures_from != "thick_film"
    said = {each.key: _one_line(each.text) for each in report.statements if stands}
    species = (report.species or ("plasmodium",)) if detected else ()
    return {
        "outcome": _Fact("outcome", report.outcome if conclusive else "inconclusive", coded=True),
        **fact("parasitemia", detected, report.parasitemia_percent, "%"),
        **fact("parasitemia_low", detected, low, "%"),
        **fact("parasitemia_high", detected, high, "%"),
        **fact("parasites_per_ul", detected, report.parasites_per_ul, "/uL"),
        **{
            f"species-{name}": _Fact("species", name if name in species else None, coded=True)
            for name in (*get_args(Species), "plasmodium")
        },
        **fact("stages", detected and report.stages, ", ".join(dict.fromkeys(report.stages))),
        **fact("gametocytes", detected and report.gametocytes, "Seen"),
        **fact("severe", stands, _severity(report)),
        **fact("red_cells", conclusive and report.figures_from == "scan", report.red_cells, "1"),
        **fact("detection_limit", conclusive, report.detection_limit_per_ul, "/uL"),
        **fact("assumed_rbc", assumes_rbc, report.rbc_per_ul, "/uL"),
        **fact("research_use", report.research_use_only, "For research use only"),
        **fact("simulated", report.simulated, "Simulated slide, not a patient's"),
        **fact("amendment", True, _AMENDMENTS.get(report.status)),
        **fact("notes", to.notes_as_observation, _one_line(" ".join(remarks(report)))),
        **{name: _Fact(name, said.get(name)) for name in STATEMENTS},
    }


def observations(report: Report, to: Dialect) -> list[Observation]:
    found = []
    for number, (key, fact) in enumerate(_facts(report, to).items(), 1):
        if fact.value is not None and to.codes.get(fact.name, not to.only_mapped):
            value: Concept | float | str = fact.value
            if fact.coded:
                answer = concept(str(value), to)
                value = answer.text if to.codes_as_text else answer
            found.append(Observation(key, number, concept(fact.name, to), value, fact.unit))
    return found


def withdrawn(report: Report, earlier: Sequence[Report], to: Dialect) -> list[Observation]:
    """What an earlier version said, and this one does not."""
    current = {found.key for found in observations(report, to)}
    said = {found.key: found for past in earlier for found in observations(past, to)}
    return [found for key, found in said.items() if key not in current]


def remarks(report: Report) -> list[str]:
    """The comment first, and as it was typed. A voiding has only its reason."""
    reason = report.reason and f"Reason: {report.reason}"
    findings = (finding.message for finding in report.findings)
    said = (report.comment, reason, report.explanation, *findings, report.method)
    return list(filter(None, (reason,) if report.status == "voided" else said))
