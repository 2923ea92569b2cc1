"""A reconstruction and its tint as a microscopist would see the film."""

import cv2
import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats

GLASS = 238
TINT_BLUR_UM = 0.35
"""About how much softer the tint is than the reconstruction."""


def giemsa(field: Complexes, tint: Floats, pixel_um: float) -> Array:
    """(H, W, 3) uint8 RGB at the field's pixels, as the film looks under white light.

    `tint` covers the same area, at the field's pixels or at a whole multiple of them.
    """
    green = -2 * np.log(np.clip(np.abs(field), 0.1, 1.03), dtype=np.float32)
    green = cv2.GaussianBlur(green, (0, 0), 0.6)
    # The soft tint is drawn in to where the stain is, so that no colour bleeds onto the glass.
    stain = np.maximum(green, 0) + np.float32(0.04)
    share = stain / cv2.GaussianBlur(stain, (0, 0), TINT_BLUR_UM / pixel_um)
    step = len(field) / tint.shape[1]
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, field.shape[::-1]
    red, blue = (
        green
        + share
        * cv2.warpAffine(plane, np.eye(2, 3) / step, size, None, flags, cv2.BORDER_REPLICATE)
        for plane in tint
    )
    return np.asarray(cv2.convertScaleAbs(cv2.exp(-cv2.merge([red, green, blue])), alpha=GLASS))
