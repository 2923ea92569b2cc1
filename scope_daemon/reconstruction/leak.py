"""The focus that a solved object itself shows: out of focus, its phase leaks into its modulus."""

import numpy as np
from scipy import ndimage

from scope_daemon.optics.fourier import to_image, to_spectrum
from scope_daemon.optics.pupil import defocus_rad_per_um, depth_of_field_um
from scope_daemon.reconstruction.epie import Batch

BLUR = 3.5
"""In the estimate's pixels. Finer detail is mostly what the solver's own smoothing left."""
GAIN, OFFSET = 0.88, 0.054
"""Fitted on simulated dry films. That smoothing also draws the estimate's focus to one side."""


def missing_defocus(batch: Batch) -> float:
    """The depths of field that the defocus lacks, going by the phase's curvature in the modulus.

    Stain may follow the phase itself, so the fit allows for that. It uses slopes, which never wrap.
    """
    side, optics = 2 * batch.size, batch.rig.optics
    images = batch.image(side)[..., :side]
    cosines = (np.fft.fftfreq(side, batch.rig.pixel_um / 2) * optics.wavelength_um).astype("f4")
    rate = defocus_rad_per_um(optics, cosines, cosines[:, None])
    changes = to_image(to_spectrum(images.copy()) * rate)
    power = np.abs(images) ** 2 + np.float32(0.05)
    leak, stain = (images * changes.conj()).imag / power, np.log(power) / 2
    turns = np.angle(images[..., 1:] * images[..., :-1].conj())
    slopes = ndimage.gaussian_filter([np.diff(leak), turns, np.diff(stain)], (0, 0, BLUR, BLUR))
    inner = slopes[..., side // 8 : -side // 8 : 2, side // 8 : -side // 8 : 2].reshape(3, -1)
    leaked_um = float(np.linalg.lstsq(inner[:2].T, inner[2])[0][0])
    return GAIN * leaked_um / depth_of_field_um(optics) + OFFSET
