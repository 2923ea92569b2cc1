from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from scope_daemon.analysis.display import around, picture
from scope_daemon.errors import ScopeError
from scope_daemon.reconstruction import reconstruct
from scope_daemon.reconstruction.colour_block import Block
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.simulator.bench import Slide
from scope_daemon.simulator.faults import STEADY
from scope_daemon.simulator.imaging import Focus
from scope_daemon.simulator.instrument import Instrument
from tests.support.fields import LEFT, TOP

SHAPE, SLIDE = (256, 320), Slide.smear(20, 1)
BUILT = Instrument.built(np.random.default_rng(1), SHAPE)
DENSITY = np.dstack([SLIDE.specimen.density(LEFT, TOP, 640, 512, channel) for channel in range(3)])


@cache
def green():
    scene = BUILT.scene(SLIDE.specimen, SLIDE.mounting, LEFT, TOP)
    frames = BUILT.frames(scene, Focus(1), np.random.default_rng(0))
    return frames, reconstruct(frames, BUILT.described).calibration


def in_colour(built=BUILT, corner=(LEFT, TOP)):
    rng, (frames, calibration) = np.random.default_rng(0), green()
    colour = built.colour_frames(SLIDE.specimen, SLIDE.mounting, Focus(1), rng, corner=corner)
    calibration = replace(calibration, rig=calibration.rig.but(colour=built.design.colour))
    return reconstruct(frames, built.described, colour=colour, calibration=calibration)


def likeness(one, other):
    one, other = (cv2.GaussianBlur(image, (0, 0), 2)[8:-8, 8:-8].ravel() for image in (one, other))
    return np.corrcoef(one, other)[0, 1]


@pytest.mark.parametrize(("apart_um", "apart_px"), [(0, 0), (1, 2), (-3, 10)])
def test_the_tint_is_the_stain_s_wherever_the_colours_are_focused(apart_um, apart_px):
    built = replace(BUILT, colour_focus_um=(apart_um, 0, -apart_um / 2))
    red = in_colour(built, (LEFT + apart_px, TOP)).tint[0]
    true = (DENSITY[..., 0] - DENSITY[..., 1])[::2, ::2]
    assert likeness(red, true) > 0.9
    assert red.std() == pytest.approx(true.std(), rel=0.3)


@pytest.mark.parametrize("error", [(0, 0.4, 0), (0, 0, -0.4), (0.5, -0.3, 0.3)])
def test_refining_a_colour_frames_place_brings_it_nearer_the_truth(error):
    """One that is misplaced would draw a red and a green rim round each cell."""
    image, built = in_colour(), replace(BUILT, faults=STEADY, colour_focus_um=(2, 0, 0))
    rng, corner = np.random.default_rng(0), (LEFT + 1, TOP - 3)
    colour = built.colour_frames(SLIDE.specimen, SLIDE.mounting, Focus(1), rng, corner=corner)
    frames = Frames(green()[0], BUILT.described).beside(colour)
    block = Block(frames, image.calibration, image.focus, image.field[:512:2, :512:2], (0, 0))
    true = np.array([2, 1.5, -0.5])
    assert block.refined(0, true + error)[1:] == pytest.approx(true[1:], abs=0.12)
    assert block.find(0)[1:] == pytest.approx(true[1:], abs=0.08)


def test_colours_that_part_towards_the_field_s_edge_are_brought_together():
    rng, shape = np.random.default_rng(2), (192, 2048)
    built = replace(BUILT, shape=shape, hot_pixels=np.empty((2, 0), int))
    built = replace(built, colour_scale=(1.0015, 1, 1))
    frames = built.frames(built.scene(SLIDE.specimen, SLIDE.mounting, LEFT, TOP), Focus(1), rng)
    colour = built.colour_frames(SLIDE.specimen, SLIDE.mounting, Focus(1), rng, corner=(LEFT, TOP))
    red = reconstruct(frames, built.described, colour=colour, calibration=green()[1]).tint[0]
    true = np.subtract(*(SLIDE.specimen.density(LEFT, TOP, 4096, 384, n) for n in (0, 1)))[::2, ::2]
    for end in (np.s_[:, :300], np.s_[:, -300:]):
        assert likeness(red[end], true[end]) > 0.9


def test_the_picture_has_the_film_s_colours_and_a_cell_s_is_part_of_it():
    image = in_colour()
    rgb, true = picture(image, "amplitude"), 238 * np.exp(-DENSITY)
    for where in (DENSITY[..., 1] < 0.01, DENSITY[..., 1] > 0.25):
        np.testing.assert_allclose(rgb[where].mean(axis=0), true[where].mean(axis=0), atol=10)
    cell = picture(around(image, 200 * 0.1725, 100 * 0.1725, 80 * 0.1725), "amplitude")
    np.testing.assert_allclose(cell[10:-10, 10:-10], rgb[70:130, 170:230], atol=1)


def test_colour_from_the_whole_ring_gives_a_tint_too():
    pages = tuple(page.but(leds=tuple(range(1, 13))) for page in BUILT.described.colour_pages)
    red = in_colour(replace(BUILT, design=BUILT.design.but(colour=pages))).tint[0]
    assert likeness(red, (DENSITY[..., 0] - DENSITY[..., 1])[::2, ::2]) > 0.6


def test_colour_frames_of_another_place_or_size_are_not_used():
    result = in_colour(corner=(LEFT + 3000, TOP))
    assert result.tint is None
    assert [(f.code, f.unfit) for f in result.findings] == [("colour_unused", False)]
    with pytest.raises(ScopeError, match="colour frames have the shape"):
        reconstruct(green()[0], BUILT.described, colour=green()[0][:2, :100])
