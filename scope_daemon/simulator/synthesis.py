"""Recordings made without a scan, with the truth beside them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from scope_daemon.arrays import Array
from scope_daemon.cells import write_csv
from scope_daemon.errors import ScopeError
from scope_daemon.hardware.protocols import Colour, Position
from scope_daemon.recording import FieldNotes, Recording
from scope_daemon.rig import FULL_SENSOR
from scope_daemon.simulator.bench import FILM_MM, Bench, Slide
from scope_daemon.simulator.instrument import NOMINAL_RIG, Instrument
from scope_daemon.simulator.photograph import Photograph
from scope_daemon.simulator.specimen import PIXEL_UM, Mounting
from scope_daemon.threads import in_parallel

EXPOSURE_MS = 9.0
TRUTH = "truth.csv"


def _record(
    bench: Bench,
    places_mm: list[tuple[float, float]],
    folder: Path,
    colour: bool,
    advance: Callable[[], None],
) -> None:
    recording, truth = Recording.create(folder, NOMINAL_RIG), []
    rng = np.random.default_rng(bench.slide.seed)
    for number, (x_mm, y_mm) in enumerate(places_mm):
        # As autofocus would leave it.
        z_mm = (rng.uniform(-1.5, 1.5) - bench.defocus_um(Position(x_mm, y_mm, 0))) / 1000
        frame = partial(bench.frame, exposure_ms=EXPOSURE_MS, at=Position(x_mm, y_mm, z_mm))
        lit: list[dict[int, tuple[int, ...]]] = [
            {n: Colour.green.value} for n in range(NOMINAL_RIG.leds.count)
        ]
        frames = np.stack([frame(lit[0]), *in_parallel(frame, lit[1:])])
        extra = (
            np.stack([frame({0: c.value}) for c in (Colour.red, Colour.blue)]) if colour else None
        )
        recording.write(number, frames, FieldNotes(), extra)
        truth.append(bench.truth(Position(x_mm, y_mm, z_mm)))
        truth[-1]["field"] = number
        advance()
    write_csv(np.concatenate(truth), folder / TRUTH)


def synthesize_smear(
    folder: Path,
    slide: Slide,
    shape: tuple[int, int],
    fields: int,
    colour: bool,
    advance: Callable[[], None],
) -> None:
    bench = Bench(Instrument.built(np.random.default_rng(slide.seed), shape), slide)
    step_mm = max(shape) * NOMINAL_RIG.pixel_um / 1000 + 0.02
    places = [(FILM_MM[0] + 1.5 + n % 8 * step_mm, -9 + n // 8 * step_mm) for n in range(fields)]
    _record(bench, places, folder, colour, advance)


def synthesize_photograph(
    folder: Path,
    rgb: Array,
    pixel_um: float,
    shape: tuple[int, int] | None,
    mounting: Mounting,
    seed: int,
    advance: Callable[[], None],
) -> None:
    """One field that shares the photograph's top left corner, and by default its size."""
    rows, columns = (round(side * pixel_um / NOMINAL_RIG.pixel_um) for side in rgb.shape[:2])
    if min(rows, columns) < 64 or rows * columns > 2 * FULL_SENSOR[0] * FULL_SENSOR[1]:
        raise ScopeError(
            f"At {pixel_um:g} um a pixel the photograph covers {columns} x {rows} camera pixels: "
            "it needs 64 x 64 or more, and at most two full fields. Check --pixel-um."
        )
    shape = shape or (min(rows, FULL_SENSOR[0]), min(columns, FULL_SENSOR[1]))
    slide = Slide(Photograph.from_rgb(rgb.astype(np.float32), pixel_um), mounting, seed=seed)
    bench = Bench(Instrument.built(np.random.default_rng(seed), shape), slide)
    _record(
        bench, [(shape[1] * PIXEL_UM / 1000, shape[0] * PIXEL_UM / 1000)], folder, False, advance
    )
