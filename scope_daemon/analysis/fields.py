"""Analyse one field of a recording."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from scope_daemon.analysis import display
from scope_daemon.analysis.images import Images
from scope_daemon.analysis.model import describe
from scope_daemon.analysis.repeats import fingerprint, repeated
from scope_daemon.analysis.reports import (
    FieldAnalysis,
    FieldReport,
    Fitted,
    Picture,
    colouring_of,
    shown_candidates,
)
from scope_daemon.analysis.white_cells import white_pictures
from scope_daemon.cells import CELL, Cells, Label, WhiteKind, is_red
from scope_daemon.clinical.result import WhiteCell
from scope_daemon.detection.blasts import BlastScorer
from scope_daemon.detection.detector import Detector, Reading
from scope_daemon.findings import Finding
from scope_daemon.optics.illumination import upsampling
from scope_daemon.reconstruction import Reconstruction
from scope_daemon.recording import Recording


def _candidate_pictures(
    number: int, reading: Reading, image: Reconstruction, span_rad: float
) -> list[Picture]:
    cells = reading.cells
    return [
        Picture(
            row,
            "candidate",
            float(cells["score"][row]),
            _cell_picture(image, cells[row], span_rad),
            reading.stages.get(row),
        )
        for row in shown_candidates(number, cells)
    ]


def _cell_picture(image: Reconstruction, cell: Cells, span_rad: float) -> bytes:
    x_um, y_um = float(cell["x_um"]), float(cell["y_um"])
    return display.cell_picture(image, x_um, y_um, span_rad)


class Analyser:
    def __init__(self, model: Path) -> None:
        self._detector = Detector(model)
        self.model, self._images = describe(self._detector), Images()

    @cached_property
    def _scorer(self) -> BlastScorer:
        return BlastScorer()

    def _read(self, image: Reconstruction, repeats: list[Finding]) -> Reading:
        """A field that is left out has no cells."""
        findings = list(image.findings)
        findings += [] if any(finding.unfit for finding in findings) else repeats
        if not any(finding.unfit for finding in findings):
            colouring = colouring_of(image.calibration.rig)
            reading = self._detector.read(image.field, image.pixel_um, image.tint, colouring)
            if not reading.findings:
                return replace(reading, findings=findings)
            findings += reading.findings
        return Reading(np.empty(0, CELL), {}, findings, None)

    def analyse(
        self, recording: Recording, number: int, path: Path, fitted: Fitted | None, pictures: bool
    ) -> FieldAnalysis:
        """With `fitted` from an earlier field, only the focus and the motion are measured."""
        self._detector.check_pixel(recording.rig.pixel_um / upsampling(recording.rig))
        marks = [time.perf_counter()]
        image, shape, colour_findings, reading_share = self._images.take(
            recording, number, path, fitted
        )
        waited = time.perf_counter() - marks[0]
        marks += [marks[0] + reading_share * waited, marks[0] + waited]
        seen = {n: text for n, text in fitted.fingerprints.items() if n < number} if fitted else {}
        reading = self._read(image, repeated(own := fingerprint(image), seen))
        cells = reading.cells
        cells["field"] = number
        marks.append(time.perf_counter())

        span_rad = display.phase_span_rad(image.field)
        white = white_pictures(self._scorer, cells, image, span_rad)
        shown = white + (_candidate_pictures(number, reading, image, span_rad) if pictures else [])
        overview = display.overview(image) if pictures else b""
        marks.append(time.perf_counter())

        visits = recording.notes(path).visits
        labels = np.bincount(cells["label"], minlength=len(Label))
        report = FieldReport(
            number=number,
            rows=shape[0],
            columns=shape[1],
            width_um=shape[1] * recording.rig.pixel_um,
            height_um=shape[0] * recording.rig.pixel_um,
            pixel_um=image.pixel_um,
            position_mm=(visits[-1].x_mm, visits[-1].y_mm) if visits else None,
            red_cells=int(is_red(cells).sum()),
            candidates=labels[Label.infected],
            white_cells=labels[Label.white_cell],
            platelets=labels[Label.platelet],
            blast_scores=tuple(
                WhiteCell(
                    field=number,
                    x_um=round(float(cells["x_um"][p.cell]), 1),
                    y_um=round(float(cells["y_um"][p.cell]), 1),
                    blast_score=p.score,
                )
                for p in white
                if p.score is not None
            ),
            white_kinds=tuple(WhiteKind(p.kind) if p.kind else None for p in white),
            findings=(*reading.findings, *colour_findings),
            focus_um=image.focus.coefficients,
            motion=image.motion.round(3).tolist(),
            passes=image.passes,
            unexplained=float(np.median(image.tiles.unexplained)),
            phase_span_rad=span_rad,
            candidates_by_stage=reading.candidates_by_stage,
            evidence=reading.evidence,
        )
        if report.counted:
            hot_pixels = image.calibration.hot_pixels.T.tolist()
            fitted = fitted or Fitted(rig=image.calibration.rig, hot_pixels=hot_pixels, shape=shape)
            fitted = fitted.model_copy(update={"fingerprints": seen | {number: own}})
        stages = dict(
            zip(("read", "reconstruct", "detect", "pictures"), np.diff(marks).tolist(), strict=True)
        )
        return FieldAnalysis(report, cells, fitted, stages, shown, overview)

    def analyse_all(self, recording: Recording) -> Iterator[FieldAnalysis]:
        fitted = None
        for number, path in recording.fields().items():
            analysis = self.analyse(recording, number, path, fitted, pictures=False)
            fitted = analysis.fitted
            yield analysis
