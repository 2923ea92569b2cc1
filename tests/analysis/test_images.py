import shutil

import numpy as np
import pytest
import tifffile

from scope_daemon.analysis.images import Images
from scope_daemon.analysis.reports import Fitted
from scope_daemon.errors import ScopeError
from scope_daemon.recording import FieldNotes, Recording
from tests.support.commands import cli


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images") / "recording"
    cli("synthesize", "-o", folder, "--fields", 3, "--sensor", "160x128")
    return folder


@pytest.fixture
def recording(made, tmp_path):
    return Recording.open(shutil.copytree(made, tmp_path / "copy"))


def field(images, recording, number, rig=None):
    fitted = Fitted(rig=rig or recording.rig, hot_pixels=[], shape=(128, 160))
    return images.take(recording, number, recording.field_path(number), fitted).image.field


def test_working_ahead_changes_no_field_in_any_order(recording):
    images = Images()
    for number in (0, 1, 0, 2):
        alone = field(Images(), recording, number)
        np.testing.assert_array_equal(field(images, recording, number), alone)


def test_a_field_that_is_taken_again_or_given_another_rig_is_solved_again(recording):
    field(images := Images(), recording, 0)
    images._ahead[1].result()
    recording.write(1, tifffile.imread(recording.field_path(2)), FieldNotes())
    np.testing.assert_array_equal(field(images, recording, 1), field(Images(), recording, 2))
    turned = recording.rig.but(leds=recording.rig.leds.moved(2, 0, 0, 0))
    np.testing.assert_array_equal(
        field(images, recording, 2, turned), field(Images(), recording, 2, turned)
    )


def test_a_damaged_field_fails_in_its_own_turn(recording):
    recording.field_path(1).write_bytes(b"not a picture")
    images = Images()
    assert field(images, recording, 0).shape == (256, 320)
    with pytest.raises(ScopeError, match="field_001"):
        field(images, recording, 1)
    assert field(images, recording, 2).shape == (256, 320)
