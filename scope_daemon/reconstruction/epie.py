"""ePIE on a batch of tiles."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats, Mask
from scope_daemon.optics.fourier import PAD, to_image, to_spectrum, to_sums
from scope_daemon.optics.illumination import irradiance
from scope_daemon.optics.pupil import defocus_rad_per_um, phasor, zernike
from scope_daemon.reconstruction import kernels
from scope_daemon.reconstruction.calibration import Calibration
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.views import bin_na, block_side, centres_um, plan_views
from scope_daemon.rig import Optics

LAST_RATE = 0.6
"""The last of some plain passes takes shorter steps, so that it averages the frames' noise."""
BOOSTED_PASSES = 3
"""Doubled steps find a weak object at once, but diverge if they go on."""
OPAQUE_CONTRAST = 0.55
"""An axial frame that varies by more than this share shows metal or the like, with sharp edges."""


@lru_cache(maxsize=32)
def _mode(name: str, na: float, wavelength_um: float, step: float, side: int) -> Floats:
    optics = Optics(na=na, magnification=1, wavelength_um=wavelength_um)
    x = ((np.arange(side) - side // 2) * step).astype(np.float32)
    if name == "defocus":
        return defocus_rad_per_um(optics, x, x[:, None])
    return np.broadcast_to(zernike(optics, name, x, x[:, None]), (side, side))


@lru_cache(maxsize=2)
def _moved(
    motion: bytes, size: int, na: float, wavelength_um: float, step: float, side: int
) -> Complexes:
    """All of a field's batches share it."""
    down, across, own_um = np.frombuffer(motion, np.float32).reshape(-1, 3).T[..., None, None]
    rad_per_px = (-2 * np.pi / size * np.arange(side)).astype(np.float32)
    defocus = _mode("defocus", na, wavelength_um, step, side)
    return phasor(own_um * defocus + down * rad_per_px[:, None] + across * rad_per_px)


def _quarters(side: int, middle: int) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """Matching parts of spectra whose zero frequency is at the origin, and at `middle`."""
    reach = min(middle, side // 2)
    halves = [
        (slice(0, reach), slice(middle, middle + reach)),
        (slice(side - reach, side), slice(middle - reach, middle)),
    ]
    for (rows, centred_rows), (columns, centred_columns) in product(halves, repeat=2):
        yield np.s_[:, rows, columns], np.s_[:, centred_rows, centred_columns]


class Device(NamedTuple):
    """What does a batch's arithmetic."""

    through_pupil: Callable[..., None] = kernels.through_pupil
    compare: Callable[..., None] = kernels.compare
    update: Callable[..., None] = kernels.update
    flatten: Callable[..., None] = kernels.flatten
    to_image: Callable[[Complexes], Complexes] = to_image
    to_spectrum: Callable[[Complexes], Complexes] = to_spectrum
    to_sums: Callable[[Complexes], Complexes] = to_sums


class Batch:
    """T tiles of N x N camera pixels, and the estimate of each one's spectrum."""

    device = Device()
    WORKED_ON = (
        "counts",
        "views",
        "pupils",
        "spectra",
        "gains",
        "misfit",
        "_waves",
        "_translucent",
    )
    """The arrays that a solution needs on its device."""

    def __init__(self, frames: Frames, calibration: Calibration, corners: Array, size: int) -> None:
        self.rig, self.size = calibration.rig, size
        self.points_um = centres_um(frames, corners, size)
        self.views = plan_views(frames, calibration, corners, size)
        self.counts = np.empty((len(corners), len(frames.counts), size, size), np.float32)
        for (top, left), out in zip(corners.tolist(), self.counts, strict=True):
            frames.cut(top, left, calibration.hot_pixels, out)
        self.ceiling = frames.full

        light = irradiance(self.rig, self.points_um) * np.array(self.rig.camera.exposures_ms or 1.0)
        self.glass = np.maximum(frames.glass(self.points_um), 1e-12)
        expected = self.glass[:, None] * light / light[:, [frames.axial]]
        self.nominal_gains = (expected**-0.5).astype(np.float32)

        sparse = np.s_[..., 2::5, 2::5]
        window = self.views.window[:, None]
        weight = (window[:, :, 0, :, None] * window[:, :, 1, None])[sparse]
        weight = weight / np.maximum(weight.sum(axis=(2, 3), keepdims=True), 1e-9)
        roots = np.sqrt(np.maximum(self.counts[sparse], 0))
        means = (roots * weight).sum(axis=(2, 3))
        self._variance = ((roots - means[..., None, None]) ** 2 * weight).sum(axis=(2, 3))
        self._translucent = (self._variance < (OPAQUE_CONTRAST * means) ** 2)[:, frames.axial]

        self._block = block_side(self.rig, size)
        half = int(max(-self.views.corner.min(), self.views.corner.max() + self._block))
        self._half = half
        self._start = (means * self.nominal_gains)[np.arange(len(corners)), self.views.order[:, 0]]
        self._allow_for_stray_light(roots, weight)
        self._waves = np.empty((len(corners), size, size + PAD), np.complex64)
        self.restart()

    def _allow_for_stray_light(self, roots: Floats, weight: Floats) -> None:
        """Dark-field speckle reaches zero somewhere, so a dark frame's floor is stray light."""
        for tile, led in np.argwhere(self.views.bright < 0.25):
            seen = roots[tile, led][weight[tile, 0] > 0]
            floor = np.partition(seen, len(seen) // 50)[len(seen) // 50]
            stray = (floor * self.nominal_gains[tile, led] / max(self._start[tile], 1e-9)) ** 2
            glow = self.views.glow[tile, led]
            glow[0] += max(0, stray - glow[1, self.size // 2])

    def restart(self) -> None:
        """Go back to a flat object."""
        self.spectra = np.zeros((len(self._start), 2 * self._half, 2 * self._half), np.complex64)
        self.spectra[:, self._half, self._half] = self._start
        self.gains = self.nominal_gains.copy()
        self.misfit = np.zeros_like(self.gains)
        """(T, L): each frame's mean squared error of amplitude in the latest pass."""
        self._passes = 0

    def mode(self, name: str) -> Floats:
        """(K, K): the pupil's phase for 1 um of "defocus", or 1 rad of an aberration."""
        optics, step = self.rig.optics, bin_na(self.rig, self.size)
        return _mode(name, optics.na, optics.wavelength_um, step, self._block)

    def set_pupils(
        self, defocus_um: Floats, aberrations_rad: dict[str, float], motion: Floats
    ) -> None:
        """From each tile's defocus (T,), and each frame's motion (L, 3)."""
        phase = defocus_um.astype(np.float32)[:, None, None] * self.mode("defocus")
        for name, size in aberrations_rad.items():
            phase += size * self.mode(name)
        self.pupils = kernels.Pupils(phasor(phase), self.moved(motion))

    def moved(self, motion: Floats) -> Complexes:
        """(L, K, K): what each frame's motion does to its pupil."""
        optics, step = self.rig.optics, bin_na(self.rig, self.size)
        grid = (optics.na, optics.wavelength_um, step, self._block)
        return _moved(motion.astype(np.float32).tobytes(), self.size, *grid)

    def sweep(
        self,
        rate: float,
        watch: Callable[[int, Complexes], None] | None = None,
        steps: Iterable[int] | None = None,
    ) -> None:
        """One plain pass over the frames, or else these steps, which are never boosted.

        `watch` sees each step's change, as a spectrum.
        """
        # A frame that fits far worse than the first, bright ones is wrong, and counts for less.
        rates = np.full_like(self.gains, rate)
        if self._passes > 1:
            first = np.take_along_axis(self.misfit, self.views.order[:, :7], 1)
            typical = np.median(first, axis=1, keepdims=True)
            rates *= np.minimum(1, (6 * typical + 1e-12) / (self.misfit + 1e-12))
        boosted = steps is None and self._passes < BOOSTED_PASSES
        for step in range(self.views.order.shape[1]) if steps is None else steps:
            self.step(step, rates, boosted, watch)
        self._passes += 1

    def step(
        self,
        step: int,
        rates: Floats,
        boosted: bool = False,
        watch: Callable[[int, Complexes], None] | None = None,
        fit_above: float = 0.3,
    ) -> None:
        device, views, waves, spectra = self.device, self.views, self._waves, self.spectra
        device.through_pupil(spectra, self.pupils, views, step, waves)
        device.to_image(waves[..., : self.size])
        device.compare(
            waves.view(np.float32),
            self.counts,
            self.ceiling,
            spectra,
            views,
            step,
            fit_above,
            self.gains,
            self.misfit,
        )
        device.to_sums(waves[..., : self.size])
        if watch:
            watch(step, waves)
        device.update(waves, self.pupils, views, step, rates, np.float32(boosted or 0.2), spectra)

    def flatten(self, side: int) -> None:
        """Make the modulus smooth, on an image of this many pixels a side."""
        images = self.image(side)
        moduli = np.ones_like(images, np.float32, shape=(len(images), side, side + 2))
        self.device.flatten(images.view(np.float32), self._translucent, moduli)
        self.take(images)

    def take(self, images: Complexes) -> None:
        """The reverse of `image`, which uses them up. Finer detail than theirs stays as it is."""
        side = images.shape[1]
        self.device.to_spectrum(images[..., :side])
        for outer, inner in _quarters(side, self._half):
            self.spectra[inner] = images[outer]

    def gains_of_dark_frames(self, count: int) -> Floats:
        """The gains, over nominal, of the first dark frames, as the bright ones predict them."""
        bright = int((self.views.bright > 0.1).sum(axis=1).max())
        for step in [*range(bright)] * 3:
            self.step(step, np.full_like(self.gains, LAST_RATE), True)
        dark = self.views.order[:, bright : bright + count]
        for step in range(bright, bright + dark.shape[1]):
            self.step(step, np.zeros_like(self.gains), True, fit_above=-1.0)
        return np.take_along_axis(self.gains / self.nominal_gains, dark, axis=1)

    @property
    def mostly_clear(self) -> bool:
        """Without light that goes straight through, frames do not show where they were lit from."""
        return bool(self._translucent.mean() >= 0.75)

    @property
    def unscattered(self) -> Floats:
        """(T,): the share of the light that goes straight through."""
        power = np.abs(self.spectra) ** 2
        return np.asarray(power[:, self._half, self._half] / (power.sum(axis=(1, 2)) + 1e-20))

    @property
    def variance(self) -> Floats:
        """(T, L): each frame's own variance of amplitude, to set `misfit` against."""
        return np.asarray(self._variance * self.gains**2)

    @property
    def unexplained(self) -> Floats:
        """(T,): the share of the frames' contrast that the estimate does not explain."""
        used = self.misfit > 0
        return np.asarray(np.sqrt(self.misfit.sum(1) / ((self.variance * used).sum(1) + 1e-12)))

    @property
    def ill_explained(self) -> Mask:
        """(L,): the frames that the estimate explains far worse than the others, or hardly."""
        shares = np.sqrt(self.misfit.sum(0) / (self.variance.sum(0) + 1e-12))
        return np.asarray(shares > min(1.5 * np.median(shares), 0.65))

    def predicted(self, pages: Array, motion: Floats | None = None) -> Floats:
        """(P, T, N, N): the modulus that the estimates give some frames, if need be moved anew."""
        pupils = (
            self.pupils if motion is None else self.pupils._replace(of_frames=self.moved(motion))
        )
        views = self.views._replace(order=np.tile(pages, (len(self.spectra), 1)))
        waves = np.empty((len(pages), *self._waves.shape), np.complex64)
        for step, wave in enumerate(waves):
            kernels.through_pupil(self.spectra, pupils, views, step, wave)
        return np.abs(to_image(waves[..., : self.size]))

    def image(self, side: int, tiles: slice = slice(None)) -> Complexes:
        """(T, side, side + PAD): the estimates, with pixel 0 on the camera's pixel 0."""
        spectra = self.spectra[tiles]
        padded = np.zeros_like(spectra, shape=(len(spectra), side, side + PAD))
        for outer, inner in _quarters(side, self._half):
            padded[outer] = spectra[inner]
        self.device.to_image(padded[..., :side])
        return padded
