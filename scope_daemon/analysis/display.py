"""Pictures of a reconstruction for people to look at."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from scope_daemon.arrays import Array, Complexes
from scope_daemon.errors import ScopeError
from scope_daemon.files import write_bytes
from scope_daemon.reconstruction import FieldImage
from scope_daemon.reconstruction.giemsa import giemsa

CROP_UM = 16.56
OVERVIEW_SIDE = 1024
Plane = Literal["amplitude", "phase"]
"""The amplitude is shown in the stain's colours, if the field has colour frames."""
LEAD_RAD = 0.8
"""Matter only delays light, so phase further ahead of the glass than this has wrapped."""


def _delay(field: Complexes) -> Array:
    return np.asarray((np.angle(field) + LEAD_RAD) % (2 * np.pi) - LEAD_RAD)


def phase_span_rad(field: Complexes) -> float:
    """The delay that is shown as white."""
    step = max(1, round(np.sqrt(field.size / 50_000)))
    return float(
        np.clip(1.7 * np.percentile(_delay(field[::step, ::step]), 97), 0.4, 2 * np.pi - LEAD_RAD)
    )


def picture(image: FieldImage, plane: Plane, span_rad: float = 1.0) -> Array:
    """uint8: (H, W, 3) RGB in colour, and otherwise (H, W)."""
    if plane == "amplitude" and image.tint is not None:
        return giemsa(image.field, image.tint, image.pixel_um)
    field = image.field
    level = 0.08 + _delay(field) / span_rad if plane == "phase" else (np.abs(field) - 0.45) / 0.62
    return np.asarray(255 * np.clip(level, 0, 1), np.uint8)


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".tif", ".tiff"):
        raise ScopeError(f"The name {path} must end in .png, .jpg or .tif.")


def save_picture(path: Path, image: FieldImage) -> None:
    write_bytes(
        path, cv2.imencode(path.suffix, picture(image, "amplitude")[..., ::-1])[1].tobytes()
    )


def jpeg(image: Array, quality: int = 93) -> bytes:
    """From grey or RGB."""
    bgr = image[..., ::-1] if image.ndim == 3 else image
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _square(image: Array, top: int, left: int, side: int, fill: float) -> Array:
    """A part of (..., H, W), with `fill` beyond the edge."""
    square = np.full((*image.shape[:-2], side, side), fill, image.dtype)
    part = image[..., max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    square[..., max(-top, 0) :, max(-left, 0) :][..., : part.shape[-2], : part.shape[-1]] = part
    return square


def around(image: FieldImage, x_um: float, y_um: float, side_um: float) -> FieldImage:
    """A square centred on a point, with glass beyond the field's edge."""
    step = 1 if image.tint is None else len(image.field) // image.tint.shape[1]
    side = round(side_um / (step * image.pixel_um))
    top, left = (round(centre / (step * image.pixel_um) - side / 2) for centre in (y_um, x_um))
    tint = None if image.tint is None else _square(image.tint, top, left, side, 0)
    field = _square(image.field, step * top, step * left, step * side, 1)
    return FieldImage(field, image.pixel_um, tint)


def cell_picture(image: FieldImage, x_um: float, y_um: float, span_rad: float) -> bytes:
    """Colour, or else amplitude, and phase side by side, each CROP_UM wide."""
    crop = around(image, x_um, y_um, CROP_UM)
    halves = (np.atleast_3d(picture(crop, plane, span_rad)) for plane in ("amplitude", "phase"))
    return jpeg(np.hstack(np.broadcast_arrays(*halves)))


def overview(image: FieldImage) -> bytes:
    whole = image.field.shape if image.tint is None else image.tint.shape[1:]
    step, factor = -(-max(whole) // OVERVIEW_SIDE), len(image.field) // whole[0]
    tint = None if image.tint is None else np.ascontiguousarray(image.tint[:, ::step, ::step])
    field = image.field[:: step * factor, :: step * factor]
    return jpeg(picture(FieldImage(field, image.pixel_um * step * factor, tint), "amplitude"), 70)
