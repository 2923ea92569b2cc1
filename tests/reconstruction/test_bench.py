"""A bench that moves, and a rig.toml that is wrong."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from scope_daemon.reconstruction import reconstruct
from scope_daemon.reconstruction.geometry import Geometry
from scope_daemon.simulator.bench import Slide
from scope_daemon.simulator.faults import STEADY, Faults
from scope_daemon.simulator.imaging import GUARD, Focus, Scene, padded
from scope_daemon.simulator.instrument import Instrument
from scope_daemon.simulator.specimen import Mounting
from tests.support.fields import LEFT, TOP, error, simulate

SHAPE = (288, 320)


@cache
def field(phase_rad=1.0, **faults):
    return simulate(7, SHAPE, phase_rad, Focus(1.5), faults=STEADY.but(**faults))


@cache
def steady(phase_rad=1.0):
    frames, rig, truth, _ = field(phase_rad)
    result = reconstruct(frames, rig)
    return result, error(result.field, truth)


def test_a_steady_bench_is_given_no_motion():
    assert np.abs(steady()[0].motion[1:]).max() < 0.15
    assert steady()[1] < 0.1


@pytest.mark.parametrize(("shake_px", "drift_um"), [(3, 0), (0, -6), (3, 6)])
def test_shake_and_drift_are_measured_and_undone_on_a_later_field(shake_px, drift_um):
    frames, rig, truth, _ = field(shake_px=shake_px, drift_um=drift_um)
    result = reconstruct(frames, rig, calibration=steady()[0].calibration)
    assert not result.findings
    assert error(result.field, truth) < 0.1
    assert result.motion[-1, 2] - result.motion[0, 2] == pytest.approx(drift_um, abs=0.4)
    assert result.motion[1:, :2].std() == pytest.approx(shake_px / 3**0.5, abs=0.4)


def test_a_dry_film_is_undone_too():
    frames, rig, truth, _ = field(3.5, shake_px=3, drift_um=6)
    result = reconstruct(frames, rig)
    assert not result.findings
    assert error(result.field, truth) < 0.15


@pytest.mark.parametrize(
    ("faults", "code", "words"),
    [
        ({"na": 0.85}, "rig_mismatch", "na = 0.4"),
        ({"na": 1.15}, "rig_mismatch", "(not 0.5175)"),
        ({"distance": 0.85}, "rig_mismatch", "(not 25.5)"),
        ({"distance": 1.15, "offset_mm": -4}, "rig_mismatch", "offset_mm = ["),
        ({"magnification": 1.1}, "magnification", "where rig.toml has 11"),
        ({"magnification": 0.8}, "magnification", "where rig.toml has 8"),
    ],
    ids=str,
)
def test_a_wrong_value_of_the_rig_is_fitted_and_named(faults, code, words):
    frames, rig, truth, built = field()
    result = reconstruct(frames, Faults(**faults).described(rig))
    assert error(result.field, truth) < 0.1
    (finding,) = result.findings
    assert finding.code == code
    assert words in finding.message
    if code == "rig_mismatch":
        found, true = Geometry.of(result.calibration.rig), Geometry.of(built.rig)
        assert found[:2] == pytest.approx(true[:2], rel=0.03)
        assert found[3:] == pytest.approx(true[3:], abs=0.15)


def knocked(frames, first, by_px):
    return np.concatenate([frames[:first], np.roll(frames[first:], by_px, axis=2)])


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        (lambda: field(stuck_leds=True, shake_px=1)[0], "leds_stuck"),
        (lambda: field()[0][[4] * 13], "leds_stuck"),
        (lambda: field(late_frames=True)[0], "late_frames"),
        (lambda: knocked(field()[0], 8, 25), "moved"),
        (lambda: knocked(field()[0], 6, 150), "moved"),
        (lambda: knocked(field()[0], 1, 150), "moved"),
        (lambda: field(drift_um=20)[0], "drift"),
        (lambda: field(blur_px=1.2)[0], "too_blurred"),
        (lambda: field(light=0.06)[0], "noisy"),
        (lambda: field(mosaic=True)[0], "mosaic"),
        (lambda: (field()[0] > 2000).astype(np.uint16), "dark"),
        (lambda: (np.random.default_rng(0).random((13, *SHAPE)) < 0.01).astype(np.uint8), "dark"),
    ],
)
@pytest.mark.parametrize("later", [False, True])
def test_what_cannot_be_undone_is_named_and_makes_the_field_unfit(frames, code, later):
    result = reconstruct(
        frames(), field()[1], calibration=steady()[0].calibration if later else None
    )
    assert [finding.code for finding in result.findings if finding.unfit] == [code]
    assert np.isfinite(result.field).all()


@pytest.mark.parametrize(("seed", "at_mm"), [(1, (0, 0)), (2, (0.45, 0.3)), (3, (-0.3, 0))])
def test_a_dry_film_with_sharp_rims_is_not_taken_for_a_fault_of_the_bench(seed, at_mm):
    built = Instrument.built(rng := np.random.default_rng(seed), SHAPE, care=0)
    rig, design = (r.but(leds=r.leds.moved(0, *at_mm, 0)) for r in (built.rig, built.design))
    built = replace(built, rig=rig, design=design)
    scene = built.scene(Slide.smear(5, seed).specimen, Mounting(4, 0.18), LEFT, TOP)
    result = reconstruct(built.frames(scene, Focus(seed - 2), rng, 6), built.described)
    assert not [finding.code for finding in result.findings if finding.unfit]


def test_a_mostly_opaque_target_is_not_taken_for_a_wrong_led_order():
    rng = np.random.default_rng(0)
    built = Instrument.built(rng, SHAPE)
    target = np.full([2 * padded(side) for side in SHAPE], 0.03, np.float32)
    for left, top, width in rng.integers(
        (2 * GUARD, 2 * GUARD, 3), (620, 560, 12), (22, 3)
    ).tolist():
        bars = target[top : top + 5 * width, left : left + 5 * width]
        (bars if width % 2 else bars.T)[
            np.arange(len(bars if width % 2 else bars.T)) // width % 2 == 0
        ] = 1
    scene = Scene(built.rig, cv2.blur(target, (2, 2)).astype(np.complex64), SHAPE)
    result = reconstruct(built.frames(scene, Focus(1), rng, 5), built.described)
    assert not [finding for finding in result.findings if finding.unfit]
