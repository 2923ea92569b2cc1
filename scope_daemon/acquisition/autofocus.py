"""Bring the next good field under the objective, by motor or by hand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scope_daemon.acquisition.imager import Imager
from scope_daemon.acquisition.planner import next_place
from scope_daemon.acquisition.survey import Survey, same_view, survey
from scope_daemon.arrays import Array, Floats
from scope_daemon.hardware.protocols import MotorStage, Position
from scope_daemon.recording import Visit
from scope_daemon.rig import Travel

IN_FOCUS_UM = 2.0
"""Reconstruction refocuses by itself, so this is near enough."""
BY_HAND_UM = 6.0
SEARCH_UM = (0, 45, -45, 90, -90, 135, -135, 180, -180, 225, -225)
MAX_SKIPPED = 150
ADVICE = {
    "bare": "That place is bare. Move towards the thicker part of the film.",
    "thick": "The cells overlap there. Move towards the film's feathered end.",
    "no_focus": "That field is out of focus. Turn the focus until the preview's figure is near 0.",
    "repeat": "Part of that field has been recorded already. Move further.",
    "next": "Move the slide to a new field of single cells. Then hold still while it is recorded.",
}


@dataclass(frozen=True)
class Found:
    axial: Array
    cells: int
    visits: tuple[Visit, ...] = ()


class Operator(Protocol):
    def show(self, frame: Array, defocus_um: float | None) -> None:
        """Take the latest frame for the preview."""

    def ask(self, prompt: str, meanwhile: Callable[[], None]) -> bool:
        """Wait for the technician: True for another field, False for no more."""


def autofocus(
    imager: Imager, stage: MotorStage, travel: Travel, start: Position, search: bool
) -> tuple[Position, float | None]:
    """Returns where the stage is left, and the defocus there, or None if none was measured."""

    def look(z_mm: float) -> tuple[Position, float | None]:
        place = start._replace(z_mm=round(float(np.clip(z_mm, *travel.z_mm)), 4))
        stage.move_to(place)
        return place, imager.defocus_um()

    for offset_um in SEARCH_UM if search else SEARCH_UM[:1]:
        place, defocus_um = look(start.z_mm + offset_um / 1000)
        if defocus_um is not None:
            break
    direction = 1
    for _ in range(4):
        if defocus_um is None or abs(defocus_um) < IN_FOCUS_UM:
            break
        moved, after_um = look(place.z_mm - direction * defocus_um / 1000)
        if after_um is None or abs(after_um) > abs(defocus_um):
            # The focus axis may run either way.
            direction = -direction
            moved, after_um = look(place.z_mm - direction * defocus_um / 1000)
        place, defocus_um = moved, after_um
    return place, defocus_um


def _judge(imager: Imager, defocus_um: float | None, operator: Operator) -> tuple[Array, Survey]:
    axial = imager.frame(imager.axial)
    operator.show(axial, defocus_um)
    seen = survey(axial, imager.rig.pixel_um)
    if seen.verdict != "bare" and (defocus_um is None or abs(defocus_um) > BY_HAND_UM):
        seen = Survey("no_focus", 0, seen.thumbnail)
    return axial, seen


def by_motor(
    imager: Imager, stage: MotorStage, travel: Travel, visits: list[Visit], operator: Operator
) -> Iterator[Found]:
    stage.move_to(Position(sum(travel.x_mm) / 2, sum(travel.y_mm) / 2, travel.focus_mm))
    if not imager.exposures_ms:
        imager.expose()
    # Stepping by the longer side keeps fields apart whichever way the camera is mounted.
    step_mm = max(imager.frame(imager.axial).shape) * imager.rig.pixel_um / 1000 + 0.02
    recorded = len(visits)
    while len(visits) - recorded < MAX_SKIPPED and (place := next_place(travel, step_mm, visits)):
        place, defocus_um = autofocus(imager, stage, travel, place, search=False)
        axial, seen = _judge(imager, defocus_um, operator)
        if seen.verdict == "no_focus":
            place, defocus_um = autofocus(imager, stage, travel, place, search=True)
            axial, seen = _judge(imager, defocus_um, operator)
        visits.append(Visit(**place._asdict(), verdict=seen.verdict))
        if seen.verdict == "monolayer":
            yield Found(axial, seen.cells, tuple(visits[recorded:]))
            recorded = len(visits)


def by_hand(imager: Imager, thumbnails: list[Floats], operator: Operator) -> Iterator[Found]:
    def preview() -> None:
        operator.show(imager.frame(imager.axial), imager.defocus_um())

    if not imager.exposures_ms:
        imager.expose()
    advice = "next"
    while operator.ask(ADVICE[advice], preview):
        axial, seen = _judge(imager, imager.defocus_um(), operator)
        if seen.verdict != "monolayer":
            advice = seen.verdict
        elif any(same_view(seen.thumbnail, earlier) for earlier in thumbnails[::-1]):
            advice = "repeat"
        else:
            thumbnails.append(seen.thumbnail)
            advice = "next"
            yield Found(axial, seen.cells)
