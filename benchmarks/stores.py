"""Data folders of any size, made by copying the rows of a few scans."""

import time

from sqlalchemy import func, insert, select

from scope_daemon.storage.tables import (
    Acquisition,
    Analysis,
    AuditEntry,
    Delivery,
    ReceivedOrder,
    Scan,
    SignedReport,
    Specimen,
)
from tests.support.daemons import Lab

SMALL = {"red_cells": 10_000, "fields": 1}


def _copy(session, scan_id, count):
    """All of the scan's rows but its fields and pictures, under new numbers and patients."""
    number = session.scalar(select(Scan.number).filter_by(id=scan_id))

    def rows(table, *where):
        return [
            dict(row) for row in session.execute(select(table.__table__).where(*where)).mappings()
        ]

    def copy(table, where, changes):
        found = rows(table, where)
        copies = [row | changes(n, row) for n in numbers for row in found]
        if copies:
            session.execute(insert(table), copies)

    def patient(n):
        return {"patient_id": f"p-{n}", "patient_name": f"Family {n}, Given"}

    def numbered(n):
        return {"specimen_id": f"26-{n:06}", "order_number": f"o-{n}"}

    # One number serves as the key of a scan and of each of its rows.
    first = session.scalar(select(func.max(Scan.number))) + 1
    numbers = range(first, first + count)
    copy(
        Specimen,
        Specimen.id == number,
        lambda n, _: {"id": n, "key": f"26-{n:06}", "patient": patient(n), "patient_key": f"p-{n}"},
    )
    copy(
        Scan,
        Scan.number == number,
        lambda n, row: (
            {"number": n, "id": f"{n:016x}", "specimen_row": n, "order_key": f"o-{n}"}
            | {"details": row["details"] | numbered(n)}
        ),
    )
    copy(
        ReceivedOrder,
        ReceivedOrder.scan_number == number,
        lambda n, _: {"id": n, "scan_number": n, "content": numbered(n)},
    )
    copy(Acquisition, Acquisition.scan == number, lambda n, _: {"scan": n})
    copy(Analysis, Analysis.scan == number, lambda n, _: {"id": n, "scan": n})
    copy(
        SignedReport, SignedReport.scan == number, lambda n, _: {"id": n, "scan": n, "analysis": n}
    )
    copy(
        AuditEntry, AuditEntry.scan_id == scan_id, lambda n, _: {"id": None, "scan_id": f"{n:016x}"}
    )
    if signed := session.scalars(select(SignedReport.id).where(SignedReport.scan >= first)).all():
        sent = {
            "message_id": "",
            "destination": "lis",
            "specimen_id": "",
            "delivered_at": time.time(),
        }
        session.execute(
            insert(Delivery), [sent | {"report": n, "scan_id": f"{n:016x}"} for n in signed]
        )


def fill(folder, scans):
    """So many signed scans, with a signed control for every 20 and an unsigned scan for every 100.

    Returns the id of one more, a whole slide of 12% that is not yet reviewed.
    """
    with Lab(folder) as lab:
        lab.call("PATCH", "/settings", {"enough_cells": 10_000, "max_fields": 100})
        for count, outcome, order in (
            (scans, "detected", {"percent": 1.5}),
            (scans // 20, "not_detected", {"control": "negative"}),
            (scans // 100, None, {"percent": 1.5}),
        ):
            scan_id = lab.stored(f"Like {outcome}", **SMALL, **order)
            if outcome:
                lab.review(scan_id, lambda cell, found=outcome == "detected": found)
                lab.sign(scan_id, outcome)
            with lab.store.write() as session:
                _copy(session, scan_id, count)
        return lab.stored("HEAVY", percent=12, patient_id="p-5")
