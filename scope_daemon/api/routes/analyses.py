"""Import a recording, and analyse one again."""

import tempfile
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from starlette.concurrency import run_in_threadpool

from scope_daemon.api.access import Reviewer, Technician
from scope_daemon.api.daemon import Lab
from scope_daemon.api.media import Number, takes
from scope_daemon.laboratory import analyses, importing
from scope_daemon.laboratory.analyses import AnalysisView
from scope_daemon.laboratory.scan_view import ScanView

router = APIRouter(prefix="/scans/{scan_id}", tags=["analyses"])


@router.post("/recording", **takes("application/octet-stream"))
async def import_recording(
    scan_id: str,
    specimen_id: Annotated[str, Query(description="The specimen that the recording shows.")],
    content_length: Annotated[int, Header(ge=0, include_in_schema=False)],
    request: Request,
    caller: Technician,
    lab: Lab,
) -> ScanView:
    """Give a waiting order a recording that was made elsewhere. The body is its folder, zipped."""
    await run_in_threadpool(importing.prepare, lab, scan_id, specimen_id, 2 * content_length)
    with tempfile.TemporaryFile(dir=lab.store.folder) as upload:
        async for chunk in request.stream():
            await run_in_threadpool(upload.write, chunk)
        return await run_in_threadpool(
            importing.import_recording, lab, scan_id, specimen_id, upload, caller.name, caller.role
        )


@router.get("/analyses")
def list_analyses(scan_id: str, _: Technician, lab: Lab) -> list[AnalysisView]:
    """Oldest first."""
    return analyses.list_analyses(lab, scan_id)


@router.post("/analyses", status_code=202)
def analyse_again(scan_id: str, caller: Technician, lab: Lab) -> list[AnalysisView]:
    """With the daemon's model, beside the scan's own analysis. A failed scan is tried again."""
    return analyses.analyse_again(lab, scan_id, caller.name)


@router.post("/analyses/{analysis_id}/adopt")
def adopt_analysis(
    scan_id: str, analysis_id: Number, caller: Reviewer, lab: Lab
) -> list[AnalysisView]:
    """Review and sign this analysis from now on. A signed scan needs an open correction."""
    return analyses.adopt(lab, scan_id, analysis_id, caller.name)
