"""The codes of observations and of their answers, by our own name for each."""

from dataclasses import dataclass, replace
from typing import get_args

from scope_daemon.clinical.report import Species
from scope_daemon.clinical.statements import STATEMENTS
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory.destinations import Dialect

LOINC, SNOMED, LOCAL = "http://loinc.org", "http://snomed.info/sct", "urn:scope-daemon:codes"


@dataclass(frozen=True)
class Concept:
    system: str
    code: str
    text: str


_STANDARD = {
    "panel": Concept(LOINC, "32700-7", "Malaria smear"),
    "outcome": Concept(LOINC, "51587-4", "Plasmodium seen by microscopy"),
    "parasitemia": Concept(LOINC, "53556-7", "Red cells infected"),
    "species": Concept(LOINC, "10710-2", "Plasmodium species by thin film"),
    "detected": Concept(SNOMED, "260373001", "Detected"),
    "not_detected": Concept(SNOMED, "260415000", "Not detected"),
    "inconclusive": Concept(SNOMED, "419984006", "Inconclusive"),
    "falciparum": Concept(SNOMED, "30020004", "Plasmodium falciparum"),
    "plasmodium": Concept(SNOMED, "34706006", "Plasmodium, species not determined"),
}
_LOCAL = {
    "parasites_per_ul": "Parasites per microlitre",
    "parasitemia_low": "Red cells infected, lower 95% bound",
    "parasitemia_high": "Red cells infected, upper 95% bound",
    "red_cells": "Red cells examined",
    "detection_limit": "Detection limit",
    "assumed_rbc": "Assumed red-cell count",
    "stages": "Stages seen",
    "gametocytes": "Gametocytes",
    "severe": "Severe parasitemia",
    "research_use": "Research use",
    "simulated": "Simulated",
    "amendment": "Amendment",
    "notes": "Notes",
    **STATEMENTS,
    **{name: f"Plasmodium {name}" for name in ("vivax", "ovale", "malariae", "knowlesi")},
}
CONCEPTS = _STANDARD | {name: Concept(LOCAL, name, text) for name, text in _LOCAL.items()}
ESSENTIAL = {
    "panel",
    "outcome",
    "detected",
    "not_detected",
    "inconclusive",
    "research_use",
    "simulated",
    "amendment",
    "other_organism",
    "control_failed",
}
"""Without any one of these a result could be misread, so no code map may leave them out."""


def concept(name: str, to: Dialect) -> Concept:
    own = to.codes.get(name)
    return replace(CONCEPTS[name], system=own.system, code=own.code) if own else CONCEPTS[name]


def check_codes(to: Dialect) -> None:
    for name, code in to.codes.items():
        if name not in CONCEPTS:
            raise ScopeError(
                f"There is no code '{name}'. Use any of: {', '.join(CONCEPTS)}.", field="codes"
            )
        if code is None and name in ESSENTIAL:
            raise ScopeError(
                f"'{name}' cannot be left out, since a result could be misread without it.",
                field="codes",
            )
    species = {*get_args(Species), "plasmodium"} if to.codes.get("species") else set()
    notes = {"notes"} if to.notes_as_observation else set()
    missing = sorted(name for name in ESSENTIAL | species | notes if not to.codes.get(name))
    if to.only_mapped and missing:
        raise ScopeError(
            f"With only_mapped, codes must also give {', '.join(missing)}.", field="codes"
        )
