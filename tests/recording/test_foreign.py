"""Frames as other programs save them are read as the frames that they are."""

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from scope_daemon.errors import ScopeError
from scope_daemon.recording import Recording
from scope_daemon.recording.axes import find_layout
from scope_daemon.recording.colour_camera import Channel
from scope_daemon.recording.foreign import Hints, find_recording, read_frames
from scope_daemon.recording.tiff import read_stack
from scope_daemon.rig import PAPER_RIG

LIGHT = np.linspace(900, 2400, 13)[:, None, None]
FRAMES = np.random.default_rng(0).poisson(LIGHT, (13, 32, 48)).astype(np.uint16)
LAST = np.moveaxis(FRAMES, 0, -1)
RGB = np.stack([FRAMES // 9, FRAMES, FRAMES // 5], axis=-1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rig.toml").write_text(PAPER_RIG.to_toml())
    return tmp_path


def tiff(values, **options):
    return lambda path: tifffile.imwrite(path, values, **options)


def appended(*parts, **options):
    def write(path):
        for part in parts:
            tifffile.imwrite(path, part, append=True, **options)

    return write


def pyramidal(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(FRAMES, subifds=1, tile=(16, 16))
        file.write(FRAMES[:, ::2, ::2], subfiletype=1, tile=(16, 16))


def hdf5(**variables):
    def write(path):
        with h5py.File(path, "w", userblock_size=512) as file:
            file.update(variables)

    return write


def matlab(**variables):
    return lambda path: scipy.io.savemat(path, variables, do_compression=True)


def cell_array(images):
    cells = np.empty(len(images), object)
    cells[:] = list(images)
    return cells


GREY = {"photometric": "minisblack"}
GREY_TIFFS = {
    "pages": tiff(FRAMES, metadata=None),
    "imagej, one directory": tiff(FRAMES, imagej=True, truncate=True),
    "imagej, big-endian": tiff(FRAMES, imagej=True, truncate=True, byteorder=">"),
    "one directory": tiff(FRAMES, truncate=True),
    "planar": tiff(FRAMES, planarconfig="separate", **GREY),
    "interleaved": tiff(LAST, planarconfig="contig", **GREY),
    "leds last": tiff(LAST),
    "volume": tiff(FRAMES, volumetric=True, tile=(4, 16, 16), **GREY),
    "five axes": tiff(FRAMES[None, :, None], ome=True),
    "bigtiff, tiled, zstd": tiff(FRAMES, bigtiff=True, tile=(16, 16), compression="zstd"),
    "float, lzw": tiff(FRAMES.astype("f4"), compression="lzw", predictor=3),
    "appended": appended(*FRAMES),
    "in two batches": appended(FRAMES[:1], FRAMES[1:]),
    "a thumbnail first": appended(np.zeros((8, 8, 3), "u1"), FRAMES),
    "appended, with a thumbnail": appended(*FRAMES, FRAMES[0, :8, :8]),
    "pyramid": pyramidal,
}
OTHERS = {
    "rgb.tif": tiff(RGB, photometric="rgb"),
    "planar rgb.tif": tiff(np.moveaxis(RGB, -1, 1), photometric="rgb", planarconfig="separate"),
    "composite.tif": tiff(np.moveaxis(RGB, -1, 1), imagej=True, metadata={"axes": "ZCYX"}),
    "appended rgb.tif": appended(*RGB, photometric="rgb"),
    "first.npy": lambda path: np.save(path, FRAMES),
    "last, big-endian.npy": lambda path: np.save(path, np.asfortranarray(LAST, ">u2")),
    "among others.npz": lambda path: np.savez(path, dark=FRAMES[0], frames=FRAMES),
    "among others.mat": matlab(images=LAST.astype(float), note="text", z=3, pupil=LAST * 1j),
    "colour.mat": matlab(images=np.moveaxis(RGB, 0, -1)),
    "struct.mat": matlab(data={"images": LAST, "name": "film"}),
    "cells.mat": matlab(images=cell_array(FRAMES), names=cell_array(["a", "bc"])),
    "version 7.3.mat": hdf5(images=LAST.T),
    "nested.h5": hdf5(**{"run/frames": FRAMES, "run/name": "film"}),
}


@pytest.mark.parametrize("kind", GREY_TIFFS)
def test_any_grey_tiff_is_a_field(folder, kind):
    GREY_TIFFS[kind](path := folder / "field.tif")
    assert np.array_equal(read_frames(str(path), tell=pytest.fail)[0], FRAMES)
    assert np.array_equal(read_stack(path, 13)[0], FRAMES)


@pytest.mark.parametrize("name", OTHERS)
def test_colour_frames_and_other_formats_give_the_same_frames(folder, name):
    OTHERS[name](folder / name)
    frames, rig = read_frames(folder / name, tell=pytest.fail)
    assert np.array_equal(frames, FRAMES)
    assert frames.dtype.isnative
    assert frames.flags.c_contiguous
    assert rig == PAPER_RIG


@pytest.mark.parametrize("kind", ["pages", "imagej, one directory", "one directory", "planar"])
@pytest.mark.parametrize("kept", [0.3, 0.9])
def test_a_file_that_is_cut_is_called_so(folder, kind, kept):
    GREY_TIFFS[kind](path := folder / "field.tif")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ScopeError, match=r"cut short|not a whole"):
        read_frames(path)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.tif", tiff(FRAMES[:12]), "12 pages"),
        ("a.tif", tiff(FRAMES[:12], imagej=True, truncate=True), "12 pages"),
        ("a.tif", tiff(FRAMES[0]), "1 pages"),
        ("a.tif", appended(*FRAMES[1:], FRAMES[0, 1:]), "differ in size"),
        ("a.tif", appended(*FRAMES[1:], FRAMES[0].astype("u1")), "differ in bit depth"),
        ("a.tif", tiff(FRAMES * 1j), "complex"),
        ("a.npy", lambda path: np.save(path, LAST[..., :12]), r"\(32, 48, 12\)"),
        ("a.npy", lambda path: np.save(path, FRAMES[:, :13]), "axis 0 or 1.*--led-axis"),
        ("a.npy", lambda path: np.save(path, {"frames": FRAMES}), "cannot be read as"),
        ("a.mat", matlab(one=LAST, two=LAST), "one .*, two .*--variable"),
        ("a.mat", lambda path: path.write_text("text"), "cannot be read as"),
        ("a.h5", hdf5(ptychogram=FRAMES, zo=0.1), "lacks encoder.*zled"),
    ],
)
def test_a_whole_file_that_does_not_fit_is_told_why_and_never_called_cut(
    folder, name, write, cause
):
    write(folder / name)
    with pytest.raises(ScopeError, match=cause) as error:
        read_frames(folder / name)
    assert "cut short" not in str(error.value)


def test_the_axis_the_variable_and_the_channel_can_be_named(folder):
    matlab(one=RGB, two=RGB[:, :13])(path := folder / "a.mat")
    frames, _ = read_frames(path, hints=Hints(-3, "two", Channel.blue))
    assert np.array_equal(frames, RGB[:, :13, :, 2].swapaxes(0, 1))
    red = PAPER_RIG.but(optics=PAPER_RIG.optics.but(wavelength_um=0.63))
    assert np.array_equal(read_frames(path, red, Hints(variable="one"))[0], RGB[..., 0])


def test_two_fields_in_one_file_are_not_taken_for_one(folder):
    appended(FRAMES, FRAMES + 1)(path := folder / "a.tif")
    with pytest.warns(UserWarning, match="only the first"):
        assert np.array_equal(read_frames(path)[0], FRAMES)
    with pytest.raises(ScopeError, match="2 fields"):
        read_stack(path, 13)


def test_a_folder_of_colour_images_is_one_field_even_if_they_are_named_as_fields(folder):
    for led, image in enumerate(RGB):
        imagecodecs.imwrite(folder / f"field_{led}.tif", image)
    assert find_recording(folder, None) is None
    assert np.array_equal(read_frames(folder)[0], FRAMES)
    for led in range(13):
        tifffile.imwrite(folder / f"field_{led}.tif", FRAMES)
    assert len(find_recording(folder, None).fields()) == 13


@given(st.permutations(range(5)), st.sampled_from([1, 3, 4]))
def test_the_leds_and_colours_are_found_on_any_axes(order, channels):
    values = np.arange(13 * 5 * 6 * channels).reshape(13, 5, 6, channels, 1)
    stored = values.transpose(order)
    expected = values[..., 0] if order.index(1) < order.index(2) else values[..., 0].swapaxes(1, 2)
    assert np.array_equal(find_layout("", stored.shape, 13, None).apply(stored), expected)


def test_a_grid_of_leds_may_take_two_axes():
    grid = FRAMES[:12].reshape(3, 4, 32, 48)
    assert np.array_equal(find_layout("", grid.shape, 12, None).apply(grid)[..., 0], FRAMES[:12])


@pytest.mark.parametrize(
    ("gains", "error"), [([[0.15, 1], [1, 0.4]], 0.003), ([[1, 0.02], [0.3, 1]], 0.02)]
)
def test_a_raw_mosaic_is_divided_out_whatever_its_pattern_and_black_level(folder, gains, error):
    y, x = np.mgrid[:64, :96]
    scene = LIGHT * (1 + 0.3 * np.sin(x / 3.1) * np.cos(y / 2.3))
    np.save(path := folder / "a.npy", (100 + scene * np.tile(gains, (32, 48))).round().astype("u2"))
    with pytest.warns(UserWarning, match="mosaic"):
        frames, _ = read_frames(path)
    assert np.abs(frames / (100 + scene) - 1).mean() < error


def ptylab(leds=PAPER_RIG.leds, **changes):
    variables = {
        "ptychogram": FRAMES,
        "encoder": leds.xy_mm[:, ::-1] / 1000,
        "wavelength": [[525e-9]],
        "dxd": 3.45e-6,
        "zled": leds.distance_mm / 1000,
        "magnification": 10,
        "NA": 0.45,
    }
    return {name: value for name, value in (variables | changes).items() if value is not None}


TURNED = FRAMES.swapaxes(1, 2)
STORED = [
    *(FRAMES, FRAMES[..., ::-1], FRAMES[:, ::-1], FRAMES[:, ::-1, ::-1]),
    *(TURNED, TURNED[:, ::-1], TURNED[..., ::-1], TURNED[:, ::-1, ::-1]),
]


@pytest.mark.parametrize("code", range(8))
def test_ptylabs_orientation_is_applied(tmp_path, code):
    hdf5(**ptylab(ptychogram=STORED[code], orientation=[code]))(tmp_path / "a.hdf5")
    assert np.array_equal(read_frames(tmp_path / "a.hdf5", tell=pytest.fail)[0], FRAMES)


@pytest.mark.parametrize(("name", "write"), [("a.h5", hdf5), ("a.mat", hdf5), ("b.mat", matlab)])
def test_ptylabs_encoder_may_be_transposed(tmp_path, name, write):
    leds = PAPER_RIG.leds.moved(10, 1, -2, 0)
    write(**ptylab(encoder=ptylab(leds)["encoder"].T))(tmp_path / name)
    frames, rig = read_frames(tmp_path / name)
    assert np.array_equal(frames, FRAMES)
    assert rig.leds.xy_mm == pytest.approx(leds.xy_mm)
    assert (rig.pixel_um, rig.optics.wavelength_um) == pytest.approx((0.345, 0.525))


def test_without_an_na_it_is_estimated_from_which_frames_are_bright(tmp_path):
    hdf5(**ptylab(NA=None))(path := tmp_path / "a.h5")
    with pytest.warns(UserWarning, match="no NA"):
        assert read_frames(path)[1].optics.na == pytest.approx(0.45, abs=0.01)
    row = PAPER_RIG.leds.but(ring_count=None, positions_mm=[(x, 0) for x in range(13)])
    bright = np.where(np.arange(13) / 30 < 0.15, 1, 0.03)[:, None, None]
    hdf5(**ptylab(row, ptychogram=bright * FRAMES[0], NA=None))(path)
    with pytest.warns(UserWarning, match="no NA"):
        assert read_frames(path)[1].optics.na == pytest.approx(0.15, abs=0.01)


def test_a_colour_file_is_found_by_its_number_as_a_field_is(folder):
    tifffile.imwrite(folder / "Colour_7.TIFF", FRAMES[:2])
    assert np.array_equal(Recording.open(folder).colour(7), FRAMES[:2])
