"""Signed results as a CSV file."""

import csv
import io
import re
from datetime import UTC, date, datetime

from sqlalchemy import String, cast, func, select

from scope_daemon.clinical.report import Report
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import IS_LATEST
from scope_daemon.storage.tables import Scan, SignedReport
from scope_daemon.storage.trail import note_export

EXPORTED = [
    "specimen_id",
    "patient_id",
    "order_number",
    "scan_id",
    "status",
    "outcome",
    "parasitemia_percent",
    "interval_low",
    "interval_high",
    "parasites_per_ul",
    "red_cells",
    "species",
    "comment",
    "signed_by",
    "issued_at",
    "research_use_only",
    "simulated",
    "collected_at",
    "ordered_at",
    "scanned_at",
    "stages",
    "gametocytes",
    "severe",
    "operator",
    "model",
    "patient_name",
    "birth_date",
    "figures_from",
    "second_reader",
    "other_organism",
    "rapid_test",
    "may_be_severe",
]
"""Programs read these by their place, so a new one goes at the end."""


def _as_text(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return (
        f"'{value}"
        if isinstance(value, str)
        and re.match(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]", value)
        else value
    )


def _row(report: Report, ordered_at: float) -> list[object]:
    low, high = report.parasitemia_interval_percent or (None, None)
    values = {
        **report.order.model_dump(mode="json"),
        **report.model_dump(mode="json", include=set(EXPORTED)),
        "other_organism": report.by_eye and report.by_eye.other_organism,
        "rapid_test": report.by_eye and report.by_eye.rapid_test,
        "second_reader": report.readers and report.readers.second,
        "interval_low": low,
        "interval_high": high,
        "species": " ".join(report.species),
        "stages": " ".join(report.stages),
        "ordered_at": f"{datetime.fromtimestamp(ordered_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "model": f"{report.model.name} {report.model.sha256[:12]}",
    }
    return [_as_text(values[name]) for name in EXPORTED]


def results_file(lab: Laboratory, since: date | None, actor: str) -> bytes:
    """The latest version of each signed result, of the scans ordered from this day on."""
    query = select(cast(SignedReport.content, String), Scan.created_at).join_from(
        SignedReport, Scan
    )
    query = query.where(IS_LATEST).order_by(Scan.number)
    if since:
        query = query.where(func.date(Scan.created_at, "unixepoch", "localtime") >= str(since))
    note_export(lab.store, actor, "export results")
    writer = csv.writer(out := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(EXPORTED)
    with lab.store.read() as session:
        for content, ordered_at in session.execute(query.execution_options(yield_per=200)):
            writer.writerow(_row(Report.model_validate_json(content), ordered_at))
    return out.getvalue().encode("utf-8-sig")
