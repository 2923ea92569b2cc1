"""Gather a year's scans for the monthly figures. Months are those of the daemon's time zone."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session, aliased

from scope_daemon.clinical.monthly import Month, PatientScan, summarise
from scope_daemon.clinical.result import Outcome
from scope_daemon.laboratory import controls
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.derivation import derive
from scope_daemon.laboratory.records import IS_LATEST, begun, standing
from scope_daemon.storage.tables import Acquisition, Scan, SignedReport, Told


def _signed(session: Session, which: ColumnElement[bool]) -> Iterator[PatientScan]:
    """Read as plain columns, since a year has thousands."""
    version, content = aliased(SignedReport), SignedReport.content
    versions = select(version).where(version.scan == Scan.number)
    alone = content["sources", "scan", "outcome"].as_string()
    columns = {
        "scanned_at": Acquisition.started_at,
        "status": SignedReport.status,
        "outcome": SignedReport.outcome,
        "unreadable": func.coalesce(alone, SignedReport.outcome) == Outcome.invalid,
        "corrected": versions.where(version.status == "corrected").exists(),
        "species": content["species"],
        "severe": SignedReport.severe,
        "told": select(Told).where(Told.scan == Scan.number).exists(),
        "ordered_at": Scan.created_at,
        "collected_at": Scan.details["collected_at"].as_string(),
        "first_signed_at": versions.with_only_columns(
            func.min(version.issued_at)
        ).scalar_subquery(),
    }
    query = select(*columns.values()).select_from(Scan).join(Acquisition).join(SignedReport)
    for row in session.execute(query.where(IS_LATEST, which)):
        values = dict(zip(columns, row, strict=True))
        if collected_at := values["collected_at"]:
            values["collected_at"] = datetime.fromisoformat(collected_at).timestamp()
        yield PatientScan(**values)


def _unsigned(
    session: Session, lab: Laboratory, which: ColumnElement[bool]
) -> Iterator[PatientScan]:
    for scan in session.scalars(select(Scan).join(Acquisition).where(~Scan.reports.any(), which)):
        if status := standing(scan).status:
            acquisition, analysis = begun(scan)
            outcome = derive(session, lab, scan, analysis).outcome
            unreadable, replaced = outcome == Outcome.invalid, scan.replaced_by is not None
            yield PatientScan(acquisition.started_at, status, outcome, unreadable, replaced)


def months_of(lab: Laboratory, year: int | None) -> list[Month]:
    """Up to the present month."""
    now = datetime.now()
    year = year or now.year
    start, end = (datetime(year + n, 1, 1).timestamp() for n in (0, 1))
    in_year = Acquisition.started_at.between(start, end)
    patients = in_year & (Acquisition.simulated == lab.simulated) & Scan.control.is_(None)
    slides: dict[str, list[PatientScan]] = defaultdict(list)
    verdicts: dict[str, list[str]] = defaultdict(list)
    with lab.store.read() as session:
        for scan in (*_signed(session, patients), *_unsigned(session, lab, patients)):
            slides[f"{datetime.fromtimestamp(scan.scanned_at):%Y-%m}"].append(scan)
        for control in controls.newest_first(session, lab, lab.simulated, in_year):
            verdicts[f"{control.scanned_at.astimezone():%Y-%m}"].append(control.verdict)
    months = (f"{year}-{number:02}" for number in range(1, 13))
    return [summarise(m, slides[m], verdicts[m]) for m in months if m <= f"{now:%Y-%m}"]
