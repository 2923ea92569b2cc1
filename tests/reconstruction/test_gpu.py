import numpy as np
import pytest

from scope_daemon.reconstruction import Options, reconstruct, stitching
from tests.support.fields import simulate

pytest.importorskip("cupy")
gpu = pytest.importorskip("scope_daemon.reconstruction.gpu")
pytestmark = pytest.mark.skipif(not gpu.available(), reason="It needs an NVIDIA GPU.")


@pytest.mark.parametrize(("phase_rad", "passes"), [(1, 2), (3, 7)])
def test_the_gpu_gives_the_cpu_s_field_and_the_same_every_time(monkeypatch, phase_rad, passes):
    frames, rig, *_ = simulate(phase_rad=phase_rad)
    options, calibration = Options(passes=passes), reconstruct(frames, rig).calibration
    on_cpu = reconstruct(frames, rig, options, calibration=calibration).field
    monkeypatch.setattr(stitching, "WORTH_A_GPU", 1)
    on_gpu, again = (reconstruct(frames, rig, options, calibration=calibration).field for _ in "12")
    assert 0 < np.abs(on_gpu - on_cpu).mean() < 1e-3
    np.testing.assert_array_equal(on_gpu, again)
