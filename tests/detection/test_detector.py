import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from scipy.special import logit

from scope_daemon.cells import Label, boxes, is_red, table
from scope_daemon.detection import blasts
from scope_daemon.detection.detector import DEFAULT_MODEL, Detector
from scope_daemon.detection.film_quality import clarity
from scope_daemon.detection.planes import View
from scope_daemon.detection.squares import Squares
from scope_daemon.errors import ScopeError
from scope_daemon.performance import Colouring
from scope_daemon.simulator import parasites
from scope_daemon.simulator.bench import Slide
from scope_daemon.simulator.drawing import holding, infected_cell, red_cell
from scope_daemon.simulator.smear import MIMICS
from scope_daemon.simulator.specimen import Mounting, add_patch
from scope_daemon.simulator.white_cells import white_stock
from scope_daemon.training import onnx_files
from scope_daemon.training.detector.scoring import match
from tests.support.fields import LEFT, TOP

detector = cache(Detector)
SLIDE = Slide.smear(10, 4)


def wave(density):
    return SLIDE.mounting.thin_object(np.asarray(density, np.float32), 0.3)


def film(side=1000, smear=SLIDE.specimen):
    return smear.density(LEFT, TOP, side, side)


def test_each_cell_is_counted_once_across_tiles_with_its_kind():
    """Drawn cells check the plumbing. They say nothing of accuracy on real ones."""
    truth = SLIDE.specimen.cells(LEFT, TOP, 2600, 2600)
    found = detector().detect(wave(film(2600)), 0.1725)
    partner, _ = match(boxes(truth[is_red(truth)]), boxes(found[is_red(found)]))
    assert (partner >= 0).mean() > 0.99
    assert is_red(found).sum() == pytest.approx(is_red(truth).sum(), rel=0.01)
    for label in (Label.infected, Label.white_cell, Label.platelet):
        assert (found["label"] == label).sum() == pytest.approx(
            (truth["label"] == label).sum(), rel=0.25, abs=1
        )


def in_colour(sprites):
    """The wave and the tint of these cells in a row, 20 um apart."""
    density = np.zeros((128, 116 * len(sprites), 3), np.float32)
    for n, sprite in enumerate(sprites):
        sprite.stamp(density, 116 * n + 58, 64)
    density = cv2.GaussianBlur(density, (0, 0), 0.8)
    red, green, blue = np.moveaxis(density, 2, 0)
    return wave(green), 0.1725, np.stack([red - green, blue - green])


@pytest.mark.parametrize("draw", parasites.FORMS)
def test_every_drawn_stage_is_taken_for_a_parasite_and_named(draw):
    rng = np.random.default_rng(1)
    sprites = [infected_cell(rng, draw(rng)) for _ in range(50)]
    cells, stages = detector().find(*in_colour(sprites))
    flagged = np.flatnonzero(cells["label"] == Label.infected)
    assert 40 <= len(flagged) <= 50
    assert sum(stages[row] == sprites[0].stage for row in flagged) >= 35


def test_a_close_call_hardly_depends_on_the_way_that_the_cell_lies(monkeypatch):
    rng = np.random.default_rng(2)
    rings = [parasites.FORMS[0](rng) for _ in range(80)]
    faint = [replace(ring, density=ring.density * rng.uniform(0.3, 0.6)) for ring in rings]
    field, pixel_um, tint = in_colour([infected_cell(rng, ring) for ring in faint])

    def log_odds(field, tint, along):
        cells = detector().detect(field, pixel_um, tint)
        return logit(np.sort(cells[is_red(cells)], order=along)["score"])

    def disagreement():
        one, other = log_odds(field, tint, "x_um"), log_odds(field.T, tint.mT, "y_um")
        return np.abs(one - other)[(np.minimum(one, other) > 1) & (np.maximum(one, other) < 4)]

    four_looks = disagreement()
    monkeypatch.setattr("scope_daemon.detection.detector.CLOSE", (1, 1))
    assert len(four_looks) >= 10
    assert four_looks.mean() < 0.5 * disagreement().mean()


def test_turned_squares_keep_their_tint_on_their_wave():
    field = np.random.default_rng(0).random((200, 200)).astype(np.complex64)
    view = View.of(field, 0.5, np.stack([field.real[::2, ::2]] * 2))
    cells = table(np.array([[50.0, 31, 8, 8], [70.5, 52, 8, 8]]), 0, 0)
    row = Squares.round(view, cells).turned().row()
    assert row.field.shape == (80, 480)
    np.testing.assert_array_equal(row.tint[0], row.field.real[::2, ::2])


def test_drawn_mimics_and_white_cells_are_not_taken_for_parasites():
    rng = np.random.default_rng(1)
    odd = [holding(rng, red_cell(rng), draw(rng)) for draw in MIMICS for _ in range(15)]
    cells = detector().detect(*in_colour(odd + white_stock(20)[::4]))
    assert (cells["label"] == Label.infected).sum() <= 2
    assert (cells["label"] == Label.white_cell).sum() == 25
    assert cells["score"].max() < detector().info.unmistakable


def test_colour_frames_that_the_model_was_not_measured_with_are_not_used():
    field, tint = wave(film(400)), np.full((2, 200, 200), -0.3, np.float32)
    ring, green = (detector().read(field, 0.1725, own, Colouring.ring) for own in (tint, None))
    assert (ring.evidence.colouring, ring.cells.tolist()) == ("none", green.cells.tolist())
    assert detector().read(field, 0.1725, tint).evidence.colouring == "centre"


def test_a_cell_on_the_border_of_two_fields_is_counted_once():
    field = wave(film(1600))
    whole = is_red(detector().detect(field, 0.1725)).sum()
    strips = sum(is_red(detector().detect(strip, 0.1725)).sum() for strip in np.split(field, 4))
    assert strips == pytest.approx(whole, rel=0.025)


@pytest.mark.parametrize("scale", [0.75, 1.5])
def test_other_pixel_sizes_are_resampled(scale):
    usual = detector().detect(wave(film()), 0.1725)
    other = detector().detect(wave(cv2.resize(film(), None, fx=scale, fy=scale)), 0.1725 / scale)
    assert (match(boxes(usual), boxes(other))[1] > 0.7).mean() > 0.93


def test_a_model_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(ScopeError, match="made for pixels"):
        detector().detect(wave(film(64)), 0.9)
    with pytest.raises(ScopeError, match="does not fit"):
        Detector(blasts.DEFAULT_MODEL)
    onnx_files.save(
        onnx.load(DEFAULT_MODEL),
        detector().info.model_copy(update={"classes": ("cat",)}),
        tmp_path / "m",
    )
    with pytest.raises(ScopeError, match="classes"):
        Detector(tmp_path / "m")
    with pytest.raises(ScopeError, match="not an ONNX model"):
        Detector(Path(__file__))


def precipitate():
    specks = (np.random.default_rng(0).random((1000, 1000)) < 0.002).astype(np.float32)
    return film() + cv2.GaussianBlur(cv2.dilate(specks, np.ones((5, 5))), (0, 0), 1)


@pytest.mark.parametrize(
    ("density", "reasons"),
    [
        (film, set()),
        (lambda: film(smear=replace(SLIDE.specimen, layers=lambda x: 0.25)), set()),
        (lambda: np.zeros((600, 600)), {"no_cells"}),
        (lambda: film(smear=replace(SLIDE.specimen, layers=lambda x: 3.0)), {"thick"}),
        (
            lambda: cv2.resize(film(500), None, fx=2, fy=2),
            {"wrong_size", "no_cells", "not_a_monolayer"},
        ),
        (
            lambda: cv2.resize(film(2000), None, fx=0.5, fy=0.5),
            {"wrong_size", "no_cells", "not_a_monolayer"},
        ),
        (precipitate, {"precipitate"}),
        (lambda: 0.3 * film(), {"too_pale"}),
        (lambda: cv2.GaussianBlur(film(), (0, 0), 5), {"too_blurred"}),
    ],
    ids=["monolayer", "sparse", "bare", "thick", "20x", "5x", "precipitate", "pale", "blurred"],
)
def test_unfamiliar_fields_are_named(density, reasons):
    reading = detector().read(wave(density()), 0.1725)
    found = {finding.code for finding in reading.findings}
    assert found <= reasons
    assert bool(found) == bool(reasons) == (reading.evidence is None)


def test_clarity_follows_stain_focus_and_mounting():
    def seen(density, phase_rad=1.0):
        field = Mounting(phase_rad).thin_object(density, density.mean() * 2.8)
        return clarity(field, 0.1725, detector().detect(field, 0.1725))

    good = seen(film())
    assert good.shortfalls == pytest.approx((0, 0, 0), abs=0.02)
    assert seen(film() * np.float32(0.4)).contrast == pytest.approx(0.4 * good.contrast, rel=0.1)
    assert seen(cv2.GaussianBlur(film(), (0, 0), 2.5)).blur_um > 1.3 * good.blur_um
    assert seen(film(), 3).slope_rad_per_um == pytest.approx(3 * good.slope_rad_per_um, rel=0.1)


def test_the_specks_on_the_glass_foretell_those_flagged_on_the_cells():
    """Each speck is like a ring's two dots of chromatin, so that the detector is misled."""
    speck, clean = np.zeros((15, 15), np.float32), film(1500, Slide.smear(0, 4).specimen)
    cv2.circle(speck, (5, 6), 1, 0.9, -1)
    cv2.circle(speck, (9, 8), 2, 0.9, -1)
    assert detector().read(wave(clean), 0.1725).evidence.deposit.specks_per_cell < 0.05
    flagged = foretold = 0
    for places in np.random.default_rng(0).integers(0, 1500, (4, 400, 2)):
        density = clean.copy()
        for left, top in places:
            add_patch(density, cv2.GaussianBlur(speck, (0, 0), 1), left, top)
        seen = detector().read(wave(density), 0.1725).evidence
        deposit = seen.deposit
        assert deposit.specks_per_cell == pytest.approx(400 * 42 / (1500 * 0.1725) ** 2, rel=0.35)
        flagged += seen.candidates
        foretold += seen.red_cells * deposit.specks_per_cell * deposit.flagged / deposit.tried
    assert flagged > 80
    assert foretold == pytest.approx(flagged, rel=0.5)


def test_a_model_of_format_1_is_given_green_alone_and_keeps_its_rates(tmp_path):
    answers = {
        "boxes": [[50, 50, 44, 44], [150, 50, 44, 44]],
        "objectness": [1, 1],
        "odds": [[1, 0, 0, 0, 0], [0.1, 0.9, 0, 0, 0]],
    }
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Identity", [f"{name}_"], [name]) for name in answers],
        "constant",
        [onnx.helper.make_tensor_value_info("planes", 1, [1, 3, 112, 208])],
        [onnx.helper.make_tensor_value_info(name, 1, None) for name in answers],
        [onnx.numpy_helper.from_array(np.float32(v), f"{name}_") for name, v in answers.items()],
    )
    model = onnx.helper.make_model(
        graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 18)]
    )
    rates = {"value": 0.01, "low": 0, "high": 0.02}
    as_released = {
        "format": 1,
        "name": "own",
        "preset": "compact",
        "variant": "complex",
        "pixel_um": 0.1725,
        "threshold": 0.85,
        "seen_patients": [],
        "normalisation": "empty glass is 1; planes are real - 1, 4 * (modulus - 1), imaginary",
        "classes": ["healthy", "infected", "white_cell", "platelet", "background"],
        "performance": {"sensitivity": rates, "false_positive_rate": rates, "curve": [[0.1, 0.9]]},
    }
    onnx.helper.set_model_props(model, {"scope_daemon": json.dumps(as_released)})
    onnx.save(model, path := tmp_path / "own.onnx")
    y, x = np.ogrid[:100, :200]
    stained = wave(0.3 * (np.hypot(x % 100 - 50, y - 50) < 21))
    reading = Detector(path).read(stained, 0.1725, np.ones((2, 50, 100), "f4"))
    assert (reading.cells["label"].tolist(), reading.stages) == ([0, 1], {})
    assert (reading.evidence.colouring, reading.evidence.unmistakable) == ("none", 1)
    assert reading.evidence.measured.unmistakable_by_chance == 0.02
