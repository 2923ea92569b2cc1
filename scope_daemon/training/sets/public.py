"""Which films make up the public set: those that train, set the thresholds, and test."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from scope_daemon.cells import Label, Stage
from scope_daemon.performance import Colouring
from scope_daemon.simulator.sprites import Sprite
from scope_daemon.training.sets import cutouts, imaging, photographs, scenes, training_films
from scope_daemon.training.sets.coco import Split
from scope_daemon.training.sets.cutouts import Parasite
from scope_daemon.training.sets.film import SIDE, Film
from scope_daemon.training.sets.nih import NihCell, load_crops
from scope_daemon.training.sets.photographs import Photo
from scope_daemon.training.sets.scenes import pick
from scope_daemon.training.sets.writing import Entry

PHASES_RAD = (0.2, 5.0)
SHARES = {
    "nih-cells": 0.52,
    "deepapl": 0.2,
    "pbc": 0.1,
    "chula-rbc": 0.09,
    "txl-pbc": 0.055,
    "mp-idb": 0.035,
}
"""Of the training fields."""
QUICK_SHARE = 0.75
"""Of them too. The others, and all that are held out, are imaged as a scan is."""
HEALTHY_SHOWINGS = 3
"""A held-out healthy crop is shown so often, each time turned and in new company."""
SPECKS_PER_CELL = 1 / 3
"""On the strewn films."""
Item = TypeVar("Item")


@dataclass(frozen=True)
class FieldPlan:
    """How to make one field."""

    film: Callable[[Generator], Film]
    source: str
    split: Split
    patient: str
    complete: bool = True
    typical: bool = True

    def entry(self, rng: Generator) -> Entry:
        film = self.film(rng)
        # Half the phases are spread evenly, and half evenly in their logarithm.
        even, low = rng.uniform(*PHASES_RAD), np.exp(rng.uniform(*np.log(PHASES_RAD)))
        phase_rad = float(rng.choice([even, low]))
        quick = self.split == "train" and rng.random() < QUICK_SHARE
        image = (imaging.for_training if quick else imaging.as_scanned)(rng, film, phase_rad)
        about = {name: value for name, value in vars(self).items() if name != "film"}
        if self.split != "train" and (unfit := [f.code for f in image.findings if f.unfit]):
            about |= {"source": f"left out by the solver/{unfit[0]}", "typical": False}
        tints = {} if image.tint is None else {Colouring.centre: image.tint}
        marks = imaging.legible(film, image.field) if self.split == "train" else film.marks
        return Entry(image.field, tints, marks, about | {"phase_rad": phase_rad})


def _grouped(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _chunks(items: list[Item], most: int) -> list[list[Item]]:
    count = -(-len(items) // most)
    return [items[n::count] for n in range(count)]


def _specks(pictures: list[Photo]) -> list[list[Sprite]]:
    """By source. Those of mp-idb are left out, since they may be parasites that have burst out."""
    groups = _grouped((p for p in pictures if p.source != "mp-idb"), lambda p: p.source[:3])
    return [cutouts.cut_out((p.film for p in group), cutouts.specks) for group in groups]


def _smears(rng: Generator, crops: list[NihCell]) -> Iterator[FieldPlan]:
    for own in _grouped(crops, lambda crop: crop.patient):
        shown = own + (HEALTHY_SHOWINGS - 1) * [c for c in own if c.label == Label.healthy]
        for chunk in _chunks([shown[n] for n in rng.permutation(len(shown))], scenes.CELLS_A_SMEAR):
            yield FieldPlan(
                partial(scenes.smear, crops=chunk), "nih-cells", own[0].split, own[0].patient
            )


def _photographs(pictures: list[Photo]) -> Iterator[FieldPlan]:
    """Small photographs are tiled, each patient's by themselves."""
    for own in _grouped(pictures, lambda p: (p.patient, p.typical)):
        first = own[0]
        height, width, _ = np.max([p.film.picture.shape for p in own], axis=0)
        for chunk in _chunks(own, (SIDE // height) * (SIDE // width) or 1):
            films = [picture.film for picture in chunk]
            source = first.source if first.typical else f"{first.source}, mined"
            film = partial(scenes.tiled, films=films)
            yield FieldPlan(film, source, first.split, first.patient, first.complete, first.typical)


def _spoilt(plan: FieldPlan, how: str, spoil: Callable[[Generator, Film], None]) -> FieldPlan:
    def film(rng: Generator) -> Film:
        spoil(rng, made := plan.film(rng))
        return made

    return replace(plan, film=film, source=f"{plan.source.split('/')[0]}, {how}", typical=False)


def _held_out(
    rng: Generator, crops: list[NihCell], pictures: list[Photo], parasites: list[Parasite]
) -> Iterator[FieldPlan]:
    # A smear has one phase, so each is made twice.
    plans = [*_smears(rng, crops), *_smears(rng, crops), *_photographs(pictures)]
    yield from plans
    infected = {crop.patient for crop in crops if crop.label == Label.infected}
    negative = [
        p for p in plans if p.typical and p.patient not in infected and p.source != "mp-idb"
    ]
    pools = [pool for pool in _specks(pictures) if pool]

    def strew(rng: Generator, film: Film) -> None:
        scenes.strew(rng, film, pools, SPECKS_PER_CELL)

    def fade(rng: Generator, film: Film) -> None:
        pale, blurred = pick(rng, [(1, 0), (0, 1), (1, 1)])
        film.fade(1 - pale * rng.uniform(0.2, 0.7), blurred * rng.uniform(0.15, 0.5))

    for own in _grouped(negative, lambda plan: plan.patient):
        yield from (_spoilt(plan, "strewn", strew) for plan in own[:8])
    yield from [
        _spoilt(plan, "faded", fade)
        for plan in plans
        if plan.patient in infected and plan.source == "nih-cells"
    ][::2]
    hosts = [crop for crop in crops if crop.label == Label.healthy and crop.patient not in infected]
    for slide in _grouped(parasites, lambda parasite: parasite.patient):
        # The later stages are few, so each is shown on several cells.
        shown = slide + 3 * [parasite for parasite in slide if parasite.sprite.stage != Stage.ring]
        for chunk in _chunks(shown, scenes.CELLS_A_SMEAR):
            film = partial(scenes.grafted_smear, hosts=hosts, parasites=chunk)
            yield FieldPlan(
                film, "mp-idb, grafted", slide[0].split, slide[0].patient, typical=False
            )


def _training(
    rng: Generator,
    crops: list[NihCell],
    pictures: list[Photo],
    stock: training_films.Materials,
    count: int,
) -> Iterator[FieldPlan]:
    patients = _grouped(crops, lambda crop: crop.patient)
    odds = np.array([len(own) for own in patients]) ** 0.7
    # A picture that misled a detector is drawn three times as often.
    pictures = pictures + 2 * [picture for picture in pictures if not picture.typical]
    whole = {source: [p for p in pictures if p.source.startswith(source)] for source in SHARES}
    parts = {own[0].source: own for own in _grouped(pictures, lambda picture: picture.source)}
    for source in rng.choice(list(SHARES), count, p=list(SHARES.values())).tolist():
        if source == "nih-cells":
            own = patients[rng.choice(len(patients), p=odds / odds.sum())]
            smear = partial(training_films.smear, crops=own, stock=stock)
            yield FieldPlan(smear, source, "train", own[0].patient)
        else:
            first = pick(rng, whole[source])
            films = [first.film, *(pick(rng, parts[first.source]).film for _ in range(24))]
            mosaic = partial(training_films.mosaic, films=films, stock=stock)
            yield FieldPlan(mosaic, first.source, "train", first.patient, first.complete)


@dataclass(frozen=True)
class Sources:
    crops: list[NihCell]
    pictures: list[Photo]
    parasites: list[Parasite]

    @classmethod
    def load(cls, data: Path) -> "Sources":
        pictures = photographs.load_pictures(data)
        return cls(load_crops(data), pictures, list(cutouts.mp_idb_parasites(data)))

    def _of(self, split: Split) -> tuple[list[NihCell], list[Photo], list[Parasite]]:
        return (
            [crop for crop in self.crops if crop.split == split],
            [picture for picture in self.pictures if picture.split == split],
            [parasite for parasite in self.parasites if parasite.split == split],
        )

    def held_out(self, split: Split, seed: int) -> list[FieldPlan]:
        return list(_held_out(np.random.default_rng(seed), *self._of(split)))

    def training(self, count: int, seed: int) -> list[FieldPlan]:
        rng, (crops, pictures, parasites) = np.random.default_rng(seed), self._of("train")
        # No NIH photograph trains, but its laboratory's deposit is the kind that misleads most.
        lent = [p for p in self._of("threshold")[1] if p.source == "nih-fields"]
        specks = [pool for pool in _specks(pictures) + _specks(lent) if pool]
        stock = training_films.Materials.gather(rng, crops, pictures, parasites, specks)
        return list(_training(rng, crops, pictures, stock, count))
