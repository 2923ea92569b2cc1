"""Move a field's own specks onto its own clean cells, to see what the detector makes of them.

Deposit falls on glass and cells alike, and parasites lie only in cells. So the glass says how many
cells carry a speck, and this trial says how many of those pass for infected.
"""

import numpy as np

from scope_daemon.cells import Cells, Label, boxes, inside
from scope_daemon.detection.planes import View
from scope_daemon.detection.specks import Speck, find_specks
from scope_daemon.detection.squares import SIDE, Squares

WINDOW = 512
"""The glass is searched in squares of this many pixels, one in each quarter of the field."""
EDGE = 20
"""Pixels at the field's edge, where the reconstruction has fringes."""
LARGEST_SPECK_UM2 = 3.0
"""Most platelets are larger. They keep to the glass, so they say nothing of the cells."""
MOST_TRIED = 64
CLEAN_SCORE = 0.05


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


def specks_on_clean_cells(view: View, cells: Cells, contrast: float) -> tuple[Squares, float]:
    """Cells that were given a speck each, and the specks on as much glass as a red cell covers."""
    red = cells[cells["label"] == Label.healthy]
    if min(view.field.shape) < SIDE or not len(red):
        return Squares.round(view, cells[:0]), 0
    rng, (specks, per_um2) = np.random.default_rng(0), _survey(view, cells, contrast)
    height_um, width_um = (np.array(view.field.shape) - SIDE) * view.pixel_um
    inset_um = SIDE / 2 * view.pixel_um
    clean = red[(red["score"] < CLEAN_SCORE) & inside(red, inset_um, inset_um, width_um, height_um)]
    count = min(len(specks), MOST_TRIED) if len(clean) else 0
    trial = Squares.round(view, hosts := rng.choice(clean, count))
    for n, chosen in enumerate(rng.permutation(len(specks))[:count]):
        (part, speck), sizes = specks[chosen], boxes(hosts)[n, 2:] / view.pixel_um
        at = min(*sizes, SIDE / 2) / 2 * rng.random() ** 0.5 * np.exp(2j * np.pi * rng.random())
        rows, columns = speck.mask.shape
        top, left = int((SIDE - rows) / 2 + at.imag), int((SIDE - columns) / 2 + at.real)
        place = np.s_[..., top : top + rows, left : left + columns]
        trial.waves[n][place] *= 1 + speck.mask * (part.field[speck.window] - 1)
        if part.tint is not None:
            (y, x), added = np.ogrid[speck.window], np.zeros((2, SIDE, SIDE), np.float32)
            added[place] = speck.mask * part.tint[:, y // 2, x // 2]
            trial.tints[:, n] += added[:, ::2, ::2]
    return trial, per_um2 * np.pi / 4 * float(np.median(red["width_um"] * red["height_um"]))
