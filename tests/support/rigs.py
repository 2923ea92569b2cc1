"""The three real drivers, wired to stand-ins that share one simulated slide."""

from contextlib import contextmanager
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import tifffile

from scope_daemon.acquisition.runner import Plan, acquire
from scope_daemon.hardware import grbl, ids_camera, led_board
from scope_daemon.hardware.assembly import real_microscope
from scope_daemon.hardware.protocols import Cancel
from scope_daemon.recording import Recording
from scope_daemon.rig import PAPER_RIG, Wiring
from scope_daemon.simulator.bench import TRAVEL
from scope_daemon.simulator.terminal import serial_device
from tests.support.firmware import emulated_board
from tests.support.grbl import FakeGrbl
from tests.support.ids import FakeIds


class Bystander:
    """An operator who never needs to act."""

    def show(self, frame, defocus_um):
        pass


def scan(microscope, folder, plan=Plan(2), operator=Bystander()):  # noqa: B008
    recording = (
        Recording.open(folder) if folder.exists() else Recording.create(folder, microscope.rig)
    )
    acquire(microscope, recording, plan, Cancel(), operator, lambda count, total: None)
    return recording


def frames_of(recording):
    return np.stack([tifffile.imread(path) for path in recording.fields().values()])


@contextmanager
def stand_ins(monkeypatch, bench):
    for module in (led_board, grbl):
        monkeypatch.setattr(module, "BOOT_S", 0)
    monkeypatch.setattr(ids_camera, "READ_OUT_S", 0.2)
    controller = FakeGrbl(lambda position: setattr(bench, "position", position))
    render = lru_cache(200)(lambda lit, exposure_ms, at: bench.frame(dict(lit), exposure_ms, at))
    with emulated_board() as board, serial_device(controller.answer) as stage_port:
        camera = FakeIds(
            monkeypatch,
            bench.instrument.shape,
            lambda ms: render(tuple(board.lit.items()), ms, bench.position),
        )
        rig = PAPER_RIG.but(
            devices=Wiring(light_port=board.port), stage=TRAVEL.but(port=stage_port)
        )
        yield SimpleNamespace(
            rig=rig, microscope=real_microscope(rig), board=board, grbl=controller, camera=camera
        )
