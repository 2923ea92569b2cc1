from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scope_daemon.errors import ScopeError
from scope_daemon.optics.illumination import edge_distance
from scope_daemon.reconstruction import Options, reconstruct
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.shortcut import Shortcut
from scope_daemon.reconstruction.stitching import MARGIN, NARROW_MARGIN, TILE, spans
from scope_daemon.reconstruction.surface import Surface
from scope_daemon.simulator.bench import Slide
from scope_daemon.simulator.faults import STEADY
from scope_daemon.simulator.imaging import Focus
from scope_daemon.simulator.instrument import Instrument
from scope_daemon.simulator.specimen import Mounting
from tests.support.fields import LEFT, TOP, error, simulate

plain = cache(simulate)


def codes(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize("at_mm", [(0, 0), (0.38, 0), (0.62, 0), (-0.62, 0.44)], ids=str)
def test_centre_boundary_edge_and_corner_come_out_alike_with_nothing_told(at_mm):
    frames, rig, truth, built = simulate(1, at_mm=at_mm, focus=Focus(-3.5, (2, -2)), faults=STEADY)
    result = reconstruct(frames, rig)
    assert error(result.field, truth) < 0.13
    assert result.focus.coefficients[0] == pytest.approx(-3.5, abs=0.2)
    assert result.calibration.rig.leds.rotation_deg == pytest.approx(
        built.rig.leds.rotation_deg, abs=0.5
    )
    assert not result.findings


def test_glass_is_one_everywhere_so_there_are_no_seams_or_ramps():
    frames, rig, truth, _ = plain()
    field = reconstruct(frames, rig).field
    glass = np.abs(truth - 1) < 1e-3
    for axis in (0, 1):
        lines = ((field * glass).sum(axis) / glass.sum(axis))[24:-24]
        assert np.abs(lines - 1).max() < 0.09
        assert np.abs(np.diff(lines)).max() < 0.03


@pytest.mark.parametrize(("phase_rad", "defocus_um"), [(3.5, 2.5), (4.5, -3), (5, 1.7)])
def test_a_dry_film_is_focused_and_its_stain_is_recovered(phase_rad, defocus_um):
    frames, rig, truth, _ = simulate(2, phase_rad=phase_rad, focus=Focus(defocus_um), faults=STEADY)
    result = reconstruct(frames, rig)
    assert result.focus.coefficients[0] == pytest.approx(defocus_um, abs=0.3)
    assert error(result.field, truth) < 0.2
    level = np.median(ratio := np.abs(result.field / truth))
    assert level == pytest.approx(1, abs=0.05)
    assert np.median(np.abs(ratio - level)) < 0.02


def test_a_frame_wrongly_expected_to_be_dark_is_not_taken_for_the_black_level():
    frames, rig, _, built = simulate(phase_rad=0.4, at_mm=(0.2, 0))
    misplaced = rig.but(leds=rig.leds.moved(0, -0.55, 0, 0))
    assert -6 < edge_distance(misplaced, np.zeros(2)).min() < -2.5
    assert Frames(frames, misplaced).black_level < built.black_level + 50


def test_a_dry_film_that_is_left_unsolved_is_unfit():
    frames, rig, truth, _ = simulate(2, phase_rad=4, faults=STEADY)
    solved = reconstruct(frames, rig)
    unsolved = reconstruct(frames, rig, Options(passes=3), calibration=solved.calibration)
    assert error(solved.field, truth) < 0.2 < error(unsolved.field, truth)
    assert not any(f.unfit for f in solved.findings)
    assert [f.code for f in unsolved.findings if f.unfit] == ["poor_tiles"]


def test_the_short_way_solves_a_dry_film_as_well_as_twice_the_passes(monkeypatch):
    frames, rig, truth, _ = simulate(3, (512, 640), 4, at_mm=(0.5, 0.3))
    solve, taken = Shortcut.solve, []
    monkeypatch.setattr(Shortcut, "solve", lambda *args: taken.append(args[0]) or solve(*args))
    short = reconstruct(frames, rig)
    long = reconstruct(frames, rig, Options(passes=short.passes), calibration=short.calibration)
    assert 2 * taken[-1].passes <= short.passes
    assert error(short.field, truth) < min(0.12, 1.25 * error(long.field, truth))


def test_a_dry_film_with_sharp_rims_keeps_its_axial_frame_in_place():
    built = Instrument.built(rng := np.random.default_rng(5), (320, 320), faults=STEADY)
    scene = built.scene(Slide.smear(10, 5).specimen, Mounting(4.5, 0.14, 0.8), LEFT, TOP)
    result = reconstruct(built.frames(scene, Focus(-2), rng, 6), built.described)
    assert np.abs(result.motion).max() < 0.35
    assert result.focus.coefficients[0] == pytest.approx(-2, abs=0.2)


def test_many_passes_do_not_diverge():
    frames, rig, truth, _ = simulate(phase_rad=0.4)
    assert error(reconstruct(frames, rig, Options(passes=40)).field, truth) < 0.2


def test_aberrations_are_recovered_and_none_are_invented():
    frames, rig, truth, built = simulate(3, aberration_rad=0.7)
    result = reconstruct(frames, rig)
    assert result.calibration.rig.optics.aberrations_rad == pytest.approx(
        built.rig.optics.aberrations_rad, abs=0.06
    )
    assert error(result.field, truth) < 0.6 * error(
        reconstruct(frames, rig, Options(fit_pupil=False, passes=result.passes)).field, truth
    )
    assert not reconstruct(*plain()[:2]).calibration.rig.optics.aberrations_rad


def test_brightness_and_hot_pixels_are_measured_and_reused():
    frames, rig, truth, built = plain()
    frames = frames.copy()
    frames[:, 100, 200] += 1500
    calibration = reconstruct(frames, rig).calibration
    assert [100, 200] in calibration.hot_pixels.T.tolist()
    relative = np.array(built.rig.leds.brightness) / built.rig.leds.brightness[0]
    np.testing.assert_allclose(calibration.rig.leds.brightness, relative, rtol=0.1)
    again = reconstruct(frames, rig, calibration=calibration)
    assert again.calibration.rig == calibration.rig
    assert abs(again.field[200, 400] - truth[200, 400]) < 0.12


def test_exposures_floats_and_clipping_change_little():
    frames, rig, truth, built = plain()
    exposures = np.linspace(1, 3, 13)
    scaled = (frames - built.black_level) * exposures[:, None, None] * 1e-3
    told = rig.but(camera=rig.camera.but(exposures_ms=tuple(exposures), bit_depth=None))
    assert error(reconstruct(scaled, told).field, truth) < 0.1
    clipped = reconstruct(np.minimum(frames * 1.7, 4095).astype(np.uint16), rig)
    assert error(clipped.field, truth) < 0.12
    assert codes(clipped) == ["saturated"]


def test_a_crop_is_that_part_of_the_whole_and_runs_repeat_exactly():
    frames, rig, truth, _ = plain()
    part = reconstruct(frames, rig, Options(crop=(100, 60, 200, 150))).field
    assert error(part, truth[120:420, 200:600], border=8) < 0.1
    assert np.array_equal(reconstruct(frames, rig).field, reconstruct(frames, rig).field)
    with pytest.raises(ScopeError, match="does not lie within"):
        reconstruct(frames, rig, Options(crop=(400, 0, 100, 100)))


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ([0, 1, *range(12, 1, -1)], "mirrored"),
        ([0, *np.roll(range(1, 13), 2)], "turned by"),
        ([0, *np.roll(range(1, 13), 6)], "half a turn"),
        ([0, 1, 2, 4, 3, *range(5, 13)], "pages 3, 4"),
        ([0, 1, 8, 3, 4, 5, 6, 7, 2, 9, 10, 11, 12], "order"),
        ([*range(1, 13), 0], "the centre LED lit page 12"),
    ],
)
def test_frames_in_the_wrong_order_are_named(order, words):
    frames, rig, *_ = plain()
    (finding, *_) = reconstruct(frames[order], rig).findings
    assert finding.unfit
    assert words in finding.message


def test_a_dead_led_is_named_and_left_out():
    frames, rig, truth, built = plain()
    frames = frames.copy()
    frames[5] = built.read_out(np.zeros(built.shape, np.float32), 9, np.random.default_rng(0))
    result = reconstruct(frames, rig)
    assert [(f.code, f.unfit, "page 5" in f.message) for f in result.findings] == [
        ("dead_led", False, True)
    ]
    assert error(result.field, truth) < 0.12


@pytest.mark.parametrize(
    ("level", "code"), [(0, "dark"), (20, "dark"), (2000, "no_focus"), (9000, "saturated")]
)
def test_frames_with_nothing_in_them_are_unfit(level, code):
    frames = np.random.default_rng(0).poisson(level, (13, 200, 200)).clip(0, 4095).astype(np.uint16)
    assert [f.code for f in reconstruct(frames, plain()[1]).findings if f.unfit][0] == code  # noqa: RUF015


def test_a_slide_far_out_of_focus_is_unfit():
    assert "out_of_focus" in codes(reconstruct(*simulate(focus=Focus(20))[:2]))


@given(st.integers(16, 300), st.integers(16, 300))
def test_any_frame_size_gives_twice_its_pixels(rows, columns):
    frames, rig, *_ = plain()
    field = reconstruct(frames[:, :rows, :columns], rig, Options(fit_pose=rows % 4 == 0)).field
    assert field.shape == (2 * rows, 2 * columns)
    assert np.isfinite(field).all()


@given(st.integers(1, 5000), st.integers(2, 4), st.sampled_from([MARGIN, NARROW_MARGIN]))
def test_tiles_share_every_pixel_out_once_and_only_neighbours_meet(length, factor, margin):
    total, ends = np.zeros(length * factor), []
    for _, share in spans(0, length, factor, margin):
        total[share.in_field : share.in_field + len(share.weight)] += share.weight
        assert 0 <= share.in_tile <= TILE * factor - len(share.weight)
        assert len(ends) < 2 or ends[-2] <= share.in_field
        ends.append(share.in_field + len(share.weight))
    np.testing.assert_allclose(total, 1, atol=1e-5)


@given(st.floats(-5, 5), st.floats(-3, 3), st.integers(0, 11))
def test_a_surface_ignores_one_wild_point(level, slope, wild):
    points = np.stack(
        np.meshgrid(np.linspace(-600, 600, 4), np.linspace(-400, 400, 3)), -1
    ).reshape(-1, 2)
    true = level + slope * points[:, 0] / 1000
    np.testing.assert_allclose(
        Surface.fit(points, true + 25 * (np.arange(12) == wild), 0.3)(points), true, atol=0.1
    )
