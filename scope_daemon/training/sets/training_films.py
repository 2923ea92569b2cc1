"""Films to learn from: parasites and their mimics on every source's cells, in every tint."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from scope_daemon.cells import Label, Stage
from scope_daemon.simulator import drawing, mimics, parasites
from scope_daemon.simulator.photograph import rescaled
from scope_daemon.simulator.specimen import PIXEL_UM
from scope_daemon.simulator.sprites import Sprite, grain
from scope_daemon.simulator.white_cells import white_stock
from scope_daemon.training.sets import cutouts, scenes
from scope_daemon.training.sets.cutouts import Parasite, varied
from scope_daemon.training.sets.film import SIDE, Film
from scope_daemon.training.sets.nih import NihCell
from scope_daemon.training.sets.photographs import Photo
from scope_daemon.training.sets.scenes import pick

SPOTTED = 0.1
"""The density of a spot that might be taken for a parasite."""
Pool = list[list[Sprite]]
"""Sprites in groups. Each group is drawn from as often as any other, however small it is."""


def _around(rng: Generator, spread: float) -> float:
    return float(np.exp(rng.normal(0, spread)))


@dataclass(frozen=True)
class Materials:
    donors: list[NihCell]
    """Infected cells whose parasite is dark enough to be cut out."""
    blanks: list[NihCell]
    """Healthy cells, which give their darkest detail too and so show that a graft is no sign."""
    rings: Pool
    later_stages: Pool
    drawn: Pool
    """Parasites of every form."""
    specks: Pool
    mimics: Pool
    platelets: Pool
    white_cells: Pool
    red_cells: Pool

    @classmethod
    def gather(
        cls,
        rng: Generator,
        crops: list[NihCell],
        pictures: list[Photo],
        real: list[Parasite],
        specks: Pool,
    ) -> "Materials":
        rings, later = defaultdict(list), defaultdict(list)
        for one in real:
            if one.sprite.stage == Stage.ring:
                rings[one.patient].append(one.sprite)
            else:
                later[one.sprite.stage].append(one.sprite)
        platelets, white_cells = (
            cutouts.cut_out((p.film for p in pictures), partial(cutouts.lone_cells, label=label))
            for label in (Label.platelet, Label.white_cell)
        )
        inside = (mimics.howell_jolly_body, mimics.stippling, mimics.rod, mimics.deposit)
        return cls(
            donors=[c for c in crops if c.label == Label.infected and c.spot_density > 0.25],
            blanks=[c for c in crops if c.label == Label.healthy],
            rings=[*rings.values(), *[[s for own in rings.values() for s in own]] * 6],
            later_stages=[*later.values(), later[Stage.trophozoite]],
            drawn=[[draw(rng) for _ in range(500)] for draw in parasites.FORMS],
            specks=[*specks, [mimics.dirt(rng) for _ in range(400)]],
            mimics=[[draw(rng) for _ in range(200)] for draw in inside],
            platelets=[[mimics.platelet(rng) for _ in range(200)], platelets, platelets],
            white_cells=[white_stock(20), white_cells, white_cells],
            red_cells=[
                [drawing.red_cell(rng, rng.uniform(3.1, 5)) for _ in range(200)],
                [drawing.red_cell(rng) for _ in range(200)],
            ],
        )


def _any(rng: Generator, pool: Pool, strength: float = 1, scale: float = 0.1) -> Sprite:
    sprite = pick(rng, pick(rng, pool))
    return varied(rng, sprite, _around(rng, scale), strength * _around(rng, 0.2))


def _add_to_cell(rng: Generator, film: Film, index: int, stock: Materials, contrast: float) -> None:
    """Give a healthy cell a parasite, or something that is none."""
    lot = rng.random()
    if lot < 0.46:
        crop = pick(rng, stock.donors if lot < 0.34 else stock.blanks)
        sprite = varied(rng, crop.darkest_detail(), rng.uniform(0.9, 1.25), contrast)
        film.graft(rng, index, sprite, crop.label)
    elif lot < 0.76:
        pool = stock.rings if lot < 0.61 else stock.later_stages if lot < 0.66 else stock.drawn[:3]
        film.graft(rng, index, _any(rng, pool, contrast), Label.infected)
    else:
        pool = stock.specks if lot < 0.86 else stock.mimics if lot < 0.93 else stock.platelets
        film.graft(rng, index, _any(rng, pool, contrast), Label.healthy)


def _finish(rng: Generator, film: Film, stock: Materials, litter: float) -> Film:
    """Platelets and dirt anywhere, on cells too, an uneven background, and a stain of its own."""
    for _ in range(rng.poisson(5 * litter)):
        sprite = _any(rng, stock.platelets)
        film.lay(sprite, rng.uniform(0, SIDE), rng.uniform(0, SIDE), Label.platelet)
    own = [pick(rng, stock.specks)]
    for _ in range(rng.poisson(8 * litter * pick(rng, (1, 1, 1, 1, 3, 10)))):
        _any(rng, own, scale=0.15).stamp(film.picture, *rng.uniform(0, SIDE, 2))
    fine = rng.uniform(0, 0.012) * grain(rng, (SIDE, SIDE), rng.uniform(0.1, 0.4))
    coarse = rng.uniform(0, 0.012) * grain(rng, (SIDE // 8, SIDE // 8, 3), rng.uniform(0.2, 1.5))
    film.picture += fine[..., None] + rescaled(coarse, 8)
    film.picture = np.maximum(film.picture @ cutouts.restaining(rng, 0.14).T, -0.08)
    pale, blurred = rng.random(2) < 0.16
    film.fade(rng.uniform(0.4, 0.8) if pale else _around(rng, 0.15), blurred * rng.uniform(0, 0.45))
    return film


def smear(rng: Generator, crops: list[NihCell], stock: Materials) -> Film:
    """One patient's cells, varied in stain, size and crowding, and some drawn ones."""
    film = Film.bare(float(np.exp(rng.uniform(np.log(0.14), np.log(0.6)))))
    contrast, scale, dye = _around(rng, 0.15), rng.uniform(0.9, 1.2), scenes.haemoglobin(rng)
    healthy = [crop for crop in crops if crop.label == Label.healthy] or stock.blanks
    infected = [crop for crop in crops if crop.label == Label.infected]
    share = min(0.45, len(infected) / len(crops))
    # Spotted healthy cells and faint parasites are rare, and teach the most.
    healthy = healthy + 3 * [crop for crop in healthy if crop.spot_density > SPOTTED]
    infected += [crop for crop in infected if crop.spot_density < 5 * SPOTTED]
    free = scenes.places(rng, rng.uniform(0.8, 1.4), scale * rng.uniform(6, 7.8), 0)
    strength = (film.cell_density / drawing.CELL_DENSITY) ** 0.7
    large = [(_any(rng, stock.white_cells), Label.white_cell) for _ in range(rng.poisson(1.2))]
    for _ in range(rng.poisson(7)):
        parasite = _any(rng, stock.drawn[1:] if rng.random() < 0.85 else stock.later_stages)
        cell = varied(rng, drawing.infected_cell(rng, parasite), 1, strength, 0.2)
        large.append((cell, Label.infected))
    for (sprite, label), (x, y) in zip(large, rng.permutation(free), strict=False):
        away_um = np.hypot(*(free - (x, y)).T) * PIXEL_UM
        if away_um.min() == 0:
            film.lay(sprite, x, y, label)
            free = free[away_um > max(sprite.size_um) / 2 + 2]
    plain = []
    for x, y in free:
        if rng.random() < 0.08:
            sprite = varied(rng, pick(rng, pick(rng, stock.red_cells)), 1, strength, 0.2)
            label = Label.healthy
        else:
            crop = pick(rng, infected if rng.random() < share else healthy)
            size = scale * (rng.normal(1, 0.05) if rng.random() < 0.95 else rng.uniform(1.1, 1.35))
            level, spur = film.cell_density * rng.normal(1, 0.1), pick(rng, (1, 7, 15, 15))
            sprite, label = crop.sprite(rng, level, contrast, size, spur, dye), crop.label
        plain += [len(film.marks)] if label == Label.healthy and rng.random() < 0.3 else []
        film.lay(sprite, x, y, label)
    for index in plain:
        _add_to_cell(rng, film, index, stock, contrast)
    return _finish(rng, film, stock, rng.uniform(0.2, 2))


def mosaic(rng: Generator, films: Sequence[Film], stock: Materials) -> Film:
    """Photographs side by side, with something added to half of their plain cells."""
    film = scenes.mosaic(films)
    contrast = _around(rng, 0.2) * (film.cell_density / drawing.CELL_DENSITY) ** 0.3
    for index in film.healthy():
        if rng.random() < 0.5:
            _add_to_cell(rng, film, index, stock, contrast)
    return _finish(rng, film, stock, rng.uniform(0, 0.8))
