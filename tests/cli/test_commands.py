import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from scope_daemon.cells import boxes, is_red
from scope_daemon.cli import main
from scope_daemon.rig import load_rig
from scope_daemon.simulator.bench import Slide
from scope_daemon.training.detector.scoring import match
from tests.support.fields import LEFT, TOP

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cli(monkeypatch, capsys):
    """Returns what was printed, or the sentence that the command failed with."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["scope-daemon", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr().out
        assert bool(ended.value.code) == fails, ended.value.code
        return ended.value.code if fails else printed

    return run


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made") / "recording"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "scope_daemon",
            "synthesize",
            "-o",
            folder,
            "--fields",
            "2",
            "--sensor",
            "832x640",
            "--parasitemia",
            "0",
        ],
        check=True,
    )
    return folder


@pytest.fixture
def recording(made, tmp_path):
    return shutil.copytree(made, tmp_path / "recording")


def rows(path):
    with path.open() as file:
        return [row for row in csv.DictReader(file) if row["label"] in ("healthy", "infected")]


def table(path):
    return np.array(
        [
            [float(row[k]) for k in ("x_um", "y_um", "width_um", "height_um")]
            for row in rows(path)
            if row["field"] == "0"
        ]
    )


def test_a_negative_slide_is_not_detected_and_the_recording_is_left_alone(cli, recording, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in recording.iterdir()}
    result = json.loads(cli("analyze", recording, "--json", "--cells", tmp_path / "cells.csv"))
    assert (result["outcome"], result["parasitemia_percent"], result["simulated"]) == (
        "needs_review",
        None,
        True,
    )
    assert (
        result["red_cells"]
        == len(rows(tmp_path / "cells.csv"))
        == pytest.approx(len(rows(recording / "truth.csv")), rel=0.03)
    )
    assert (
        match(table(recording / "truth.csv"), table(tmp_path / "cells.csv"))[1] > 0.7
    ).mean() > 0.93
    assert before == {path: path.stat().st_mtime_ns for path in recording.iterdir()}


@pytest.mark.parametrize(
    "spoil",
    [lambda f: f // 100, lambda f: np.minimum(f * 4, 4095), lambda f: f[[0, *range(12, 0, -1)]]],
    ids=["dark", "saturated", "mirrored"],
)
def test_unfit_frames_give_no_number(cli, recording, spoil):
    for path in recording.glob("*.tif"):
        tifffile.imwrite(path, spoil(tifffile.imread(path)))
    result = json.loads(cli("analyze", recording, "--json"))
    assert (
        result["outcome"],
        result["parasitemia_percent"],
        result["parasitemia_interval_percent"],
    ) == ("invalid", None, None)
    assert result["findings"][0]["fields"] == [0, 1]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:3_000_000]), "cut short"),
        (lambda p: p.write_bytes(b""), "not a whole TIFF"),
        (lambda p: tifffile.imwrite(p, tifffile.imread(p)[:12]), "12 pages"),
        (lambda p: tifffile.imwrite(p, np.zeros((13, 64, 64, 3), "u1")), "colour"),
        (lambda p: tifffile.imwrite(p, np.full((13, 64, 64), np.nan, "f4")), "not finite"),
        (lambda p: tifffile.imwrite(p, shape=(13, 10_000, 10_000), dtype="u1"), "over the limit"),
        (lambda p: p.with_name("rig.toml").write_text("[optic]"), "optic is not a known key"),
        (lambda p: [field.unlink() for field in p.parent.glob("*.tif")], "no fields"),
    ],
)
def test_a_bad_recording_gets_a_sentence(cli, recording, spoil, cause):
    spoil(recording / "field_000.tif")
    assert cause in cli("analyze", recording, fails=True)


def test_a_tiff_a_folder_and_ptylabs_file_reconstruct_alike_to_ome_tiff(cli, recording, tmp_path):
    frames = tifffile.imread(recording / "field_000.tif")[:, :200, :260]
    rig = load_rig(recording / "rig.toml")
    tifffile.imwrite(recording / "small.tif", frames, compression="lzw")
    (recording / "images").mkdir()
    for led, frame in enumerate(frames):
        Image.fromarray(frame).save(recording / "images" / f"led{led}.png")
    with h5py.File(tmp_path / "ptylab.hdf5", "w") as file:
        file.update(
            ptychogram=frames,
            encoder=rig.leds.xy_mm[:, ::-1] / 1000,
            wavelength=[525e-9],
            dxd=3.45e-6,
            zled=0.03,
            magnification=10,
            NA=0.45,
        )
    results = []
    for source in (recording / "small.tif", recording / "images", tmp_path / "ptylab.hdf5"):
        cli(
            "reconstruct",
            source,
            "-o",
            out := tmp_path / "out.ome.tif",
            "--save-rig",
            tmp_path / "fitted.toml",
            "--save-pupil",
            tmp_path / "pupil.tif",
        )
        results.append(tifffile.imread(out))
    assert (results[0].shape, results[0].dtype) == ((2, 400, 520), np.float32)
    assert np.abs(np.subtract(results[1:], results[0])).mean() < 0.002
    with tifffile.TiffFile(out) as tiff:
        assert 'PhysicalSizeX="0.1725' in tiff.ome_metadata
    assert load_rig(tmp_path / "fitted.toml").leds.brightness
    assert tifffile.imread(tmp_path / "pupil.tif")[0].mean() == pytest.approx(np.pi / 4, abs=0.02)


def test_a_photograph_shares_its_corner_with_the_field(cli, tmp_path):
    smear = Slide.smear(0, 9).specimen
    green = Image.fromarray((220 * np.exp(-smear.density(LEFT, TOP, 900, 700))).astype(np.uint8))
    green.resize((1242, 966)).convert("RGB").save(tmp_path / "film.jpg", quality=95)
    cli("synthesize", "-o", tmp_path / "r", "--image", tmp_path / "film.jpg", "--pixel-um", 0.125)
    cli("analyze", tmp_path / "r", "--cells", tmp_path / "cells.csv")
    truth = smear.cells(LEFT, TOP, 900, 700)
    assert (match(boxes(truth[is_red(truth)]), table(tmp_path / "cells.csv"))[1] > 0.7).mean() > 0.9
    assert "not empty" in cli("synthesize", "-o", tmp_path / "r", fails=True)


def test_doctor_calibrate_and_capture_on_the_simulator(cli, tmp_path):
    options = ("--simulate", "--sensor", "384x320", "--data-dir", tmp_path / "data")
    assert "run in the rig's order" in cli("calibrate", *options)
    assert cli("doctor", *options).count("ok  ") == 6
    cli("capture", *options, "-o", tmp_path / "one")
    assert sorted(path.name for path in (tmp_path / "one").iterdir()) == [
        "colour_000.tif",
        "field_000.tif",
        "rig.toml",
        "sensor.tif",
    ]
    assert load_rig(tmp_path / "one" / "rig.toml").camera.black_level
    assert json.loads(cli("analyze", tmp_path / "one", "--json"))["fields_counted"] == 1


def test_help_imports_nothing_heavy():
    script = (
        "import sys, scope_daemon.cli; print({'numpy', 'fastapi', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_example_rig_is_valid_with_and_without_its_stage(tmp_path):
    text = (ROOT / "deploy" / "rig.toml").read_text()
    head, _, stage = text.partition("# [stage]\n")
    (tmp_path / "rig.toml").write_text(f"{head}[stage]\n{stage.replace('# ', '')}")
    assert load_rig(tmp_path / "rig.toml").but(stage=None) == load_rig(ROOT / "deploy" / "rig.toml")


def test_the_wheel_scans_a_slide_with_its_own_models_and_pages_and_no_extras(process, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site := tmp_path / "site", "zip")
    for extra in ("torch", "ids_peak", "onnx"):
        (site / f"{extra}.py").write_text("raise ImportError")
    outside = {"cwd": site, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = "from scope_daemon.detection.models import SHIPPED; print(SHIPPED)"
    assert subprocess.check_output([sys.executable, "-c", where], text=True, **outside).startswith(
        str(site)
    )
    process.start(**outside)
    order = {
        "specimen_id": "W",
        "slide_loaded": True,
        "fields": 5,
        "colour": True,
        "simulation": {"parasitemia_percent": 8},
    }
    assert process.wait(process.post("/scans", order)["id"])["parasitemia_percent"] > 4
    assert "worklist" in process.client.get("/web/app.js").text


def test_a_copied_field_is_counted_once_and_a_spoilt_colour_file_is_named(cli, made, tmp_path):
    whole = json.loads(cli("analyze", made, "--json"))
    shutil.copytree(made, folder := tmp_path / "copy")
    shutil.copy(folder / "field_000.tif", folder / "field_002.tif")
    (folder / "colour_001.tif").write_bytes(b"II*\0")
    result = json.loads(cli("analyze", folder, "--json"))
    assert result["red_cells"] == whole["red_cells"]
    found = {finding["code"]: finding["fields"] for finding in result["findings"]}
    assert (found["repeated"], found["colour_unused"]) == ([2], [1])


def test_a_photograph_comes_back_in_its_own_colours_with_flat_frames_of_0_1_0(cli, tmp_path):
    smear = Slide.smear(10, 1).specimen
    density = np.dstack([smear.density(LEFT, TOP, 560, 480, channel) for channel in (2, 1, 0)])
    Image.fromarray(photo := (238 * np.exp(-density)).astype("u1")).save(tmp_path / "photo.png")
    source = ("--image", tmp_path / "photo.png", "--pixel-um", 0.1725)
    cli("synthesize", "-o", folder := tmp_path / "r", *source, "--colour")
    maps = np.stack([np.zeros((240, 280), "f4"), np.ones((240, 280), "f4")])
    tifffile.imwrite(folder / "sensor.tif", maps, photometric="minisblack")
    saved = ("-o", tmp_path / "out.ome.tif", "--save-colour", tmp_path / "out.png")
    cli("reconstruct", folder / "field_000.tif", *saved)
    cells, made_again = density[..., 1] > 0.2, np.asarray(Image.open(tmp_path / "out.png"))
    np.testing.assert_allclose(made_again[cells].mean(axis=0), photo[cells].mean(axis=0), atol=10)
    (folder / "colour_000.tif").unlink()
    assert "no colour frames" in cli("reconstruct", folder / "field_000.tif", *saved, fails=True)


def test_an_option_before_its_command_is_not_passed_over(cli, tmp_path):
    given = ("--data-dir", tmp_path / "data", "restore", tmp_path / "backup")
    assert "after the command" in cli(*given, fails=True)
