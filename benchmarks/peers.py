"""What we are compared with: PtyLab, and the paper's own size of detector."""

import contextlib
import io
import time

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from scope_daemon.detection.detector import Detector
from scope_daemon.training.detector.export import Draft
from scope_daemon.training.detector.faster_rcnn import build
from scope_daemon.training.onnx_files import to_onnx

FIELD_PIXELS = 4104 * 3006


def ptylab(frames, rig, centre_um, iterations):
    """The object on one square tile, and the CPU-seconds of the iterations alone."""
    from PtyLab import Engines, ExperimentalData, Params, Reconstruction
    from PtyLab.Monitor.Monitor import DummyMonitor
    from PtyLab.utils.utils import fft2c

    size = frames.shape[-1]
    data = ExperimentalData(None, "FPM")
    data.ptychogram = (frames * (1000 / frames.mean())).astype(np.float32)
    data.encoder = (rig.leds.xy_mm * 1e-3 - np.multiply(centre_um, 1e-6))[:, ::-1]
    data.wavelength, data.dxd = rig.optics.wavelength_um * 1e-6, rig.camera.pixel_um * 1e-6
    data.zled = rig.leds.distance_mm * 1e-3
    data.magnification = rig.optics.magnification
    data.NA = rig.optics.na
    data._setData()
    params = Params()
    params.positionOrder, params.probeBoundary = "NA", True
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        threadpool_limits(1),
    ):
        state = Reconstruction(data, params)
        state.No, state.initialObject, state.initialProbe = 2 * size, "upsampled", "circ"
        state.initializeObjectProbe()
        sines = (np.arange(size) - size // 2) * rig.optics.wavelength_um / (rig.pixel_um * size)
        state.probe[...] = np.hypot(sines, sines[:, None]) < rig.optics.na
        engine = Engines.qNewton(state, data, params, DummyMonitor())
        engine.numIterations = iterations
        began = time.process_time()
        for _ in engine.reconstruct() or ():
            pass
        return fft2c(np.squeeze(state.object)), time.process_time() - began


def ptylab_seconds_a_field(frames, rig):
    """Ten iterations on a sample of tiles, scaled to a field's pixels with no overlap."""
    tiles = [frames[:, 1400:1656, left : left + 256] for left in (1700, 1956, 2212)]
    return min(ptylab(tile, rig, (0, 0), 10)[1] for tile in tiles) * FIELD_PIXELS / 256**2


def paper_seconds_a_field(cache):
    """The untrained VGG-16 preset on one of its 896-pixel tiles, scaled likewise."""
    if not (path := cache / "paper.onnx").exists():
        torch.manual_seed(0)
        model = to_onnx(build("paper", "complex"), torch.rand(1, 8, 128, 160), (2, 3), "planes")
        Draft(model, Detector().info).save(path)
    session = Detector(path)._session
    tile = np.random.default_rng(0).normal(0, 0.3, (1, 8, 448, 448)).astype(np.float32)
    seconds = []
    for _ in range(2):
        began = time.process_time()
        session.run(None, {"planes": tile})
        seconds.append(time.process_time() - began)
    return min(seconds) * 4 * FIELD_PIXELS / 896**2
