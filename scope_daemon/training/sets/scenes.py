"""Thin films composed of real cells as they were photographed, for measuring a detector."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from scope_daemon.arrays import Floats
from scope_daemon.cells import CELLS_PER_UM2, Label
from scope_daemon.simulator import mimics
from scope_daemon.simulator.smear import spread
from scope_daemon.simulator.specimen import PIXEL_UM, add_patch
from scope_daemon.simulator.sprites import Sprite
from scope_daemon.training.sets.coco import IGNORED
from scope_daemon.training.sets.cutouts import Parasite
from scope_daemon.training.sets.film import SIDE, Film
from scope_daemon.training.sets.nih import NihCell

CELLS_A_SMEAR = 175
Item = TypeVar("Item")


def pick(rng: Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.integers(len(items)))]


def places(rng: Generator, crowding: float, apart_um: float, inset: float) -> Floats:
    side_um = (SIDE - 2 * inset) * PIXEL_UM
    count = round(crowding * CELLS_PER_UM2 * side_um**2)
    return spread(rng, side_um, count, apart_um) / PIXEL_UM + inset


def haemoglobin(rng: Generator) -> Floats:
    """A red cell's colour: mostly pink or orange, but grey or blue in an alkaline buffer."""
    red = rng.uniform(0.15, 0.6) if rng.random() < 0.8 else rng.uniform(0.6, 1.2)
    return np.array([red, 1, rng.uniform(0.3, 0.95)], np.float32)


def smear(rng: Generator, crops: Sequence[NihCell]) -> Film:
    """Each crop once, among platelets."""
    film, dye = Film.bare(rng.uniform(0.2, 0.45)), haemoglobin(rng)
    free = places(rng, 1.03, 7.6, 30)
    for crop, (x, y) in zip(crops, free, strict=False):
        film.lay(crop.sprite(rng, film.cell_density, dye=dye), x, y, crop.label, crop.name)
    for x, y in free[len(crops) :][: 1 + len(crops) // 25]:
        film.lay(mimics.platelet(rng), x, y, Label.platelet)
    return film


def grafted_smear(rng: Generator, hosts: Sequence[NihCell], parasites: Sequence[Parasite]) -> Film:
    """Healthy cells, each with one of another laboratory's parasites."""
    film = smear(rng, [pick(rng, hosts) for _ in parasites])
    for index, parasite in enumerate(parasites):
        film.graft(rng, index, parasite.sprite, Label.infected, parasite.name)
    film.picture = np.maximum(film.picture, -0.08)
    return film


def mosaic(films: Sequence[Film]) -> Film:
    """Photographs edge to edge in rows, as far as they fit."""
    whole = Film.bare(float(np.median([film.cell_density for film in films])))
    left = top = bottom = 0
    for film in films:
        height, width, _ = film.picture.shape
        if left and left + width / 2 > SIDE:
            left, top = 0, bottom
        if top >= SIDE:
            break
        add_patch(whole.picture, film.picture, left, top)
        for mark in (mark.moved(left, top) for mark in film.marks):
            x, y, wide, tall = mark.box
            cut = max(x + wide / 2, y + tall / 2) > SIDE
            whole.marks.append(replace(mark, label=IGNORED) if cut else mark)
        left, bottom = left + width, max(bottom, top + height)
    return whole


def tiled(rng: Generator, films: Sequence[Film]) -> Film:
    """A copy of the one photograph, or a mosaic of several."""
    if len(films) > 1:
        return mosaic(films)
    return replace(films[0], picture=films[0].picture.astype(np.float32))


def strew(rng: Generator, film: Film, specks: Sequence[Sequence[Sprite]], per_cell: float) -> None:
    """Let specks from each group fall anywhere, so many for each cell of a typical monolayer."""
    rows, columns, _ = film.picture.shape
    for _ in range(round(per_cell * CELLS_PER_UM2 * rows * columns * PIXEL_UM**2)):
        speck = pick(rng, pick(rng, specks))
        speck.stamp(film.picture, rng.uniform(0, columns), rng.uniform(0, rows))
