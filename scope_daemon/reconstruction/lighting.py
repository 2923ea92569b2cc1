"""Which way each frame was lit from, and what is wrong with the LEDs or their order.

A frame lit from the side holds fine detail along its LED's direction, and little across it. That
shows whatever the focus, the motion and the rig's errors.
"""

from functools import cached_property

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats, Mask
from scope_daemon.findings import Finding
from scope_daemon.optics.illumination import central_directions, central_sines
from scope_daemon.reconstruction.sampling import Sample
from scope_daemon.reconstruction.views import bin_cosines
from scope_daemon.rig import Rig

BAND, FINE_BAND = (0.4, 1.1), (1.0, 1.5)
"""In NA: where the frames of LEDs at the pupil's edge differ most, if thin and if thick."""
OBLIQUE = 0.15
"""A pale film in oil leans by more than this."""
ALIKE = 0.045
"""Noise leans by less than this."""
LIT = 0.6
"""A tile is bright-field if it has this share of the light of its frame's brightest."""
WRONG_DEG = 20
DETAILED = 1.0
"""Frames with less log power than this above their noise are bare or blurred, and cannot lean."""


def listed(pages: Array | tuple[int, ...]) -> str:
    return f"{'pages' if len(pages) > 1 else 'page'} {', '.join(map(str, pages))}"


def wrong_order(message: str) -> list[Finding]:
    return [Finding(code="led_order", message=message, unfit=True)]


class Lighting:
    def __init__(self, sample: Sample) -> None:
        self._sample, rig = sample, sample.frames.rig
        bins: Array = bin_cosines(rig, sample.size)
        self._bins = (bins + 1j * bins[:, None]).ravel() / rig.optics.na
        self.pages = sample.pages[sample.frames.bright()[sample.pages]]

    @cached_property
    def _lit(self) -> Mask:
        """(T, P): a full field's frame turns dark towards one edge, and leans otherwise there."""
        counts, size = self._sample.frames.counts, self._sample.size
        levels = np.array(
            [
                counts[self.pages, row : row + size : 4, left : left + size : 4].mean(axis=(1, 2))
                for row, left in self._sample.corners
            ]
        )
        return np.asarray(levels >= (top := levels.max(axis=0)) - (1 - LIT) * np.abs(top))

    def _log_power(self, low: float, high: float) -> tuple[Floats, Complexes]:
        """(P, F) over the tiles, and those frequencies."""
        band = np.flatnonzero((np.abs(self._bins) > low) & (np.abs(self._bins) < high))[::2]
        spectra = self._sample.spectra
        values = spectra.reshape(*spectra.shape[:2], -1)[..., band][
            :, self._sample.index_of(self.pages)
        ]
        power = np.average(
            np.abs(values) ** 2, 0, np.broadcast_to(self._lit[..., None], values.shape)
        )
        return np.log(power + 1e-30), self._bins[band]

    def _leans(self, band: tuple[float, float]) -> Complexes:
        """(P,): how oblique each page is, at twice its LED's angle. A half turn does not show."""
        power, bins = self._log_power(*band)
        power -= power.mean(axis=1, keepdims=True)
        return np.asarray(
            (power - power.mean(axis=0)) @ (bins / np.abs(bins)) ** 2 / max(len(bins), 1)
        )

    @cached_property
    def leans(self) -> Complexes:
        return self._leans(BAND)

    @cached_property
    def telling(self) -> bool:
        """A dry film's coarse detail leans little, or even across the light and its fine detail."""
        agreed = np.vdot(self._leans(FINE_BAND), self.leans).real > 0
        return bool(agreed and np.median(np.abs(self.leans)) > OBLIQUE)

    def against(self, rig: Rig) -> tuple[Array, Complexes, Array]:
        """The plainly oblique pages, with their seen and their expected leans as unit numbers."""
        expected = (central_directions(rig)[self.pages] @ [1, 1j] / rig.optics.na) ** 2
        expected -= expected.mean()
        known = (np.abs(self.leans) > 0.7 * OBLIQUE) & (np.abs(expected) > 0.6)
        known &= self.telling
        seen, expected = self.leans[known], expected[known]
        return self.pages[known], seen / np.abs(seen), expected / np.abs(expected)

    def faults(self, given: Rig, fitted: Rig, ill_explained: Mask) -> list[Finding]:
        """`ill_explained` (L,) is the solver's verdict on each frame under the fitted rig."""
        sines = central_sines(given)[self.pages] / given.optics.na
        if (sines > 0.6).sum() < 4 or self._sample.size < 64:
            return []
        leans, axial = (
            dict(zip(self.pages.tolist(), np.abs(self.leans), strict=True)),
            given.leds.axial,
        )
        if max(self.leans.std(), self._leans(FINE_BAND).std()) < ALIKE:
            if (
                self._log_power(BAND[0], 0.6)[0].mean()
                < self._log_power(1.5, np.inf)[0].mean() + DETAILED
            ):
                return []
            message = "The LEDs are stuck: all frames show the same light. Check the LED board."
            return [Finding(code="leds_stuck", message=message, unfit=True)]
        typical = float(np.median(list(leans.values())))
        upright = min(leans, key=leans.__getitem__)
        if self.telling and leans[upright] < 0.4 * typical < leans.get(axial, 0):
            if upright != axial + 1:
                return wrong_order(f"The LED order is wrong: the centre LED lit page {upright}.")
            message = (
                "The frames are one step late: each shows the LED before its own. Trigger the "
                "camera for each frame, and empty its buffers first."
            )
            return [Finding(code="late_frames", message=message, unfit=True)]
        pages, seen, expected = self.against(fitted)
        wrong = np.abs(np.angle(seen / expected, deg=True)) / 2 > WRONG_DEG
        # A thick film's frames can lean any way, and yet be explained.
        if not ill_explained[pages[wrong]].any():
            return []
        _, seen, expected = self.against(given)
        turn, mirror = (seen / expected).mean(), (seen * expected).mean()
        if len(seen) > 3 and abs(mirror) > 0.9:
            return wrong_order("The LEDs are mirrored: the pages run the other way round the ring.")
        if (
            len(seen) > 3
            and abs(turn) > 0.9
            and abs(degrees := np.angle(turn, deg=True) / 2) > WRONG_DEG
        ):
            return wrong_order(
                f"The LEDs are turned by {degrees:.0f} degrees, or half a turn more. "
                "Set rotation_deg."
            )
        return wrong_order(
            f"The LED order is wrong: the rig has other LEDs for {listed(pages[wrong])}."
        )
