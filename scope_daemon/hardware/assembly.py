"""The real microscope that a rig describes."""

import math
from functools import partial

from scope_daemon.errors import ScopeError
from scope_daemon.hardware import grbl, led_board
from scope_daemon.hardware.ids_camera import open_ids_camera
from scope_daemon.hardware.protocols import Microscope
from scope_daemon.rig import FULL_SENSOR, Rig, Wiring


def real_microscope(rig: Rig) -> Microscope:
    if rig.simulated:
        raise ScopeError(
            "This rig.toml is marked `simulated`. Give the real one, or use --simulate."
        )
    return Microscope(
        rig=rig.but(camera=rig.camera.but(bit_depth=12)),
        camera=partial(open_ids_camera, (rig.devices or Wiring()).camera_serial),
        light=partial(led_board.open_led_board, rig, boot_s=led_board.BOOT_S),
        stage=partial(grbl.open_grbl, rig.stage, boot_s=grbl.BOOT_S) if rig.stage else None,
        frame_pixels=math.prod(FULL_SENSOR),
    )
