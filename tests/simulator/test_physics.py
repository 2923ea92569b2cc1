import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from scope_daemon.cells import Label, is_red
from scope_daemon.simulator.bench import Slide
from scope_daemon.simulator.imaging import GUARD, Focus, Scene, padded
from scope_daemon.simulator.instrument import NOMINAL_RIG
from tests.support.fields import LEFT, TOP

SMEAR = Slide.smear(5, 3).specimen


@pytest.mark.parametrize("led_mm", [14.0, 14.9, 15.12, 15.4])
def test_the_split_model_matches_plain_propagation_across_the_dark_field_boundary(led_mm):
    """The reference lights a patch on 0.7 mm of glass with the whole spherical wave."""
    side = padded(128)
    size = 4096
    rig = NOMINAL_RIG.but(leds=NOMINAL_RIG.leds.but(ring_radius_mm=led_mm))
    rng = np.random.default_rng(0)
    bumps = fft.ifft2(
        fft.fft2(rng.normal(size=(160, 160, 2)) @ [1, 1j])
        * (np.hypot(*np.meshgrid(*[fft.fftfreq(160)] * 2)) < 0.08)
    )
    bumps *= 2 * np.outer(*[np.hanning(160)] * 2)
    patch = 1 + np.pad(bumps - bumps.mean(), side - 80).astype(np.complex64)
    found = Scene(rig, patch, (128, 128)).intensity(1, Focus(2), emitters=1)

    start = size // 2 - 2 * GUARD - 127
    x = ((np.arange(size) - size // 2) * 0.1725)[None]
    fade = np.clip((size // 2 * 0.1725 - np.abs(x)) / 120, 0, 1)
    fade = (np.sin(fade * np.pi / 2) ** 2).astype(np.float32)
    path = np.sqrt((x - 1000 * led_mm) ** 2 + x.T**2 + 30_000**2) / 0.525 % 1
    wave = np.exp(2j * np.pi * path.astype(np.float32)) * fade * fade.T
    wave[start : start + 2 * side, start : start + 2 * side] *= patch
    sine2 = np.add.outer(*[(fft.fftfreq(size, 0.1725).astype(np.float32) * 0.525) ** 2] * 2)
    pupil = (sine2 < 0.45**2) * np.exp(2j * np.pi * 2 / 0.525 * np.sqrt(np.abs(1 - sine2)))
    seen = np.s_[start + 2 * GUARD : start + 2 * GUARD + 256 : 2]
    expected = (
        np.abs(fft.ifft2(fft.fft2(wave) * pupil)[seen, seen]) ** 2 * (1 + (led_mm / 30) ** 2) ** -2
    )
    assert np.abs(found - expected).mean() < 0.02
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.95


def test_a_tilted_slide_is_defocused_as_a_level_one_at_that_height():
    thin = Slide.smear(5, 3).mounting.thin_object(
        SMEAR.density(LEFT, TOP, 2 * padded(400), 2 * padded(64)), 0.3
    )
    scene, edge = Scene(NOMINAL_RIG, thin, (64, 400)), np.s_[:, 340:360]
    tilted = scene.intensity(3, Focus(0, (30, 0)))[edge]
    near, far = (scene.intensity(3, Focus(z))[edge] for z in (30 * 150 * 0.345e-3, 0))
    assert np.abs(tilted - near).mean() < 0.15 * np.abs(tilted - far).mean()


@given(st.integers(-2000, 2000), st.integers(0, 150))
def test_any_window_shows_the_same_film(left, shift):
    whole = SMEAR.density(LEFT + left, TOP, 300, 40)
    np.testing.assert_allclose(
        SMEAR.density(LEFT + left + shift, TOP, 150, 40), whole[:, shift : shift + 150], atol=1e-6
    )


def test_a_full_field_holds_the_cells_and_the_parasitemia_asked_for():
    cells = SMEAR.cells(LEFT, TOP, 8208, 6012)
    assert is_red(cells).sum() == pytest.approx(13_000, rel=0.02)
    assert (cells["label"] == Label.infected).sum() == pytest.approx(650, rel=0.12)
