"""Real parasites, specks and cells, cut out of photographs to be laid on other films."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from scope_daemon.arrays import Floats
from scope_daemon.cells import Label, Stage
from scope_daemon.detection.specks import find_specks
from scope_daemon.simulator.photograph import rescaled
from scope_daemon.simulator.specimen import GREEN, PIXEL_UM
from scope_daemon.simulator.sprites import Sprite
from scope_daemon.training.processes import in_processes
from scope_daemon.training.sets.coco import Split
from scope_daemon.training.sets.film import Film
from scope_daemon.training.sets.photographs import MP_IDB, zipped

PARASITE_PIXEL_UM = 0.06
FILLS_A_CELL_UM = 5.5
"""A wider crop's corners show glass, and a narrower one's the red cell."""


@dataclass(frozen=True)
class Parasite:
    name: str
    sprite: Sprite
    patient: str
    split: Split


def mp_idb_parasites(data: Path) -> Iterator[Parasite]:
    """Each close crop's density over that of its own border."""
    for row, rgb in zipped(data, "mp-idb-parasites"):
        darkness = -np.log(np.maximum(rescaled(rgb.astype("f4"), PARASITE_PIXEL_UM / PIXEL_UM), 8))
        rows, columns, _ = darkness.shape
        y, x = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
        outward = (x**4 + y**4) ** 0.25
        border, whole = darkness[outward > 0.95], max(rows, columns) * PIXEL_UM > FILLS_A_CELL_UM
        detail = darkness - np.percentile(border, 15 if whole else 55, axis=0)
        fade = np.clip((1.05 - outward) * min(rows, columns) / 5, 0, 1)
        body = fade * np.clip(cv2.blur(detail.max(axis=2), (3, 3)) / 0.15, 0, 1) if whole else fade
        density = np.maximum(detail, -0.3) * body[..., None]
        sprite = Sprite.of(density, body, body if whole else None, Stage(row["stage"]))
        yield Parasite(row["file"], sprite, row["patient"], MP_IDB.get(row["patient"], "train"))


def specks(film: Film) -> Iterator[Sprite]:
    """The deposit, debris and small platelets on a film's glass."""
    green = film.green
    for speck in find_specks(green, PIXEL_UM, film.cell_density, 5)[0]:
        yield Sprite.of(film.picture[speck.window] * speck.mask[..., None], speck.mask)


def lone_cells(film: Film, label: Label) -> Iterator[Sprite]:
    """The cells of one kind that touch nothing else."""
    stained = film.green > 0.3 * film.cell_density
    regions, _ = ndimage.label(ndimage.binary_fill_holes(stained))
    windows = ndimage.find_objects(regions)
    for x, y, width, height in (mark.box for mark in film.marks if mark.label == label):
        if region := regions[int(y), int(x)]:
            rows, columns = windows[region - 1]
            tall, wide = rows.stop - rows.start, columns.stop - columns.start
            if min(rows.start, columns.start) > 4 and tall < 1.2 * height and wide < 1.2 * width:
                near = np.s_[rows.start - 4 : rows.stop + 4, columns.start - 4 : columns.stop + 4]
                mask = cv2.dilate((regions[near] == region).astype(np.float32), np.ones((5, 5)))
                patch = film.picture[near] * cv2.blur(mask, (3, 3))[..., None]
                yield Sprite(patch, (wide * PIXEL_UM, tall * PIXEL_UM))


def cut_out(films: Iterable[Film], cut: Callable[[Film], Iterator[Sprite]]) -> list[Sprite]:
    jobs: list[Callable[[], list[Sprite]]] = [partial(list, cut(film)) for film in films]
    return [sprite for sprites in in_processes(jobs) for sprite in sprites]


def restaining(rng: Generator, spread: float) -> Floats:
    """A matrix that changes the red and blue of a density as another stain or lamp might."""
    matrix = np.eye(3, dtype=np.float32)
    for channel in (0, 2):
        gain = np.exp(rng.normal(0, 1.4 * spread))
        matrix[channel, channel] = gain
        matrix[channel, GREEN] = 0.5 * (1 - gain) + rng.normal(0, 0.8 * spread)
    return matrix


def varied(
    rng: Generator, sprite: Sprite, scale: float = 1, strength: float = 1, tint: float = 0.1
) -> Sprite:
    """Turned and mirrored at random, resized, and a little blurred and restained."""
    cover = np.zeros(sprite.density.shape[:2], "f4") if sprite.cover is None else sprite.cover
    planes = np.dstack([sprite.density @ (strength * restaining(rng, tint).T), cover])
    turns, size_um = int(rng.integers(4)), np.multiply(sprite.size_um, scale).tolist()
    planes = np.rot90(planes[:: rng.choice([-1, 1])], turns).astype(np.float32, order="C")
    blurred: Floats = np.asarray(
        cv2.GaussianBlur(rescaled(planes, scale), (0, 0), rng.uniform(0.2, 0.9)), np.float32
    )
    return replace(
        sprite,
        density=blurred[..., :3],
        size_um=(size_um[turns % 2], size_um[1 - turns % 2]),
        cover=None if sprite.cover is None else blurred[..., 3],
    )
