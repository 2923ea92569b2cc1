import json
from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from scope_daemon.cells import WhiteKind
from scope_daemon.detection.blasts import BlastScorer
from scope_daemon.detection.cell_finder import THUMBNAIL, CellFinder
from scope_daemon.detection.cell_views import network_input
from scope_daemon.errors import ScopeError
from scope_daemon.training.white_cells import experiment, learning, recipe
from scope_daemon.training.white_cells.crops import Crop, load_crops
from scope_daemon.training.white_cells.microscope import drawn_crop, through_microscope
from scope_daemon.training.white_cells.network import FOUR_DIMENSIONAL, BlastNet, ResNet18
from scope_daemon.training.white_cells.variation import Pictures, encoded
from tests.support.commands import cli
from tests.support.white_cells import disc, photograph


def weights_in(network):
    return sum(weight.numel() for weight in network.parameters())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    for n in range(24):
        name = f"UID_{n % 3}_1_{n}_all.png" if n % 2 else f"UID_H{n % 3}_1_{n}_hem.bmp"
        Image.fromarray(disc((50, 30, 100) if n % 2 else (100, 30, 50), seed=n)).save(folder / name)
    return folder


def test_every_algebra_has_as_many_weights_as_the_real_network():
    real = weights_in(BlastNet("real", 10))
    for algebra in FOUR_DIMENSIONAL:
        assert weights_in(BlastNet(algebra, 10)) == pytest.approx(real, rel=0.03)


def test_a_resnet_starts_from_the_weights_that_it_is_given(tmp_path):
    save_file((trained := ResNet18(1000)).state_dict(), tmp_path / "resnet.safetensors")
    assert weights_in(trained) == 11_689_512
    network = ResNet18(3, tmp_path / "resnet.safetensors")
    assert torch.equal(network.layer4[0].conv1.weight, trained.layer4[0].conv1.weight)
    assert network(torch.rand(2, 4, 72, 72)).shape == (2, 3)
    (tmp_path / "other").write_text("no weights")
    with pytest.raises(ScopeError, match="not a ResNet-18"):
        ResNet18(3, tmp_path / "other")


def test_blasts_and_normal_cells_alone_train_a_model_that_onnx_runs_alike(folder, tmp_path):
    crops = load_crops([folder], None)
    (model,) = learning.train([learning.Design("B[-1,+1]", "hsv")], crops, 30, 0)
    learning.export(model, tmp_path / "own.onnx")
    views = np.stack([learning.plain_view(crop) for crop in crops])
    exported = BlastScorer(tmp_path / "own.onnx").judge_views(views)
    assert [v.blast_score for v in exported] == pytest.approx(
        [v.blast_score for v in learning.judge([model], crops)[0]], abs=1e-3
    )
    rows = json.loads(cli("classify-cells", folder, "--json", "--model", tmp_path / "own.onnx"))
    assert [r["kind"] for r in rows] == [
        "blast" if "all" in r["file"][-7:] else "other" for r in rows
    ]
    sized, unsized = recipe.how_the_twins_did([model], crops, 0)
    assert sized.startswith("On black at their true size")
    assert unsized.startswith("On black with no size, a twin flags 4 of 4 blasts and 0 of 4")


def test_the_experiment_runs_every_configuration_and_keeps_subjects_apart(folder, tmp_path):
    options = ("--repeats", 2, "--epochs", 1, "--split", "subject")
    assert len(cli("compare-algebras", folder, "-o", tmp_path, *options).splitlines()) == 2 + 18
    assert len((tmp_path / "t-tests.csv").read_text().splitlines()) == 19
    assert Image.open(tmp_path / "box-plots.png").width > 500
    crops = load_crops([folder], None)
    parts = [experiment.training_part(crops, "subject", repeat, 0) for repeat in range(3)]
    for part in parts:
        seen, unseen = ({c.subject for c in compress(crops, side)} for side in (part, ~part))
        assert seen.isdisjoint(unseen)
    assert (np.sum(parts, axis=0) == 2).all()


def test_all_idb2s_names_give_labels_but_no_subjects(tmp_path):
    for n in range(4):
        Image.fromarray(photograph("lymphocyte")).save(tmp_path / f"Im00{n}_{n % 2}.tif")
    crops = load_crops([tmp_path], None)
    assert [crop.label for crop in crops] == ["normal", "blast"] * 2
    with pytest.raises(ScopeError, match="split by subject"):
        experiment.training_part(crops, "subject", 0, 0)


def test_a_table_beside_the_folder_gives_labels_and_patients(tmp_path):
    (folder := tmp_path / "films").mkdir()
    lines = ["file,label,patient"]
    for n, label in enumerate(["blast", "blast", "smudge", "erythroblast", ""]):
        Image.fromarray(photograph("blast", n)).save(folder / f"{n}.png")
        lines.append(f"{n}.png,{label},P{n // 2}")
    (tmp_path / "films.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    found = [(crop.label, crop.subject) for crop in load_crops([folder], 0.1725)]
    assert found == [("blast", "P0")] * 2 + [("other", "P1"), ("nucleated_red_cell", "P1")]
    cli("train-finder", folder, "--pixel-um", 0.1725, "--epochs", 1, "-o", tmp_path / "f.onnx")
    assert np.isfinite(CellFinder(tmp_path / "f.onnx").find([photograph("blast")])).all()
    (tmp_path / "films.csv").write_text("file,label\n0.png,blats")
    with pytest.raises(ScopeError, match="label 'blats'"):
        load_crops([folder], 0.1725)


def test_the_finders_target_lies_on_the_cell():
    torch.manual_seed(0)
    crop = drawn_crop(np.random.default_rng(0), WhiteKind.lymphocyte)
    pictures, truth = Pictures([crop], np.ones(1), 60, torch.device("cpu")).thumbnails()
    for green, (x, y, _) in zip(pictures[:, 1], truth, strict=True):
        darkness = green.max() - green[int((y + 0.5) * THUMBNAIL), int((x + 0.5) * THUMBNAIL)]
        assert (
            darkness > 0.5 * (green.max() - green[green > 0].min()) or green.min() == 0 < darkness
        )


def test_a_cell_on_black_is_learnt_both_at_its_true_size_and_without_it_and_in_other_tints():
    torch.manual_seed(0)
    crop = Crop(disc(grain=0), 0.125, "blast")
    _, views = Pictures([crop], np.ones(1), 200, torch.device("cpu")).views()
    areas = (views[:, 2] > 40).sum((1, 2)).numpy()
    for sized in (False, True):
        shown = (learning.plain_view(crop, sized)[..., 2] > 40).sum()
        assert np.mean(np.abs(areas / shown - 1) < 0.3) > 0.25
    assert views[:, 2, 36, 36].std() > 5


@pytest.mark.parametrize("encoding", ["rgb", "hsv"])
def test_training_encodes_a_view_as_the_product_does(encoding):
    views = np.random.default_rng(0).integers(0, [250, 200, 90], (3, 72, 72, 3), np.uint8)
    views[0, :20], views[1, :20] = 0, 80
    found = encoded(torch.from_numpy(views).permute(0, 3, 1, 2).float(), encoding)
    np.testing.assert_allclose(found, network_input(views, encoding), atol=0.005)


def test_each_copy_through_the_microscope_shows_its_own_cell():
    rng = np.random.default_rng(0)
    crops = [drawn_crop(rng, WhiteKind(k)) for k in ("blast", "neutrophil", "eosinophil") * 5]
    copies = through_microscope(crops, 0, [1.0])
    found = BlastScorer().judge_views(np.stack([learning.plain_view(copy) for copy in copies]))
    assert len(copies) == 15
    assert [verdict.kind for verdict in found] == [copy.label for copy in copies]


def test_twins_that_never_saw_a_subject_set_the_threshold():
    rng = np.random.default_rng(0)
    crops = [
        replace(drawn_crop(rng, WhiteKind(kind)), subject=f"P{n}")
        for n in range(6)
        for kind in ("blast", "neutrophil")
    ]
    assert sorted(name for part in recipe.thirds(crops, 0) for name in part) == [
        f"P{n}" for n in range(6)
    ]
    _, *twins = recipe.made(learning.Design("real", "rgb"), crops, 2, 0, calibrate=True)
    scores, unseen = [], []
    for twin, subjects in zip(twins, recipe.thirds(crops, 0), strict=True):
        unseen += (own := [crop for crop in crops if crop.subject in subjects])
        scores += [*recipe.log_odds(twin, own)]
    assert recipe.threshold(np.array(scores), unseen) == pytest.approx(0, abs=1e-4)
    lines = list(recipe.how_the_twins_did(twins, crops, 0))
    assert ["of 2 mature cells of 2 subjects" in line for line in lines] == [True] * 3
    with pytest.raises(ScopeError, match="several subjects"):
        recipe.made(learning.Design("real", "rgb"), crops[:2], 1, 0, calibrate=True)


def test_on_glass_the_teacher_outweighs_the_labels():
    rng = np.random.default_rng(0)
    crops = [drawn_crop(rng, WhiteKind(kind)) for kind in ("neutrophil", "blast")]
    last = torch.nn.Linear(4, 4)
    last.weight.data[:], last.bias.data[:] = 0, torch.tensor([0, 0, 9, 0])
    says_other = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), last)
    models = learning.train([learning.Design("real", "rgb")], crops, 25, 0, teacher=says_other)
    assert [verdict.kind for verdict in learning.judge(models, crops)[0]] == ["other"] * 2
