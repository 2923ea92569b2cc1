"""Move a field's own specks onto its own clean cells, to see what the detector makes of them.

Deposit falls on glass and cells alike, and parasites lie only in cells. So the glass says how many
cells carry a speck, and this trial says how many of those pass for infected.
"""

from dataclasses import dataclass

import numpy as np

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.cells import Cells, Label, boxes, inside
from scope_daemon.detection.planes import View
from scope_daemon.detection.specks import Speck, find_specks

WINDOW = 512
"""The glass is searched in squares of this many pixels, one in each quarter of the field."""
EDGE = 20
"""Pixels at the field's edge, where the reconstruction has fringes."""
LARGEST_SPECK_UM2 = 3.0
"""Most platelets are larger. They keep to the glass, so they say nothing of the cells."""
MOST_TRIED = 64
CLEAN_SCORE = 0.05
SIDE = 80
"""Pixels round each cell that is tried."""


@dataclass(frozen=True)
class Trial:
    view: View
    """A row of `count` squares, each with a specked cell in its middle."""
    count: int
    specks_per_cell: float

    def hosts(self, cells: Cells) -> Cells:
        """Of the cells found in `view`, those that were given a speck."""
        away = np.abs(boxes(cells)[:, :2] / self.view.pixel_um % SIDE - SIDE / 2)
        return cells[(away < SIDE / 8).all(axis=1)]


def _cut(view: View, rows: slice, columns: slice) -> tuple[Complexes, Floats]:
    """A copy of the wave, and the tint at the same resolution."""
    wave = view.field[rows, columns].copy()
    if view.tint is None:
        return wave, np.zeros((2, *wave.shape), np.float32)
    y, x = np.ogrid[rows, columns]
    return wave, view.tint[:, y // 2, x // 2]


def _survey(view: View, cells: Cells, contrast: float) -> tuple[list[tuple[View, Speck]], float]:
    """Some of the specks, and how many there are on a square micrometre of glass."""
    rows, columns = (
        [(EDGE, side - EDGE)]
        if side < 2 * WINDOW + 4 * EDGE
        else [(at - WINDOW // 2, at + WINDOW // 2) for at in (side // 8 * 2, side // 8 * 6)]
        for side in view.field.shape
    )
    found, glass_um2 = [], 0.0
    known = boxes(cells[cells["label"] != Label.platelet]) / view.pixel_um
    for top, bottom in rows:
        for left, right in columns:
            part = view.part(top, bottom, left, right)
            density = -2 * np.log(np.abs(part.field) + np.float32(1e-3))
            near = known - np.array([left, top, 0, 0])
            near = near[(np.abs(near[:, :2] - WINDOW) < WINDOW + SIDE).all(axis=1)]
            specks, area_um2 = find_specks(
                density, view.pixel_um, contrast, LARGEST_SPECK_UM2, near
            )
            found += [(part, speck) for speck in specks if max(speck.mask.shape) < SIDE / 2]
            glass_um2 += area_um2
    return found, len(found) / max(glass_um2, 1)


def specks_on_clean_cells(view: View, cells: Cells, contrast: float) -> Trial:
    if min(view.field.shape) < SIDE:
        return Trial(view, 0, 0)
    rng, (specks, per_um2) = np.random.default_rng(0), _survey(view, cells, contrast)
    red = cells[cells["label"] == Label.healthy]
    height_um, width_um = (np.array(view.field.shape) - SIDE) * view.pixel_um
    inset_um = SIDE / 2 * view.pixel_um
    clean = red[(red["score"] < CLEAN_SCORE) & inside(red, inset_um, inset_um, width_um, height_um)]
    count = min(len(specks), MOST_TRIED) if len(clean) else 0
    field = np.ones((SIDE, count * SIDE), np.complex64)
    tint = np.zeros((2, *field.shape), np.float32)
    for n, chosen in enumerate(rng.permutation(len(specks))[:count]):
        (part, speck), host = specks[chosen], rng.choice(boxes(clean)) / view.pixel_um
        left, top = (host[:2] - SIDE / 2).clip(0).astype(int) // 2 * 2
        wave, colour = _cut(view, slice(top, top + SIDE), slice(left, left + SIDE))
        at = min(*host[2:], SIDE / 2) / 2 * rng.random() ** 0.5 * np.exp(2j * np.pi * rng.random())
        rows, columns = speck.mask.shape
        top, left = int((SIDE - rows) / 2 + at.imag), int((SIDE - columns) / 2 + at.real)
        place = np.s_[..., top : top + rows, left : left + columns]
        speck_wave, speck_colour = _cut(part, *speck.window)
        wave[place] *= 1 + speck.mask * (speck_wave - 1)
        colour[place] += speck.mask * speck_colour
        field[:, n * SIDE : (n + 1) * SIDE], tint[..., n * SIDE : (n + 1) * SIDE] = wave, colour
    cell_um2 = np.pi / 4 * float(np.median(red["width_um"] * red["height_um"])) if len(red) else 0
    coloured = None if view.tint is None else tint[:, ::2, ::2]
    return Trial(View(field, view.pixel_um, coloured), count, per_um2 * cell_um2)
