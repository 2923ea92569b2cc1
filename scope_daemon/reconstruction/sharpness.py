"""Whether the frames were blurred after the light had interfered, as by vibration in an exposure.

The result cannot show that: it explains blurred frames by a softer film, without its parasites. But
across an LED's direction lie frequencies that no part of the object sends through the pupil. A
frame has them only where scattered light meets itself, and the estimate predicts how strongly.
"""

import numpy as np

from scope_daemon.findings import Finding
from scope_daemon.optics.correlation import faded_spectra
from scope_daemon.optics.illumination import rays
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.views import TAPER, bin_cosines

BAND = (0.55, 1.1)
"""In NA."""
MOST_PAGES = 12
CLIPPED = 0.001
"""A frame with a larger share of saturated pixels has lost detail in that way."""
NOISE_SHARE = 0.1
"""A prediction with less than this share of the unexplained power is itself noise, as in oil."""
LEAST_KEPT = ((0.3, 0.7, 0.85), (0.6, 0.74, 0.875))
"""By the share of light that goes straight through. Sharp frames keep 0.66, 0.77 and 0.94 or
more, and a vibration of 0.6 to 0.9 pixels brings them to these limits."""


def _kept_detail(batch: Batch) -> float | None:
    """The share of that detail which the frames have. None if the object scatters too little."""
    rig, tiles = batch.rig, np.arange(len(batch.spectra))
    directions = rays(rig, batch.points_um)[0] @ [1, 1j] / rig.optics.na
    usable = (batch.views.bright > 0.9) & (np.abs(directions) > 0.8) & (batch.misfit > 0)
    usable &= (batch.counts >= batch.ceiling)[..., ::3, ::3].mean(axis=(2, 3)) < CLIPPED
    # Where much of the ring is dark, the estimate is too rough to predict this detail.
    usable &= (batch.views.bright > 0.9).mean(axis=1, keepdims=True) > 0.8
    pages = np.flatnonzero(usable.any(axis=0))[:MOST_PAGES]
    if not len(pages) or batch.size < 64:
        return None
    inner = np.s_[..., TAPER:-TAPER, TAPER:-TAPER]
    seen = (batch.counts[:, pages] * batch.gains[:, pages, None, None] ** 2).swapaxes(0, 1)
    seen, expected = faded_spectra(np.stack([seen[inner], batch.predicted(pages)[inner] ** 2]))
    bins = bin_cosines(rig, seen.shape[-1]) / rig.optics.na
    grid = (bins + 1j * bins[:, None]).astype(np.complex64)
    band = (np.abs(grid) > BAND[0]) & (np.abs(grid) < BAND[1])
    led = directions[np.ix_(tiles, pages)].T[..., None].astype(np.complex64)
    across = np.minimum(np.abs(grid[band] + led), np.abs(grid[band] - led)) > 1.05
    across &= usable[:, pages].T[..., None]
    seen, expected = seen[..., band][across], expected[..., band][across]
    power = np.vdot(expected, expected).real
    if not power > NOISE_SHARE * np.vdot(seen - expected, seen - expected).real:
        return None
    return float(np.vdot(expected, seen).real / power)


def vibration(batch: Batch) -> list[Finding]:
    kept = _kept_detail(batch) if batch.mostly_clear else None
    if kept is None or kept >= np.interp(np.median(batch.unscattered), *LEAST_KEPT):
        return []
    message = (
        "The frames are blurred, as by vibration during an exposure, so parasites would be missed. "
        "Move fans and centrifuges off the bench, and clean the optics."
    )
    return [Finding(code="too_blurred", message=message, unfit=True)]
