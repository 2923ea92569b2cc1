"""Colour pictures as people save them. The same pixels read alike from every kind of file."""

import threading
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

from scope_daemon.arrays import Array
from scope_daemon.errors import ScopeError

MAX_PIXELS = 80_000_000
MAX_BYTES = 8 * MAX_PIXELS
"""Decoded: the largest picture in 16-bit RGBA."""
CROP_SIDE = 1024
"""A crop of one cell gains nothing from more pixels than this."""
SUFFIXES = {".tif", ".tiff", ".png", ".bmp", ".jpg", ".jpeg"}
PLAIN = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
CODECS = {
    "JPEG": (imagecodecs.jpeg8_decode, b"\xff\xd9"),
    "PNG": (imagecodecs.png_decode, b"IEND\xaeB`\x82"),
}
"""Each with the bytes that end a whole file."""
IDLE_NOTES = {"jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi"}
_one_large_picture = threading.Lock()


def _room_for(name: str, pixels: int, size: int = 0) -> AbstractContextManager[object]:
    """Large pictures are decoded one at a time, so that memory does not grow with the cores."""
    if pixels > MAX_PIXELS or size > MAX_BYTES:
        raise ScopeError(
            f"{name} has more than {MAX_PIXELS:,} pixels or {MAX_BYTES // 10**6} MB. Crop it."
        )
    return _one_large_picture if pixels > 4 * CROP_SIDE**2 else nullcontext()


def _step(sides: tuple[int, ...], longest: int) -> int:
    return -(-max(sides) // longest)


def _in_8_bits(values: Array) -> Array:
    """Cameras fill the low 10, 12 or 14 bits of 16, and floats run to 1 or keep the counts."""
    if values.dtype == np.uint8:
        return values
    counts = np.nan_to_num(values.astype(np.float64), posinf=0).clip(0)
    if values.dtype.kind in "fb" and counts.max() < 2:
        return (255 * counts).round().clip(0, 255).astype(np.uint8)
    bits = max(8, 2 * -(-int(counts.max()).bit_length() // 2))
    return (counts / 2.0 ** (bits - 8)).astype(np.uint8)


def _upright_rgb(image: Image.Image) -> Array:
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_samples(samples: Array, orientation: int) -> Array:
    """(H, W, C) of grey or RGB, with or without a last plane of opacity."""
    colours = 3 if samples.shape[2] >= 3 else 1
    parts = [_in_8_bits(part) for part in np.dsplit(samples, [colours]) if part.size]
    pixels = np.dstack(parts)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return _upright_rgb(image)


def _by_tifffile(tiff: tifffile.TiffFile, name: str, longest: int) -> tuple[Array, int]:
    """Colours may be interleaved, or planes, or pages as ImageJ and OME save channels."""
    series = tiff.series[0]
    sides = (series.sizes["height"], series.sizes["width"])
    planes, step = series.size // (sides[0] * sides[1]), _step(sides, longest)
    if planes > 4 or (planes in (2, 4) and "S" not in series.axes):
        raise ScopeError(f"{name} holds {planes} planes. Save one picture in red, green and blue.")
    with _room_for(name, sides[0] * sides[1], series.nbytes):
        axes = [series.axes.index(axis) for axis in "YX"]
        samples = np.moveaxis(series.asarray(maxworkers=1), axes, [0, 1])[::step, ::step].copy()
    orientation = int(tiff.pages.first.tags.valueof("Orientation", 1))
    return _from_samples(samples.reshape(*samples.shape[:2], planes), orientation), step


def _at_full_size(image: Image.Image, file: IO[bytes]) -> Array:
    """A whole file of nothing but RGB pixels goes to a codec that takes a third less time."""
    if image.mode == "RGB" and image.format in CODECS and image.info.keys() <= IDLE_NOTES:
        decode, ending = CODECS[image.format]
        file.seek(0)
        content = file.read(4 * image.width * image.height)
        if content.endswith(ending) and b"eXIf" not in content:
            return np.asarray(decode(content))
    return _upright_rgb(image)


def _by_pillow(file: IO[bytes], name: str, longest: int) -> tuple[Array, int]:
    image = Image.open(file, formats=("JPEG", "PNG", "BMP", "TIFF"))
    step = _step(image.size, longest)
    with _room_for(name, image.width * image.height):
        # Pillow would keep only the high byte, which is nearly empty in a 12-bit picture.
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            file.seek(0)
            samples = np.atleast_3d(imagecodecs.png_decode(file.read()))[::step, ::step].copy()
            return _from_samples(samples, 1), step
        if step == 1:
            return _at_full_size(image, file), step
        size, start = [-(-side // step) for side in image.size], (1 - step) / 2
        every = (step, 0, start, 0, step, start)
        reduced = image.transform((size[0], size[1]), Image.Transform.AFFINE, every)
        return _upright_rgb(reduced), step


def _decode(file: IO[bytes], name: str, longest: int) -> tuple[Array, int]:
    is_tiff = file.read(2) in (b"II", b"MM")
    file.seek(0)
    if is_tiff:
        with tifffile.TiffFile(file) as tiff:
            if tiff.pages.first.photometric in PLAIN:
                return _by_tifffile(tiff, name, longest)
    return _by_pillow(file, name, longest)


def read_reduced(
    source: Path | IO[bytes], name: str, longest: int = CROP_SIDE
) -> tuple[Array, int]:
    """(H, W, 3) uint8 of at most `longest` a side, and the step between the pixels that it keeps.

    The picture is upright, and what is transparent becomes black.
    """
    try:
        opened = source.open("rb") if isinstance(source, Path) else nullcontext(source)
    except OSError as error:
        raise ScopeError(f"Cannot read {name}: {error.strerror}.") from None
    try:
        with opened as file:
            return _decode(file, name, longest)
    except (ScopeError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise ScopeError(f"{name} has more than {MAX_PIXELS:,} pixels. Crop it.") from None
    except Exception:  # A damaged file can fail anywhere in a reader or a codec.
        raise ScopeError(f"{name} is not a whole PNG, JPEG, TIFF or BMP picture.") from None


def read_rgb(source: Path | IO[bytes], name: str) -> Array:
    """Every pixel of the picture."""
    return read_reduced(source, name, MAX_PIXELS)[0]
