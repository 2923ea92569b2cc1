"""Each fault at every step of a two-field scan, with the real drivers on their stand-ins."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest

from scope_daemon.hardware import grbl
from scope_daemon.simulator.bench import Slide, simulated_bench
from tests.support.faults import FAULTS, inject
from tests.support.rigs import frames_of, scan, stand_ins


def recorded(microscope):
    with tempfile.TemporaryDirectory() as scratch:
        return frames_of(scan(microscope, Path(scratch) / "recording"))


def steps_survived(rig, fault, expected):
    """Move the fault on until the scan ends before it."""
    for step in itertools.count():
        seen = []
        inject(rig, fault, lambda n, seen=seen, step=step: seen.append(n) or n == step)
        assert np.array_equal(recorded(rig.microscope), expected), (fault, step)
        assert rig.board.lit == {}
        if step not in seen:
            return step


def main():
    bench = simulated_bench((256, 320), Slide.smear(2, 4))
    with pytest.MonkeyPatch.context() as monkeypatch, stand_ins(monkeypatch, bench) as rig:
        monkeypatch.setattr(grbl, "SILENCE_S", 0.8)
        expected = recorded(bench.microscope())
        for fault in FAULTS:
            steps = steps_survived(rig, fault, expected)
            print(f"{fault}: the same frames at each of {steps} steps", flush=True)


if __name__ == "__main__":
    main()
