import io
import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from scope_daemon.errors import ScopeError
from scope_daemon.recording.pictures import read_reduced, read_rgb

RGB = np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8)
DEPTHS = {
    "8 bits": lambda rgb: rgb,
    "8 of 16 bits": lambda rgb: rgb.astype("u2"),
    "10 bits": lambda rgb: rgb.astype("u2") * 4,
    "12 bits": lambda rgb: (rgb * (4095 / 255)).round().astype("u2"),
    "14 bits": lambda rgb: rgb.astype("u2") * 64,
    "16 bits": lambda rgb: rgb.astype("u2") * 257,
    "floats to 1": lambda rgb: rgb.astype("f4") / 255,
    "floats to 255": lambda rgb: rgb.astype("f4"),
}
CHANNELS = {"metadata": {"axes": "CYX"}}
LAYOUTS = {
    "interleaved": (False, {"photometric": "rgb"}),
    "big-endian tiles": (
        False,
        {"photometric": "rgb", "byteorder": ">", "tile": (16, 16), "compression": "zlib"},
    ),
    "planar": (True, {"photometric": "rgb", "planarconfig": "separate"}),
    "pages": (True, {"photometric": "minisblack", "metadata": None}),
    "imagej": (True, {"imagej": True, **CHANNELS}),
    "ome": (True, {"ome": True, "photometric": "minisblack", **CHANNELS}),
}


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return io.BytesIO(file.getvalue())


def by_pillow(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return io.BytesIO(file.getvalue())


def png(bgr):
    return io.BytesIO(cv2.imencode(".png", bgr)[1].tobytes())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_tiff_of_the_same_pixels_reads_alike(layout):
    planar, options = LAYOUTS[layout]
    for name, deepened in DEPTHS.items():
        pixels = deepened(np.moveaxis(RGB, 2, 0) if planar else RGB)
        np.testing.assert_array_equal(read_rgb(tiff(pixels, **options), name), RGB, name)


@settings(max_examples=15)
@given(st.integers(5, 60))
def test_every_format_keeps_the_same_pixels_when_reduced(longest):
    image = Image.fromarray(RGB)
    files = [
        *(by_pillow(image, kind) for kind in ("PNG", "BMP", "TIFF")),
        by_pillow(image.convert("RGBA"), "PNG"),
        by_pillow(image.convert("CMYK"), "TIFF"),
        png(DEPTHS["12 bits"](RGB[..., ::-1])),
    ]
    for file in files:
        rgb, step = read_reduced(file, "x", longest)
        assert max(rgb.shape) <= longest
        np.testing.assert_array_equal(rgb, RGB[::step, ::step])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_note_in_the_file_changes_no_pixel(kind):
    smooth = Image.fromarray(cv2.resize(RGB, None, fx=4, fy=4))
    plain, noted = (by_pillow(smooth, kind, **note) for note in ({}, {"exif": Image.Exif()}))
    np.testing.assert_array_equal(read_rgb(plain, "x"), read_rgb(noted, "x"))


def test_what_is_transparent_is_black_and_a_turned_picture_is_upright():
    opaque = RGB[..., :1] > 100
    rgba = np.dstack([RGB, 255 * opaque.astype("u1")])
    for file in (tiff(rgba.astype("u2") * 257), png(rgba[..., [2, 1, 0, 3]])):
        np.testing.assert_array_equal(read_rgb(file, "x"), RGB * opaque)
    (exif := Image.Exif())[0x0112] = 6
    for kind in ("PNG", "TIFF"):
        file = by_pillow(Image.fromarray(np.rot90(RGB)), kind, exif=exif)
        np.testing.assert_array_equal(read_rgb(file, "x"), RGB)


def test_a_huge_picture_costs_no_more_than_its_own_pixels():
    pixels = np.full((3000, 3000, 3), 40_000, np.uint16)
    file = tiff(pixels, compression="zlib")
    tracemalloc.start()
    rgb, step = read_reduced(file, "x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rgb.shape, step) == ((1000, 1000, 3), 3)
    assert peak < 1.6 * pixels.nbytes


def test_refusals_name_the_cause(tmp_path):
    whole = tiff(RGB).getvalue()
    for source, words in (
        (tmp_path / "lost.png", "No such file"),
        (io.BytesIO(b""), "not a whole"),
        (io.BytesIO(whole[: len(whole) // 2]), "not a whole"),
        (io.BytesIO(by_pillow(Image.fromarray(RGB), "JPEG").getvalue()[:-200]), "not a whole"),
        (tiff(np.zeros((13, 20, 20), "u1")), "13 planes"),
        (by_pillow(Image.new("1", (9000, 9000)), "PNG"), "more than 80,000,000 pixels"),
    ):
        with pytest.raises(ScopeError, match=words):
            read_rgb(source, "x")
