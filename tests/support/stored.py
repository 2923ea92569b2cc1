"""Complete scans made of stored cells, for whatever does not need frames."""

import numpy as np

from scope_daemon.analysis import display
from scope_daemon.analysis.reports import FieldAnalysis, FieldReport, Picture, shown_candidates
from scope_daemon.cells import Label, table
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.states import Event
from scope_daemon.laboratory import analyses, intake
from scope_daemon.laboratory.fields import keep
from scope_daemon.laboratory.lifecycle import move
from scope_daemon.laboratory.records import find
from scope_daemon.performance import (
    GOOD_FILM,
    Colouring,
    Deposit,
    FieldEvidence,
    Measured,
    Performance,
    Rate,
)
from scope_daemon.storage.tables import Acquisition

JPEG = display.jpeg(np.full((96, 192), 160, np.uint8))
RATES = Performance(
    sensitivity=Rate(value=0.88, low=0.55, high=0.99),
    false_positive_rate=Rate(value=0.001, low=0, high=0.006),
    curve=[(0.0001, 0.65), (0.0005, 0.83), (0.001, 0.88), (0.01, 0.98)],
)


def made_up_field(model, number, red_cells, percent, rng, false_rate=None):
    """Returns its analysis, and the (field, x) of each cell that is truly infected.

    Cells are flagged at `RATES`, and not at the shipped model's, which may change.
    """
    infected, rates = rng.random(red_cells) < percent / 100, RATES
    false_rate = rates.false_positive_rate.value if false_rate is None else false_rate
    flagged = rng.random(red_cells) < np.where(infected, rates.sensitivity.value, false_rate)
    height = rng.random(red_cells) ** np.where(infected, 0.25, 3)
    scores = np.where(flagged, model.threshold + (1 - model.threshold) * height, 0.1 * height)
    boxes = np.column_stack(
        [rng.uniform(0, (1416, 1037), (red_cells, 2)), np.full((red_cells, 2), 7.5)]
    )
    cells = table(boxes, np.where(flagged, Label.infected, Label.healthy), scores, number)
    report = FieldReport(
        number=number,
        rows=3006,
        columns=4104,
        width_um=1415.88,
        height_um=1037.07,
        pixel_um=0.1725,
        position_mm=(number // 4 * 1.5, number % 4 * 1.5),
        red_cells=red_cells,
        candidates=flagged.sum(),
        white_cells=0,
        platelets=0,
        blast_scores=(),
        findings=(),
        focus_um=(0,) * 6,
        passes=2,
        unexplained=0.3,
        phase_span_rad=2,
        evidence=FieldEvidence(
            red_cells=red_cells,
            candidates=flagged.sum(),
            unmistakable=(flagged & infected & (height > 0.7)).sum(),
            colouring=Colouring.centre,
            measured=Measured(performance=RATES, unmistakable_by_chance=0.0008),
            clarity=GOOD_FILM,
            deposit=Deposit(),
        ),
    )
    pictures = [
        Picture(row, "candidate", float(cells["score"][row]), JPEG)
        for row in shown_candidates(number, cells)
    ]
    truth = {(number, float(x)) for x in cells["x_um"][infected]}
    return FieldAnalysis(report, cells, None, {}, pictures, JPEG), truth


def store_scan(
    lab,
    specimen_id="S-1",
    percent=0.0,
    red_cells=200_000,
    fields=16,
    seed=0,
    simulated=True,
    false_rate=None,
    **order,
):
    """Returns the scan's id, and the (field, x) of each cell that is truly infected."""
    rng, infected_at = np.random.default_rng(seed), set()
    with lab.store.write() as session:
        scan = intake.place(session, lab, Order(specimen_id=specimen_id, **order), "admin").scan
        scan.acquisition = Acquisition(
            operator="admin",
            simulated=simulated,
            fields_total=fields,
            fields_recorded=fields,
            finished=True,
            frames_dropped=True,
        )
        analyses.use_the_model(session, lab, scan)
        move(session, scan, Event.import_recording, "admin")
        for number in range(fields):
            found, truth = made_up_field(
                lab.model, number, red_cells // fields, percent, rng, false_rate
            )
            keep(session, scan.analysis, found)
            infected_at |= truth
        analyses.sum_up(session, lab, scan, scan.analysis)
    return scan.id, infected_at


def with_frames(lab, specimen_id):
    """A small scan with 1,000 bytes that stand for its frames. Returns its id and their folder."""
    scan_id = lab.stored(specimen_id, red_cells=2000, fields=1)
    with lab.store.write() as session:
        find(session, scan_id).acquisition.frames_dropped = False
    (folder := lab.store.recording_folder(scan_id)).mkdir(parents=True)
    (folder / "field_000.tif").write_bytes(bytes(1000))
    return scan_id, folder
