"""The instrument's state, the laboratory's settings, and its training set."""

import tempfile
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from scope_daemon.api.access import Administrator, Reviewer, Technician
from scope_daemon.api.daemon import Lab, Parts
from scope_daemon.api.media import download, gives
from scope_daemon.clinical.settings import Settings
from scope_daemon.laboratory import overview, settings
from scope_daemon.laboratory.training_set import MAX_SCANS, write_training_set

router = APIRouter(tags=["laboratory"])


@router.get("/instrument")
def get_instrument(_: Technician, daemon: Parts) -> overview.InstrumentView:
    equipment = daemon.workers.equipment
    return overview.instrument(
        daemon.lab,
        manual_stage=equipment.microscope.stage is None,
        calibrated=equipment.sensor_maps is not None,
        problems=daemon.problems(),
    )


@router.patch("/settings")
def change_settings(body: settings.SettingsChange, caller: Administrator, lab: Lab) -> Settings:
    """Keys that are left out keep their values. Signed results do not change."""
    return settings.change_settings(lab, body, caller.name)


@router.get("/training-set", **gives("application/zip"))
def export_training_set(
    caller: Reviewer,
    daemon: Parts,
    scan_id: Annotated[list[str], Query(max_length=MAX_SCANS)] = [],  # noqa: B006
) -> Response:
    """A COCO set of the reviewed parts of these signed scans, or else of the latest 50."""
    archive = tempfile.TemporaryFile(dir=daemon.store.folder)  # noqa: SIM115
    try:
        reconstruct = daemon.workers.tiles.reconstruct
        write_training_set(daemon.lab, scan_id, caller.name, reconstruct, archive)
    except BaseException:
        archive.close()
        raise
    archive.seek(0)
    chunks = iter(lambda: archive.read(1 << 20), b"")
    return StreamingResponse(
        chunks,
        headers=download("training-set.zip"),
        media_type="application/zip",
        background=BackgroundTask(archive.close),
    )
