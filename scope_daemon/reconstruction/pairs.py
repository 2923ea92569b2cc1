"""The cross-spectra of neighbouring LEDs' frames, and the phase that each unknown gives them.

A frequency that passes the pupil on one side only has the same value under every LED, whether the
object absorbs or delays, but for the pupil's phase there. So the cross-spectrum of two neighbouring
LEDs' frames holds no object. Its phase is a sum of known terms: one for the defocus, one for each
aberration, and three for the motion of each frame.
"""

from collections.abc import Callable

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.optics.correlation import whitened
from scope_daemon.optics.illumination import (
    central_directions,
    central_sines,
    edge_distance,
    rays,
)
from scope_daemon.optics.pupil import (
    ZERNIKE,
    aberration_rad,
    defocus_rad_per_um,
    phasor,
    zernike,
)
from scope_daemon.reconstruction.sampling import Sample
from scope_daemon.reconstruction.views import bin_cosines, bin_na
from scope_daemon.rig import Rig

MOST_PAGES = 16
"""Of a large array, only the bright frames nearest the pupil's edge are paired."""
BAND = (0.1, 1.2)
"""In NA. Below it the tile's own edges show, and above it a thin film has little but noise."""
DEFOCUS, DRIFT, SHARED = 0, 1, 2 + len(ZERNIKE)
"""The parameters are these two, the aberrations, and then three for each paired frame."""


class Pairs:
    def __init__(self, sample: Sample, rig: Rig, pages: Array) -> None:
        optics, self.size, step = rig.optics, sample.size, bin_na(rig, sample.size)
        self.pages = pages
        bins = bin_cosines(rig, self.size)
        near = np.hypot(bins, bins[:, None]).ravel() / optics.na
        self.band = np.flatnonzero((near > BAND[0]) & (near < BAND[1]))
        u, v = bins[self.band % self.size], bins[self.band // self.size]

        x, y = np.moveaxis(rays(rig, sample.points_um)[0][:, pages, :, None].astype("f4"), 2, 0)
        along, square = 2 * (x * u + y * v), (x * x + y * y) + (u * u + v * v)
        one_sided = (square + along < (optics.na - step) ** 2) & (
            square - along > (optics.na + step) ** 2
        )
        one_sided &= edge_distance(rig, sample.points_um)[:, pages, None] > 0
        spectra = sample.spectra.reshape(*sample.spectra.shape[:2], -1)
        self.values = whitened(spectra[:, sample.index_of(pages)][..., self.band]) * one_sided
        self.axial = whitened(spectra[:, sample.index_of(rig.leds.axial)][..., self.band])

        x, y = x.mean(axis=0), y.mean(axis=0)

        def over_direct(phase: Callable[..., Floats], *name: str) -> Floats:
            return phase(optics, *name, x + u, y + v) - phase(optics, *name, x, y)

        rate, self.known_rad = over_direct(defocus_rad_per_um), over_direct(aberration_rad)
        per_pixel = -2 * np.pi * rig.pixel_um / optics.wavelength_um
        self.moments = moments = (pages / (rig.leds.count - 1) - 0.5).astype(np.float32)
        shapes = [rate, moments[:, None] * rate, *(over_direct(zernike, name) for name in ZERNIKE)]
        self.modes = np.stack(np.broadcast_arrays(*shapes, per_pixel * v, per_pixel * u, rate), 1)
        """(P, SHARED + 3, F): a frame's phase for one unit of each parameter that it feels."""

        count = len(pages)
        links = {tuple(sorted((n, (n + by) % count))) for n in range(count) for by in (1, 2)}
        self.links = [(one, other) for one, other in sorted(links) if one != other]
        shared = one_sided.any(axis=0)
        self.overlaps = [np.flatnonzero(shared[one] & shared[other]) for one, other in self.links]

    def own(self, page: int) -> Array:
        return np.r_[:SHARED, SHARED + 3 * page : SHARED + 3 * page + 3]

    def undone(self, parameters: Floats, tile_um: Floats) -> Complexes:
        """(T, P, F): the spectra without the phase that these parameters give them."""
        own = np.stack([parameters[self.own(page)] for page in range(len(self.pages))])
        phase = (own.astype(np.float32)[:, None] @ self.modes)[:, 0] + self.known_rad
        if tile_um.any():
            phase = phase + tile_um.astype(np.float32)[:, None, None] * self.modes[:, DEFOCUS]
        return self.values * phasor(-phase)

    def crosses(self, values: Complexes) -> list[Complexes]:
        """For each pair, (T, F) on its overlap."""
        return [
            values[:, one, overlap] * values[:, other, overlap].conj()
            for (one, other), overlap in zip(self.links, self.overlaps, strict=True)
        ]

    def on_grid(self, parts: list[Complexes], places: list[Array]) -> Complexes:
        grids = np.zeros((len(parts), self.size**2), np.complex64)
        for grid, part, place in zip(grids, parts, places, strict=True):
            grid[self.band[place]] = part
        return grids.reshape(-1, self.size, self.size)


def paired_pages(sample: Sample, rig: Rig, live: Array) -> Array:
    """In the order of their angles."""
    directions, sine = central_directions(rig), central_sines(rig)
    bright = edge_distance(rig, sample.points_um).max(axis=0) > 0
    pages = np.intersect1d(live, np.flatnonzero(bright & (sine > 0.25 * rig.optics.na)))
    pages = np.intersect1d(pages[pages != rig.leds.axial], sample.pages)
    pages = pages[np.argsort(-sine[pages], kind="stable")[:MOST_PAGES]]
    return pages[np.argsort(np.angle(directions[pages] @ [1, 1j]))]
