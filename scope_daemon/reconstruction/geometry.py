"""Fit the objective's NA and the LED array's place.

The fit starts from rig.toml or from the edges in the frames' spectra, and ends at the values under
which the solver explains the frames best.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from scope_daemon.arrays import Array, Floats, as_pairs
from scope_daemon.optics.illumination import (
    central_directions,
    central_sines,
    directions_from,
)
from scope_daemon.reconstruction.edges import Edges, best_of, mean_fit
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.rig import Rig

MAX_TURN_DEG = 14
"""Beyond about half the angle between two LEDs, the pages are in another order."""
SCALES = np.geomspace(0.78, 1.28, 26)
"""The NAs that are tried, over rig.toml's. A data sheet or a ruler errs by up to 15%, and a
magnification that is 20% off looks like both."""
NEAREST, FURTHEST = 0.72, 1.32
"""The same for the distance."""
MAX_OFFSET = 0.33
"""As a share of the NA: 4.5 mm for the paper's ring."""
MOST_PAGES = 16
CLEAR = 3.0
"""The pages' mean score at which edges count as seen. Chance gives about 2 in the search."""
SCALE_DOUBT = 0.05
"""How far the NA that the edges show may lie from the true one."""
SURE = (28, 15)
"""Standard deviations at which a thin and a thick object's edges are believed against both of
rig.toml's values. Between the two, at about 2.5 rad, edges look thin but weak, and lie up to
a tenth askew."""
GAIN = 0.003
"""A change that lowers the misfit by less than this share is chance."""


class Geometry(NamedTuple):
    """The fitted values, named as in rig.toml."""

    na: float
    distance_mm: float
    rotation_deg: float
    offset_x_mm: float
    offset_y_mm: float

    @classmethod
    def of(cls, rig: Rig) -> "Geometry":
        return cls(rig.optics.na, rig.leds.distance_mm, rig.leds.rotation_deg, *rig.leds.offset_mm)

    def applied_to(self, rig: Rig) -> Rig:
        na, distance_mm, rotation_deg, *offset_mm = (round(float(value), 4) for value in self)
        leds = rig.leds.but(
            distance_mm=distance_mm, rotation_deg=rotation_deg, offset_mm=tuple(offset_mm)
        )
        return rig.but(optics=rig.optics.but(na=na), leds=leds)


def _axes(rig: Rig) -> Floats:
    """(4, 5): changes of distance, rotation and offset that each move the LEDs by 1% of the NA."""
    na, distance_mm = rig.optics.na, rig.leds.distance_mm
    return 0.01 * np.diag([0, distance_mm, np.degrees(1), na * distance_mm, na * distance_mm])[1:]


def _layout_mm(rig: Rig) -> Array:
    return np.asarray(rig.leds.but(rotation_deg=0, offset_mm=(0, 0)).xy_mm @ [1, 1j])


def _directions(layout_mm: Array, guesses: Floats) -> Floats:
    """(..., P, 2) at the field's centre, for any (..., 5) geometry."""
    _, distance_mm, turn_deg, x_mm, y_mm = np.moveaxis(guesses.astype(np.float32), -1, 0)[..., None]
    placed = (layout_mm * np.exp(1j * np.radians(turn_deg)) + x_mm + 1j * y_mm).astype(np.complex64)
    return directions_from(as_pairs(placed), distance_mm, np.zeros(2, "f4"))[0]


def find_edges(frames: Frames, live: Array) -> Edges | None:
    sines = central_sines(frames.rig)
    pages = np.intersect1d(
        live, np.flatnonzero(frames.bright() & (sines > 0.25 * frames.rig.optics.na))
    )
    pages = pages[np.argsort(sines[pages], kind="stable")][-MOST_PAGES:]
    return Edges(frames, pages) if len(pages) > 2 and min(frames.shape) >= 64 else None


def from_edges(edges: Edges, rig: Rig) -> Rig | None:
    """A start for the fit from anywhere in its range, if the edges are clear."""
    given = np.array(Geometry.of(rig))
    # The edges show best near zero frequency, where they say little of the NA. Three will do.
    nas = np.array([na for na in given[0] * np.array([0.87, 1, 1.15]) if _possible(rig, na)])
    maps = np.concatenate([edges.maps(na) for na in nas.tolist()], axis=3)
    layout_mm = _layout_mm(rig)[edges.pages]
    step = 2 * edges.bin / given[0]
    offsets = np.arange(-MAX_OFFSET, MAX_OFFSET, step) * given[0] * given[1]
    turns = np.arange(-MAX_TURN_DEG, MAX_TURN_DEG, np.degrees(1.3 * step))
    distances = given[1] * np.exp(np.arange(np.log(NEAREST), np.log(FURTHEST), 1.3 * step))
    grid = np.stack(np.meshgrid(0, distances, turns, offsets, offsets), axis=-1).reshape(-1, 5)
    grid = grid[np.hypot(grid[:, 3], grid[:, 4]) <= offsets[-1]] + given * [0, 0, 1, 1, 1]
    best, kind = best_of(maps, _directions(layout_mm, grid) / edges.bin)
    start, axes = np.r_[nas[kind // 2], grid[best, 1:]], _axes(rig)
    fit = minimize(
        lambda steps: (
            -mean_fit(maps[..., kind], _directions(layout_mm, start + steps @ axes) / edges.bin)
        ),
        np.zeros(4),
        method="Nelder-Mead",
        options={"initial_simplex": np.eye(5, 4) - 0.2, "xatol": 0.05, "fatol": 0.02},
    )
    return Geometry(*start + fit.x @ axes).applied_to(rig) if -fit.fun > CLEAR else None


def _possible(rig: Rig, na: float) -> bool:
    return na < min(0.99, rig.optics.wavelength_um / (2 * rig.pixel_um))


def widened(frames: Frames) -> Rig:
    """The rig with an NA that takes in the frames that are plainly bright-field."""
    rig = frames.rig
    sines = central_sines(rig)[frames.bright()]
    na = max(rig.optics.na, 1.02 * float(np.percentile(np.r_[0, sines], 75)))
    return (
        rig.but(optics=rig.optics.but(na=na))
        if _possible(rig, na) and na < 1.4 * rig.optics.na
        else rig
    )


def ring_sine(rig: Rig) -> float:
    """The sine of the angle of the LEDs nearest the pupil's edge, but for the array's offset."""
    sines = np.sin(np.arctan2(np.abs(_layout_mm(rig)), rig.leds.distance_mm))
    return float(sines[np.abs(sines - rig.optics.na).argmin()]) or rig.optics.na


def with_na(rig: Rig, na: float) -> Rig:
    """Another NA, with the LEDs moved so that they lie as far from the pupil's edge as before."""
    was, sine = Geometry.of(rig), ring_sine(rig)
    before, after = np.arcsin([sine, np.clip(sine + na - was.na, 0.01, 0.99)])
    distance = np.tan(before) / np.tan(after)
    offset = distance * (np.cos(before) / np.cos(after)) ** 2
    return Geometry(na, was[1] * distance, was[2], was[3] * offset, was[4] * offset).applied_to(rig)


def _downhill(rig: Rig, axis: Floats, misfit: Callable[[Rig], float]) -> Rig:
    """Walk along one axis, and end between the last three steps, where the misfit is a V."""

    def at(steps: float) -> Rig:
        return Geometry(*Geometry.of(rig) + steps * axis).applied_to(rig) if steps else rig

    for _ in range(8):
        if not (best := min((0, -1, 1), key=lambda steps: misfit(at(steps)))):
            break
        rig = at(best)
    before, least, after = (misfit(at(n)) for n in (-1, 0, 1))
    rise = max(before, after) - least
    return at((before - after) / (2 * rise)) if rise > GAIN * least else rig


def _scaled(rig: Rig, given: Rig, edges: Edges) -> Rig:
    """The misfit hardly tells a large NA with steep LEDs from a small one with shallow LEDs, and
    neither does the result. The edges' curvature does, to about 2%. Within that, a fault of one
    value of rig.toml, or of none, is preferred to a fault of both."""

    def fit(na: float) -> Floats:
        return edges.far_fit(central_directions(with_na(rig, na))[edges.pages], na)

    nas = [na for na in (given.optics.na * SCALES).tolist() if _possible(given, na)]
    fits = np.array([fit(na) for na in nas])
    found, by_distance = (
        nas[fits.max(axis=1).argmax()],
        rig.optics.na + ring_sine(given) - ring_sine(rig),
    )
    simple = [given.optics.na]
    if abs(by_distance / given.optics.na - 1) > SCALE_DOUBT / 2 and _possible(given, by_distance):
        simple.append(by_distance)
    nearest = min(simple, key=lambda na: abs(np.log(na / found)))
    apart = abs(np.log(nearest / found))
    sure = SURE if apart < 3 * SCALE_DOUBT else min(SURE)
    doubtful = apart < SCALE_DOUBT or (fits.max(axis=0) < sure).all()
    return with_na(rig, nearest if doubtful else found)


def fit_geometry(
    starts: list[Rig], given: Rig, edges: Edges | None, judge: Callable[[Rig], float]
) -> Rig:
    """`judge` gives the solver's misfit under a rig. The likeliest start comes first."""
    known: dict[Geometry, float] = {}

    def misfit(rig: Rig) -> float:
        if (geometry := Geometry.of(rig)) not in known:
            known[geometry] = judge(rig)
        return known[geometry]

    # The misfit depends above all on how near the ring lies to the pupil's edge.
    height, turn, *offsets = _axes(given) * np.array([0.7, 3, 0.6, 0.6])[:, None]
    rig = min([_downhill(starts[0], height, misfit), *starts[1:]], key=misfit)
    for axis in (*offsets, turn):
        rig = _downhill(rig, axis, misfit)
    return _downhill(_scaled(rig, given, edges) if edges else rig, height / 2, misfit)
