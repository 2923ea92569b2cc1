import json
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from scope_daemon.cells import Label, boxes
from scope_daemon.detection.detector import DEFAULT_MODEL, Detector
from scope_daemon.detection.planes import View
from scope_daemon.errors import ScopeError
from scope_daemon.recording.tiff import write_ome
from scope_daemon.simulator.bench import Slide
from scope_daemon.training import fitting, onnx_files
from scope_daemon.training.detector import metrics, runs, unfolding
from scope_daemon.training.detector.batches import batch, planes_of
from scope_daemon.training.detector.faster_rcnn import build, parameter_count
from scope_daemon.training.detector.fields import Fields
from scope_daemon.training.detector.scoring import ADDED, ROW, match
from scope_daemon.training.sets import coco
from tests.support.commands import cli
from tests.support.fields import LEFT, TOP

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def lab_set(tmp_path_factory):
    """Fields as `reconstruct` writes them, with plain COCO boxes and a patient for each."""
    folder, images, notes = tmp_path_factory.mktemp("set"), [], []
    for number in range(6):
        slide = Slide.smear(30, number)
        write_ome(
            folder / f"{number}.ome.tif",
            slide.mounting.thin_object(slide.specimen.density(LEFT, TOP, 320, 288), 0.3),
            0.1725,
        )
        images.append(
            {
                "id": number,
                "file_name": f"{number}.ome.tif",
                "width": 320,
                "height": 288,
                "patient": f"P{number}",
            }
        )
        cells = slide.specimen.cells(LEFT, TOP, 320, 288)
        for (x, y, w, h), label in zip(
            (boxes(cells) / 0.1725).tolist(), cells["label"].tolist(), strict=True
        ):
            notes.append(
                {
                    "image_id": number,
                    "category_id": label + 10,
                    "bbox": [x - w / 2, y - h / 2, w, h],
                }
            )
    categories = [{"id": label + 10, "name": label.name} for label in Label]
    (folder / "annotations.json").write_text(
        json.dumps({"images": images, "annotations": notes, "categories": categories})
    )
    return folder


@pytest.fixture(scope="module")
def run(lab_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    examples = coco.part(coco.load_set(lab_set), "train")
    settings = runs.Recipe(steps=4, refinement_steps=2, batch=3).on(examples, DEFAULT_MODEL)
    runs.train(settings, examples, folder, lambda *_: None, DEFAULT_MODEL)
    return folder


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_the_three_variants_have_equal_numbers_of_parameters(preset):
    with torch.device("meta"):
        counts = [
            parameter_count(build(preset, variant)) for variant in ("intensity", "real", "complex")
        ]
    assert max(counts) / min(counts) < 1.02


def test_the_paper_preset_has_the_shapes_of_its_table_1():
    with torch.device("meta"):
        network = build("paper", "complex")
        fine, context = network.features(torch.empty(1, 8, 448, 448))
    assert fine.shape == context.shape == (1, 512, 56, 56)
    assert (len(network.anchors), network.head[0].weight.shape) == (9, (4096, 25088))


def test_onnx_and_pytorch_agree(run, lab_set):
    network = runs.load(run)[1]
    model = onnx_files.to_onnx(network, torch.rand(1, 8, 128, 160), (2, 3), "planes")
    assert b"site-packages" not in model.SerializeToString()
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for tile, least in (
        (View(coco.load_set(lab_set)[0].field(), 0.1725, None).planes(), 10),
        (np.zeros((8, 32, 24), np.float32), 1),
    ):
        with torch.no_grad():
            expected = network(torch.from_numpy(tile[None]))
        assert len(expected[0]) >= least
        for ours, theirs in zip(session.run(None, {"planes": tile[None]}), expected, strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(), atol=2e-3, rtol=1e-3)


def test_a_lab_exports_and_evaluates_its_model_on_unseen_patients_only(run, lab_set, tmp_path):
    printed = json.loads(cli("export", run, lab_set, "-o", model := tmp_path / "own.onnx"))
    assert printed["threshold"] == Detector(model).info.threshold
    assert printed["measured"]["none"]["performance"]["sensitivity"]["value"] > 0.7
    figures = json.loads(cli("evaluate", model, lab_set, "--against", model))
    assert figures["all"]["counted_over_true"] == pytest.approx(1, abs=0.1)
    assert figures["mcnemar"] == {"only_first_right": 0, "only_second_right": 0, "p_value": 1}
    with pytest.raises(ScopeError, match="trained or tuned on 5"):
        cli("evaluate", model, lab_set, "--all")
    with pytest.raises(ScopeError, match="other settings"):
        cli("train", lab_set, "-o", run, "--steps", 5)


def test_the_8_bit_model_becomes_a_network_that_gives_the_same_answers(lab_set):
    network, examples = build("compact", "complex"), coco.load_set(lab_set)
    torch.manual_seed(0)
    unfolding.restore(network, DEFAULT_MODEL, batch(Fields(examples, CPU), 2)[0])
    tile = View(examples[0].field(), 0.1725, None).planes()[None]
    theirs = onnxruntime.InferenceSession(DEFAULT_MODEL).run(None, {"planes": tile})
    with torch.no_grad():
        ours = [part.numpy() for part in network(torch.from_numpy(tile))]
    sure = theirs[1] > 0.5
    partner, overlaps = match(theirs[0][sure], ours[0])
    assert sure.sum() >= 10
    assert overlaps.min() > 0.85
    assert np.abs(ours[2][partner] - theirs[2][sure]).mean() < 0.01


def test_training_sees_the_planes_that_the_detector_is_given(lab_set):
    example, rng = coco.load_set(lab_set)[0], np.random.default_rng(0)
    view = View(example.field(), 0.1725, rng.normal(size=(2, 144, 160)).astype("f4"))
    wave, _ = Fields([example], CPU).squares(torch.tensor([0]), torch.tensor([[32, 16]]), 64)
    part = view.part(16, 80, 32, 96)
    ours = planes_of(wave, torch.from_numpy(part.tint[None]))
    np.testing.assert_allclose(ours[0], part.planes(), atol=0.004)


def test_a_batchs_boxes_follow_its_flips(lab_set):
    fields = Fields(coco.load_set(lab_set), CPU)
    for seed in range(8):
        torch.manual_seed(seed)
        planes, truth = batch(fields, 1)
        boxed = np.zeros((128, 128), bool)
        for x, y, width, height in truth.boxes[0].numpy() / 2:
            across, down = np.abs(np.arange(128) - [[x], [y]])
            boxed |= (down[:, None] < height / 2 + 1) & (across < width / 2 + 1)
        stained = planes[0, 2].numpy() < -0.4
        assert boxed[stained].mean() > 0.85 > 0.7 > boxed.mean()


def test_a_run_that_falls_behind_skips_steps_and_still_ends_its_schedule(monkeypatch):
    layer, taken = torch.nn.Linear(1, 1), []
    monkeypatch.setattr(fitting, "time", SimpleNamespace(monotonic=lambda: len(taken)))
    fitting.fit(
        layer,
        lambda step: layer.weight.sum(),
        steps=1000,
        seed=0,
        rate=0.01,
        seconds=200,
        report=lambda step, loss: taken.append(step),
    )
    assert len(taken) == pytest.approx(200, abs=2)
    assert taken[-1] > 990


def test_a_model_is_measured_again_without_training(lab_set, tmp_path):
    cli("export", DEFAULT_MODEL, lab_set, "-o", model := tmp_path / "own.onnx")
    assert onnx.load(model).graph == onnx.load(DEFAULT_MODEL).graph
    assert Detector(model).info.performance != Detector().info.performance
    assert list(Detector(model).info.measured) == ["none"]


def test_a_useless_model_is_not_written(lab_set, tmp_path):
    notes = json.loads((lab_set / "annotations.json").read_text())
    for image in notes["images"]:
        image["file_name"] = f"fields\\{image['file_name']}"
    for note in notes["annotations"]:
        note["category_id"] = {10: 11, 11: 10}.get(note["category_id"], note["category_id"])
    (tmp_path / "fields").symlink_to(lab_set)
    (tmp_path / "annotations.json").write_text(json.dumps(notes))
    with pytest.raises(ScopeError, match="finds 0%"):
        cli("export", DEFAULT_MODEL, tmp_path, "-o", tmp_path / "own.onnx")
    assert not (tmp_path / "own.onnx").exists()


def test_a_resumed_run_ends_as_an_unbroken_one(lab_set, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_EVERY", 3)
    examples = coco.load_set(lab_set)
    settings = runs.Recipe(steps=6, refinement_steps=0, batch=2, variant="real").on(examples)

    def power_cut(step, loss):
        if step == 5:
            raise KeyboardInterrupt

    runs.train(settings, examples, tmp_path / "whole", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        runs.train(settings, examples, tmp_path / "broken", power_cut)
    with pytest.raises(ScopeError, match="not finished"):
        runs.load(tmp_path / "broken")
    runs.train(settings, examples, tmp_path / "broken", lambda *_: None)
    torch.testing.assert_close(
        *(runs.load(tmp_path / name)[1].state_dict() for name in ("whole", "broken"))
    )


def test_folds_never_share_a_patient(lab_set):
    examples = coco.load_set(lab_set) * 2
    folds = coco.fold(examples, 3)
    assert np.array_equal(folds[:6], folds[6:])
    assert np.bincount(folds).tolist() == [4, 4, 4]


def test_the_papers_table_2_gives_its_table_3():
    kinds = [
        (1, 0.8, 1, 12670),
        (1, 0.8, 0, 324),
        (0, 0.8, 0, 82965),
        (0, 0.8, 1, 372),
        (1, 0, -1, 46),
        (0, 0, -1, 169),
        (ADDED, 0, 1, 119),
        (ADDED, 0, 0, 620),
    ]
    rows = np.zeros(sum(kind[3] for kind in kinds), ROW)
    rows["truth"], rows["overlap"], rows["score"] = np.repeat(
        np.array(kinds)[:, :3], [kind[3] for kind in kinds], axis=0
    ).T
    table = metrics.paper_table(rows, 0.5)
    assert list(table.values())[:8] == [kind[3] for kind in kinds]
    # The paper's table 3 averages its folds, and gives 99.10% where its own counts give 99.42%.
    assert (table["tpr"], table["tnr"]) == pytest.approx((0.9716, 0.9942), abs=1e-4)


def test_a_run_of_no_steps_keeps_the_earlier_runs_faster_rcnn(run, lab_set, tmp_path):
    cli(
        "train", lab_set, "-o", tmp_path, "--start-from", run, "--steps", 0, "--refinement-steps", 2
    )
    before, after = (runs.load(folder)[1] for folder in (run, tmp_path))
    torch.testing.assert_close(before.stages.state_dict(), after.stages.state_dict())
    assert not torch.equal(before.refinement.spot.weight, after.refinement.spot.weight)


def test_cross_validation_tests_every_cell_once(lab_set, tmp_path):
    options = ("--folds", 3, "--steps", 1, "--refinement-steps", 0, "--variant", "intensity")
    figures = json.loads(cli("cross-validate", lab_set, "-o", tmp_path, *options))
    infected = sum((example.labels == Label.infected).sum() for example in coco.load_set(lab_set))
    kinds = ("well_classified", "misclassified", "missed")
    assert sum(fold[f"{kind}_infected"] for fold in figures["folds"] for kind in kinds) == infected
