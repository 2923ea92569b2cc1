"""What a report says beside the scan's own figures, in the words of every page and message."""

from scope_daemon.clinical.by_eye import ASSUMED_WBC_PER_UL, ByEye, Figures, FilmByEye
from scope_daemon.clinical.report import Notification, Readers, Report, Statement
from scope_daemon.clinical.result import Outcome

STATEMENTS = {
    "figures_from": "Figures from",
    "scan_alone": "The scan alone",
    "thin_film": "Thin film, by eye",
    "thick_film": "Thick film, by eye",
    "other_organism": "Other organism",
    "pigment": "Malaria pigment",
    "rapid_test": "Rapid test",
    "course": "Course",
    "readers": "Readers",
    "control_failed": "Signed despite a failed control",
    "told": "Told",
}
SOURCES = {
    "scan": "The scan, as reviewed",
    "thin_film": "The thin film, read by eye",
    "thick_film": "The thick film, read by eye",
}
RAPID_TESTS = {
    "negative": "Negative",
    "falciparum": "Positive for P. falciparum",
    "other_species": "Positive for a species other than P. falciparum",
    "falciparum_or_mixed": "Positive for P. falciparum, alone or mixed",
    "invalid": "Invalid",
}


def _amount(found: Figures) -> str:
    density = f"{found.parasites_per_ul:,} per microlitre"
    return f"{found.parasitemia_percent:g}%, {density}" if found.parasitemia_percent else density


def _scan(found: Figures) -> str:
    if found.parasites_per_ul:
        return f"Detected: {_amount(found)}"
    return {
        Outcome.detected: "Detected, with no count",
        Outcome.not_detected: "Not detected",
        Outcome.needs_review: "Inconclusive",
        Outcome.invalid: "Could not be read",
    }[found.outcome]


def _film(reading: ByEye, film: FilmByEye, found: Figures) -> str:
    text = "Plasmodium seen" if film.seen else "No Plasmodium seen"
    if film.red_cells:
        text += f": {film.parasites or 0:,} infected among {film.red_cells:,} red cells"
    elif film.white_cells:
        known = "the patient's" if reading.wbc_per_ul else "an assumed"
        text += (
            f": {film.parasites or 0:,} parasites against {film.white_cells:,} white cells, at "
            f"{known} {reading.wbc_per_ul or ASSUMED_WBC_PER_UL:,.0f} white cells per microlitre"
        )
    return f"{text}, which is {_amount(found)}" if found.parasites_per_ul else text


def _readers(readers: Readers) -> str:
    names = f"{readers.first} and {readers.second}"
    if not readers.note:
        return f"{names}, who agreed"
    cells = readers.differing_cells
    matters = [f"the {name}" for name in readers.differing_conclusions]
    matters += [f"{cells} cell{'s' if cells > 1 else ''}"] if cells else []
    return (
        f"{names}, who differed on {', '.join(matters)}. "
        f"Settled by {readers.settled_by}: {readers.note}"
    )


def _told(notification: Notification) -> str:
    at = notification.at.astimezone().strftime("%Y-%m-%d %H:%M %Z")
    note = f": {notification.note}" if notification.note else ""
    return f"{notification.told}, at {at}, by {notification.by}{note}"


def worded(report: Report) -> Report:
    """With its statements, which are kept so that a signed report's words never change."""
    reading, alone = report.by_eye or ByEye(), report.single_reader_reason
    said: dict[str, str | None] = {
        "other_organism": reading.other_organism,
        "pigment": "Seen" if reading.pigment else None,
        "rapid_test": reading.rapid_test and RAPID_TESTS[reading.rapid_test],
        "course": report.course.change if report.course else None,
        "readers": _readers(report.readers) if report.readers else alone and f"One only: {alone}",
        "control_failed": report.control_reason,
        "told": "\n".join(map(_told, report.notifications)),
    }
    if report.sources:
        said["figures_from"] = SOURCES[report.figures_from]
        said["scan_alone"] = _scan(report.sources["scan"])
        said |= {s: _film(reading, film, report.sources[s]) for s, film in reading.films.items()}
    statements = tuple(
        Statement(key=key, title=title, text=text)
        for key, title in STATEMENTS.items()
        if (text := said.get(key))
    )
    return report.model_copy(update={"statements": statements})
