"""The solver and the detector on an NVIDIA GPU, beside the CPU. It needs onnxruntime-gpu too."""

import time

import numpy as np
import tifffile

from benchmarks.common import arguments, synthesized
from scope_daemon.detection.detector import Detector
from scope_daemon.reconstruction import gpu, reconstruct, stitching
from scope_daemon.recording import Recording
from scope_daemon.threads import own_the_cores


def best_of_three(work, *given, **named):
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        result = work(*given, **named)
        seconds.append(time.perf_counter() - began)
    return result, min(seconds)


def main():
    options, worth_a_gpu = arguments(__doc__), stitching.WORTH_A_GPU
    assert gpu.available()
    print(f"{own_the_cores()} cores")
    for phase_rad in (1, 4):
        made = ("--sensor", "4104x3006", "--fields", 1, "--colour", "--phase-rad", phase_rad)
        recording = Recording.open(synthesized(options.cache / f"one-{phase_rad}", *made))
        frames, colour = tifffile.imread(recording.field_path(0)), recording.colour(0)
        known = reconstruct(frames, recording.rig).calibration
        fields = []
        for name, stitching.WORTH_A_GPU in (("CPU", np.inf), ("GPU", worth_a_gpu)):
            image, seconds = best_of_three(
                reconstruct, frames, recording.rig, colour=colour, calibration=known
            )
            fields.append(image.field)
            print(f"{phase_rad} rad, {image.passes} passes, {name}: {seconds:.2f} s", flush=True)
        print(f"They differ by {np.abs(np.subtract(*fields)).mean():.1e} in the mean")

        detector = Detector()
        for provider in ("CPUExecutionProvider", "CUDAExecutionProvider"):
            detector._session.set_providers([provider])
            reading, seconds = best_of_three(
                detector.read, image.field, image.pixel_um, image.tint, "centre"
            )
            counts = np.bincount(reading.cells["label"])
            print(f"Detector, {provider}: {seconds:.2f} s, {counts} cells by label", flush=True)


if __name__ == "__main__":
    main()
