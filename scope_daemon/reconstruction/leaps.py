"""The passes that take a batch from a flat object to its solution.

The frames show coarse phase only faintly, and from a flat start steep phase turns into dark
vortices that plain ePIE cannot leave. Stain has none. So each pass but the last is a leap: it takes
long steps, and then makes the modulus smooth and keeps the phase.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from scope_daemon.reconstruction.epie import Batch

PLAIN_PASSES = 2
"""They are all that a thin object needs."""
FEW, FIRST_RATE = 6, 1.8
"""The first leap takes only so many bright frames. A frame corrects a wave's modulus, which is half
of its error, so the steps are nearly doubled."""
LONG_RATE, SHORTENING, EASING_RATE = 1.67, 0.93, 0.9
"""Later leaps' steps start from the first of these and shorten towards 1, or they would diverge."""
MOMENTUM = np.float32(0.68)
DAMPING, FADING, DAMPED_SHARE = 0.47, 0.77, 0.04
"""Long steps would drive the coarsest phase through whole turns. So the early leaps take this much
off the frequencies that are under that share of the camera's sampling rate."""
THIN_LAST_RATE, THICK_LAST_RATE = 0.7, 0.3
"""The last pass averages the frames' noise. On a thick object it also brings in what a tile cannot
explain, such as the light from cells beyond its edge."""


def orders(batch: Batch) -> tuple[list[int], list[int]]:
    """The steps of the first pass, and of the later ones, which end with those."""
    axial, *others = range(batch.views.order.shape[1])
    return others[:FEW], [axial, *others[FEW:], *others[:FEW]]


def _damp(batch: Batch, strength: float) -> None:
    reach, middle = round(1.2 * DAMPED_SHARE * batch.size), batch.spectra.shape[1] // 2
    bins = np.arange(-reach, reach + 1, like=batch.spectra) / (DAMPED_SHARE * batch.size)
    away, coarse = bins**2 + bins[:, None] ** 2, slice(middle - reach, middle + reach + 1)
    batch.spectra[:, coarse, coarse] *= 1 - strength * (away > 0) / (1 + away) ** 2


def flatten(batch: Batch) -> None:
    """On a grid that is a little finer than the estimate's own detail."""
    batch.flatten(2 * cv2.getOptimalDFTSize(round(0.59 * batch.spectra.shape[1])))


def last_pass(batch: Batch, rate: float) -> None:
    """It puts back the detail that smoothing took."""
    batch.sweep(rate, steps=orders(batch)[1][1:])
    # Only the axial frame holds the coarse amplitude, so it has the last word.
    batch.step(0, np.ones_like(batch.gains))


def leaps(batch: Batch, count: int) -> Iterator[int]:
    """Yields how many have been made. The last of several is a short one."""
    first, later = orders(batch)
    batch.sweep(FIRST_RATE, steps=first)
    batch.flatten(batch.size)
    yield 1
    previous = batch.spectra.copy() if count > 1 else batch.spectra
    for age in range(count - 1):
        last = age == count - 2
        batch.sweep(EASING_RATE if last else 1 + (LONG_RATE - 1) * SHORTENING**age, steps=later)
        change, previous = batch.spectra - previous, batch.spectra.copy()
        batch.spectra += np.multiply(change, MOMENTUM, out=change)
        _damp(batch, 0 if last else DAMPING * FADING**age)
        flatten(batch)
        yield age + 2


def solve(batch: Batch, passes: int) -> None:
    """From a flat object."""
    if passes == 1:
        return batch.sweep(1)
    list(leaps(batch, passes - 1))
    last_pass(batch, THIN_LAST_RATE if passes <= 3 else THICK_LAST_RATE)
