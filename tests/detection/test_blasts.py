import json

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image
from scipy.special import expit
from typer.testing import CliRunner

from scope_daemon.cli import app
from scope_daemon.detection.blasts import BlastScorer
from scope_daemon.detection.cell_finder import CellFinder
from scope_daemon.detection.cell_views import Place, encode, view
from scope_daemon.simulator.drawing import red_cell
from scope_daemon.simulator.white_cells import LOOKS
from tests.support.white_cells import disc, photograph


@pytest.fixture(scope="module")
def scorer():
    return BlastScorer()


def test_the_encodings():
    violet, white = np.full((1, 4, 4, 3), (64, 0, 128), np.uint8), np.full((1, 3), 255.0)
    np.testing.assert_allclose(
        encode(violet, white, "rgb")[0, :, 0, 0], [0, 0.25, 0, 0.5], atol=0.01
    )
    np.testing.assert_allclose(
        encode(violet, white, "hsv")[0, :, 0, 0], [0, -1, 0, -0.5], atol=0.01
    )


@pytest.mark.parametrize("pixel_um", [0.03, 0.125, 0.28, 0.5])
def test_a_view_has_the_place_in_its_middle_at_the_true_size(pixel_um):
    y, x = pixel_um * (np.indices((round(31 / pixel_um), round(40 / pixel_um))) + 0.5)
    rgb = np.dstack(3 * [255 * (np.hypot(x - 25, y - 12) < 5).astype(np.uint8)])
    place = Place(25 / pixel_um - x.shape[1] / 2, 12 / pixel_um - len(x) / 2, pixel_um)
    moments = cv2.moments(view(rgb, place)[..., 0] / 255)
    assert moments["m00"] * 0.28**2 == pytest.approx(25 * np.pi, rel=0.03)
    assert np.divide([moments["m10"], moments["m01"]], moments["m00"]) == pytest.approx(
        35.5, abs=0.2
    )


def test_the_finder_gives_the_place_and_the_magnification():
    rgb = cv2.resize(photograph("neutrophil")[30:, :140], None, fx=3, fy=3)
    (place,) = CellFinder().find([rgb])
    assert (place.x, place.y) == pytest.approx((42, -45), abs=25)
    assert place.pixel_um == pytest.approx(0.1725 / 3, rel=0.2)


@pytest.mark.parametrize("kind", LOOKS)
def test_the_simulators_cells_of_each_kind_are_named_so(scorer, kind):
    found = scorer.judge([(photograph(kind, seed), 0.1725) for seed in range(10)])
    assert [verdict.kind for verdict in found] == [kind] * 10
    assert all((v.blast_score >= 0.5) == (v.kind == "blast") for v in found)


@pytest.mark.parametrize("zoom", [0.7, 4])
def test_a_cell_is_named_at_an_unknown_magnification(scorer, zoom):
    kinds = list(LOOKS)
    crops = [(cv2.resize(photograph(kind), None, fx=zoom, fy=zoom), None) for kind in kinds]
    assert [verdict.kind for verdict in scorer.judge(crops)] == kinds


def test_a_scanned_cell_scores_the_same_mirrored_or_turned_round(scorer):
    cell = view(photograph("blast") // 2 + photograph("monocyte") // 2, Place(3, 5, 0.1725))
    found = scorer.judge_views(np.stack([cell, cell[::-1, ::-1], cell.swapaxes(0, 1)]))
    assert 0.02 < found[0].blast_score < 0.98
    assert [v.blast_score for v in found] == pytest.approx([found[0].blast_score] * 3, abs=2e-4)


@pytest.mark.parametrize("pixel_um", [None, 0.1725])
def test_black_is_no_sign_of_a_blast(scorer, pixel_um):
    rgb = photograph("neutrophil") * (np.hypot(*np.ogrid[-84:84, -84:84]) < 38)[..., None]
    assert scorer.judge([(rgb, pixel_um)])[0].kind == "neutrophil"


def test_a_picture_without_a_score_says_why(scorer):
    noise = np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8)
    pink, glass = (205, 150, 160), (235, 230, 215)
    on_glass = (glass * np.exp(-red_cell(np.random.default_rng(0)).density)).astype(np.uint8)
    cases = [
        ("No white cell", [disc(glass, glass), disc(pink), disc(pink, glass), on_glass, noise]),
        ("no colour", [disc((0, 0, 0), grain=0), photograph("blast")[..., [1, 1, 1]]]),
        ("too small", [noise[:1]]),
    ]
    for words, pictures in cases:
        for score, kind, reason in scorer.judge([(rgb, None) for rgb in pictures]):
            assert (score, kind) == (None, None)
            assert words in reason


def test_a_whole_field_is_refused_and_a_large_crop_is_not(scorer):
    field = np.vstack(
        [np.hstack([photograph("neutrophil", n + m) for n in range(8)]) for m in range(8)]
    )
    eyepiece = field * (np.hypot(*np.ogrid[-672:672, -672:672]) < 672)[..., None]
    for crop in ((field, None), (eyepiece, None), (field[::3, ::3], 0.5175)):
        assert "whole field" in scorer.judge([crop])[0].reason
    granular = cv2.resize(photograph("basophil")[40:-40, 40:-40], None, fx=9, fy=9)
    assert scorer.judge([(granular, None)])[0].kind == "basophil"


def test_a_model_of_format_1_scores_its_cut_outs_as_it_did(tmp_path):
    """Its logit is the mean of its input: a disc 80 pixels wide in 100, in three planes of four."""
    cells = helper.make_tensor_value_info("cells", 1, ["n", 4, 100, 100])
    mean = helper.make_node("ReduceMean", ["cells"], ["logit"], axes=[1, 2, 3], keepdims=0)
    graph = helper.make_graph(
        [mean], "own", [cells], [helper.make_tensor_value_info("logit", 1, ["n"])]
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    info = {"format": 1, "job": "blast likeness", "algebra": "real", "encoding": "rgb"}
    helper.set_model_props(model, {"scope_daemon": json.dumps(info | {"threshold": 0.5})})
    onnx.save(model, tmp_path / "own.onnx")
    cell, nothing = BlastScorer(tmp_path / "own.onnx").judge(
        [(disc(grain=0), None), (disc((205, 150, 160)), None)]
    )
    assert cell.blast_score == pytest.approx(expit(np.pi * 0.4**2 * 190 / 255 / 4), abs=0.001)
    assert (cell.kind, nothing.blast_score) == ("blast", None)


def test_a_bad_file_is_named_and_the_rest_are_scored_as_an_upload_is(tmp_path, lab):
    for name in ("a.png", "c.tif"):
        Image.fromarray(photograph("neutrophil")).save(tmp_path / name)
    (tmp_path / "b.png").write_bytes(cut := (tmp_path / "a.png").read_bytes()[:300])
    done = CliRunner().invoke(app, ["classify-cells", str(tmp_path), "lost.jpg", "--json"])
    first, broken, third, lost = json.loads(done.stdout)
    assert done.exit_code == 1
    assert first["kind"] == third["kind"] == "neutrophil"
    assert first["blast_score"] == third["blast_score"]
    for row in (broken, lost):
        assert row["blast_score"] is None
        assert row["file"] in row["reason"]
        assert row["reason"] in done.stderr
    uploaded = lab.post("/classify-cells", content=(tmp_path / "a.png").read_bytes())
    assert uploaded | {"file": first["file"]} == first
    lab.post("/classify-cells", content=cut, status=422)
