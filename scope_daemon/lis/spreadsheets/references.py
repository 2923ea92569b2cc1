"""A reference method's results, from a spreadsheet."""

import re
from typing import get_args

from pydantic import BaseModel, ValidationError

from scope_daemon.clinical.comparison import ReferenceResult
from scope_daemon.clinical.report import Species
from scope_daemon.errors import ScopeError, explain
from scope_daemon.lis.spreadsheets import cells, headings
from scope_daemon.lis.spreadsheets.tables import Row, find_table
from scope_daemon.lis.spreadsheets.workbooks import may_show_percentages
from scope_daemon.lis.spreadsheets.worklists import Skipped, wrong

_NUMBERS = ("specimen_id", "patient_id")
_AMOUNT = "(reference|ref|manual)?(parasita?emia|parasites?|parasitedensity|density|count|infected)"
_HEADINGS = {
    "detected": "(reference|ref|manual|microscopy)?(result|outcome|detected)|reference|microscopy",
    "parasitemia_percent": f"({_AMOUNT})?(%|percent)|%{_AMOUNT}",
    "parasites_per_ul": f"({_AMOUNT})?(per)?(ul|\u03bcl|microlitre|microliter)",
}
_SPECIES = rf"(p|plasmodium)?\W*({'|'.join(get_args(Species))})"
_POSITIVE = f"pos(itive)?|detected|seen|yes|true|1|{_SPECIES}"
_NEGATIVE = r"neg(ative)?|not[ _](detected|seen)|no|false|0|nm?ps|no (malaria )?parasites seen"


class ReferenceList(BaseModel):
    references: list[ReferenceResult]
    ignored_columns: list[str]
    ignored_sheets: list[str]
    skipped: list[Skipped]


def _columns(heading: list[str]) -> dict[str, int]:
    named = headings.columns(heading)
    found = {key: places[0] for key, places in named.items() if key in _NUMBERS}
    for name, pattern in _HEADINGS.items():
        places = [
            n for n, text in enumerate(heading) if re.fullmatch(pattern, headings.plain(text))
        ]
        headings.require_few(heading, places)
        if places:
            found[name] = places[0]
    for text in heading:
        if re.fullmatch(_AMOUNT, headings.plain(text)):
            raise ScopeError(f"Give the column '{text}' its unit: '{text} %' or '{text} per uL'.")
    if not found.keys() & _HEADINGS.keys():
        raise ScopeError("No column is headed 'Result', 'Parasitemia %' or 'Parasites per uL'.")
    return found


def _detected(text: str) -> bool:
    if not re.fullmatch(f"{_POSITIVE}|{_NEGATIVE}", text, re.I):
        raise ScopeError(f"'{text}' is neither 'positive' nor 'negative'")
    return bool(re.fullmatch(_POSITIVE, text, re.I))


def _percent(text: str) -> float:
    if not (found := re.fullmatch(r"(\d*[.,]?\d+(?:E-\d+)?) ?%?", text, re.I)):
        raise ScopeError(f"'{text}' is not a percentage such as 0.5")
    return float(found[1].replace(",", "."))


def _per_ul(text: str) -> float:
    if re.fullmatch(r"\d{1,3}([ ,.']\d{3})+", text):
        return float(re.sub(r"\D", "", text))
    if not re.fullmatch(r"\d+([.,]\d+)?", text):
        raise ScopeError(f"'{text}' is not a count such as 2500")
    return float(text.replace(",", "."))


_READERS = {"detected": _detected, "parasitemia_percent": _percent, "parasites_per_ul": _per_ul}


def _reference(row: Row, columns: dict[str, int]) -> ReferenceResult | None:
    texts = {name: cells.content(row.cells[n]) for name, n in columns.items() if n < len(row.cells)}
    if not any(texts.get(name) for name in _READERS):
        return None
    values = {
        name: _READERS.get(name, cells.number)(cells.sound(text))
        for name, text in texts.items()
        if text
    }
    values.setdefault("detected", any(values.get(name) for name in _READERS))
    try:
        return ReferenceResult.model_validate(values)
    except ValidationError as error:
        raise ScopeError(explain(error)) from None


def read_references(content: bytes) -> ReferenceList:
    """Without a column for the result, a count above 0 is a positive and one of 0 a negative."""
    if (table := find_table(content, headings.names_specimens)) is None:
        raise ScopeError("No heading names the specimen. Head its column 'Specimen ID'.")
    heading, references, skipped = table.heading.cells, [], []
    columns = _columns(heading)
    if "parasitemia_percent" in columns and may_show_percentages(content):
        raise ScopeError(
            "The workbook may hold cells formatted as percentages, which store 1.2% as 0.012. "
            "Save it as CSV, which keeps what the cells show."
        )
    for row in table.rows:
        try:
            if any(row.cells[len(heading) :]):
                raise ScopeError("it has more cells than the heading")
            if reference := _reference(row, columns):
                references.append(reference)
            else:
                skipped.append(Skipped(line=row.line, text=str(row)[:200], why="It has no result."))
        except ScopeError as error:
            raise wrong(row.line, error) from None
    return ReferenceList(
        references=references,
        ignored_columns=[
            text for n, text in enumerate(heading) if text and n not in columns.values()
        ],
        ignored_sheets=table.other_sheets,
        skipped=skipped,
    )
