"""What the white-cell networks see of a picture."""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from scope_daemon.arrays import Array, Floats

SIDE = 72
PIXEL_UM = 0.28
"""The view is 20 um wide, which holds the largest monocyte."""
DARKEST_GLASS = 110
"""A picture with nothing brighter shows no glass, as when its cell is cut out on black."""
UPRIGHT = np.eye(2)
Encoding = Literal["rgb", "hsv"]


class Place(NamedTuple):
    """A cell's centre, in pixels from the middle of its picture, and the size of those pixels."""

    x: float
    y: float
    pixel_um: float


def halved(rgb: Array) -> Array:
    even = rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2]
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def view(
    rgb: Array,
    place: Place,
    side: int = SIDE,
    pixel_um: float = PIXEL_UM,
    turn: Floats = UPRIGHT,
    border: int = cv2.BORDER_CONSTANT,
) -> Array:
    """(side, side, 3) uint8: the square round a place, black beyond the picture."""
    step = pixel_um / place.pixel_um
    x, y = place.x + rgb.shape[1] / 2, place.y + len(rgb) / 2
    while step >= 2 and min(rgb.shape[:2]) > 1:
        rgb, step, x, y = halved(rgb), step / 2, x / 2, y / 2
    (a, b), (c, d) = (step * turn).tolist()
    half = (side - 1) / 2
    matrix = np.array([[a, b, x - 0.5 - (a + b) * half], [c, d, y - 0.5 - (c + d) * half]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(rgb, matrix, (side, side), flags=flags, borderMode=border)


def glass_of(views: Array) -> Floats:
    """(N, H, W, 3) to (N, 3): the brightest of each colour, a few glints aside."""
    sample = views[:, 1::3, 1::3].reshape(len(views), -1, 3).transpose(0, 2, 1)
    ranked = np.sort(sample.astype(np.float32, order="C"))
    return np.maximum(ranked[..., int(0.97 * ranked.shape[-1])], DARKEST_GLASS)


def encode(views: Array, white: Floats, encoding: Encoding) -> Floats:
    """(N, H, W, 3) uint8 to (N, 4, H, W): the four components of one channel.

    `white`, of shape (N, 3), is the colour that counts as 1.
    """
    planes = np.zeros((len(views), 4, *views.shape[1:3]), np.float32)
    planes[:, 1:] = views.transpose(0, 3, 1, 2)
    planes[:, 1:] /= white[..., None, None]
    if encoding == "hsv":
        for out in planes:
            hue, saturation, value = cv2.split(
                cv2.cvtColor(cv2.merge([*out[1:]]), cv2.COLOR_RGB2HSV)
            )
            cv2.polarToCart(saturation, hue, out[0], out[1], angleInDegrees=True)
            cv2.polarToCart(value, hue, out[2], out[3], angleInDegrees=True)
    return planes


def network_input(views: Array, encoding: Encoding) -> Floats:
    """Against each view's own glass, which takes out the lamp's colour and the exposure."""
    return encode(views, glass_of(views), encoding)
