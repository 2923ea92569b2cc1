"""Which part of an order each column of a worklist holds."""

import re
import unicodedata

from scope_daemon.errors import ScopeError

_NUMBER = "(id|identifier|no|nr|num|number|#|code|barcode|ref|reference)"
_WHEN = "(date|time|datetime|dateandtime|timestamp)"
_COLLECTED = "(specimen|sample)?(collected|collection|sampled|sampling|drawn?|taken)"
_UNIT = "(x?10e?[369]|x?10e?12|m|t|mio|mil+(ions?)?|cells)?(per)?(ul|\u03bcl|mcl|mm3|c?u?mm|l)?"
_PATTERNS = {
    "specimen_id": f"(specimen|sample|accession){_NUMBER}|accession",
    "patient_id": f"(patient|pt|hospital|hosp|(medical)?record){_NUMBER}|mrn",
    "patient_name": "(patients?|pt|full)name|nameofpatient",
    "family_name": "(patients?)?(sur|last|family)name",
    "given_name": "(patients?)?(first|given|fore)names?",
    "birth_date": "(patients?)?(dob|dateofbirth|birthdate|birthday|born)",
    "order_number": f"(order|request){_NUMBER}|order",
    "visit": f"(visit|encounter|episode){_NUMBER}|visit",
    "requester": "requeste[rd](by)?|requestor|orderedby",
    "collected_at": f"{_COLLECTED}(at|on|{_WHEN})?|{_WHEN}(of)?{_COLLECTED}|sample{_WHEN}",
    "rbc_per_ul": f"(rbcs?|red(blood)?cells?|erythrocytes?)(count)?{_UNIT}",
    "control": "control|qc",
    "control_lot": f"(control)?lot{_NUMBER}?",
    "fields": "fields|(no|number)offields",
    "colour": "colou?r",
}
_VAGUE = {
    "specimen_id": (f"(lab|laboratory){_NUMBER}", f"slide{_NUMBER}|barcode", "specimen|sample"),
    "patient_id": ("patient",),
    "patient_name": ("name", "patient"),
    "requester": ("(requesting|ordering)?(doctor|clinician|physician)",),
}
"""Read only where no other column is plainer: "Specimen" beside "Lab No" says "Blood"."""


def plain(heading: str) -> str:
    return re.sub(
        r"[^\w#%]|_", "", unicodedata.normalize("NFKC", heading).casefold().replace("°", "o")
    )


def _places(headings: list[str], pattern: str) -> list[int]:
    """A remark in brackets, such as a date's form, is no part of a heading. A unit may be."""
    return [
        place
        for place, heading in enumerate(headings)
        if re.fullmatch(pattern, plain(re.sub(r"[(\[][^%()\[\]]*[)\]]", "", heading[:200])))
    ]


def require_few(headings: list[str], places: list[int], most: int = 1) -> None:
    if len(places) > most:
        twice = " and ".join(f"'{headings[place]}'" for place in places)
        raise ScopeError(f"The columns {twice} hold the same thing. Keep one of them.")


def names_specimens(cells: list[str]) -> bool:
    return bool(_places(cells, "|".join((_PATTERNS["specimen_id"], *_VAGUE["specimen_id"]))))


def columns(headings: list[str]) -> dict[str, list[int]]:
    """The places of each part. Only a collection's date and time may take two."""
    found: dict[str, list[int]] = {}
    for name, pattern in _PATTERNS.items():
        taken = {place for places in found.values() for place in places}
        choices = (_places(headings, each) for each in (pattern, *_VAGUE.get(name, ())))
        if places := next((places for places in choices if set(places) - taken), None):
            found[name] = places
            require_few(headings, places, 2 if name == "collected_at" else 1)
    if "patient_name" in found and len({"family_name", "given_name"} & found.keys()) == 1:
        # Beside "Surname" or "First name", "Name" is the other half.
        other = "given_name" if "family_name" in found else "family_name"
        found[other] = found.pop("patient_name")
    return found
