"""Order, start, follow and cancel scans."""

from collections.abc import AsyncIterable
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse
from pydantic import Field, StrictBool

from scope_daemon.api.access import Anyone, Technician, is_still, require_role
from scope_daemon.api.daemon import Lab, Parts
from scope_daemon.clinical.actions import Action, least_role
from scope_daemon.clinical.orders import Order
from scope_daemon.clinical.report import Report
from scope_daemon.laboratory import amendments, intake, results, scan_view, scanning, worklist
from scope_daemon.laboratory.amendments import Amendment
from scope_daemon.laboratory.scan_view import ScanView
from scope_daemon.laboratory.worklist import ScanPage, ScanQuery
from scope_daemon.recording.folder import MAX_FIELDS
from scope_daemon.text import Input, Name

router = APIRouter(prefix="/scans", tags=["scans"])
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="A repeat gives the first answer.")
]


class NewScan(Order):
    slide_loaded: StrictBool = False
    """True starts the scan at once: the caller vouches that this specimen is on the stage."""


class SlideLabel(Input):
    specimen_id: Name
    """As read off the slide."""


class Extension(SlideLabel):
    fields: Annotated[int, Field(ge=1, le=MAX_FIELDS, strict=True)] | None = None
    """How many to add. Without it, as many as hold another target of cells."""


class Rescan(Input):
    control: StrictBool = False
    """True keeps a control slide a control."""


class NextField(Input):
    another: StrictBool = True
    """False ends the scan with the fields that it has."""


@router.post("", status_code=201)
def create_scan(
    body: NewScan, caller: Anyone, lab: Lab, idempotency_key: IdempotencyKey = None
) -> ScanView:
    """An order for a specimen that is not yet scanned adds to that specimen's order."""
    if body.slide_loaded:
        require_role(caller, least_role(Action.start))
    order = Order.model_validate(body.model_dump(exclude={"slide_loaded"}, exclude_unset=True))
    return intake.order_scan(
        lab, order, caller.name, caller.role, idempotency_key, body.slide_loaded
    )


@router.get("")
def list_scans(wanted: Annotated[ScanQuery, Query()], caller: Anyone, lab: Lab) -> ScanPage:
    """Newest first."""
    return worklist.list_scans(lab, wanted, caller.role)


@router.get("/lookup")
def look_up_number(specimen_id: Name, caller: Technician, lab: Lab) -> intake.Lookup:
    """`specimen_id` may also be an order's number, as read off a request form."""
    return intake.look_up(lab, specimen_id, caller.role)


@router.get("/{scan_id}")
async def get_scan(scan_id: str, caller: Anyone, lab: Lab) -> ScanView:
    # A read by key never waits for a writer, and is quicker than a hop to a thread.
    return scan_view.get_scan(lab, scan_id, caller.role)


@router.get(
    "/{scan_id}/events", response_class=EventSourceResponse, dependencies=[Depends(get_scan)]
)
async def follow_scan(
    scan_id: str, request: Request, caller: Anyone, daemon: Parts
) -> AsyncIterable[ScanView]:
    """The scan at once, and on each change until it has ended."""
    async with aclosing(daemon.streams.follow(scan_id, caller.role)) as changes:
        async for scan in changes:
            if not await is_still(caller, request):
                return
            yield scan


@router.get("/{scan_id}/result", response_model_exclude_unset=True)
def get_result(scan_id: str, _: Anyone, lab: Lab) -> Report:
    """The latest signed result, with just the keys that it had then, or else the preliminary."""
    return results.get_report(lab, scan_id)


@router.patch("/{scan_id}/order")
def amend_order(scan_id: str, body: Amendment, caller: Technician, lab: Lab) -> ScanView:
    """A signed scan needs an open correction."""
    return amendments.amend(lab, scan_id, body, caller.name, caller.role)


@router.post("/{scan_id}/start")
def start_scan(scan_id: str, body: SlideLabel, caller: Technician, lab: Lab) -> ScanView:
    return scanning.start(lab, scan_id, body.specimen_id, caller.name, caller.role, Action.start)


@router.post("/{scan_id}/resume")
def resume_scan(scan_id: str, body: SlideLabel, caller: Technician, lab: Lab) -> ScanView:
    return scanning.start(lab, scan_id, body.specimen_id, caller.name, caller.role, Action.resume)


@router.post("/{scan_id}/extend")
def extend_scan(scan_id: str, body: Extension, caller: Technician, lab: Lab) -> ScanView:
    """Add fields to a complete scan that is not signed. Its decisions are kept."""
    return scanning.extend(lab, scan_id, body.specimen_id, body.fields, caller.name, caller.role)


@router.post("/{scan_id}/rescan", status_code=201)
def rescan(scan_id: str, caller: Technician, lab: Lab, body: Rescan | None = None) -> ScanView:
    """Order a scan that replaces this one, for the same patient and order."""
    return intake.rescan(lab, scan_id, caller.name, caller.role, (body or Rescan()).control)


@router.post("/{scan_id}/cancel")
def cancel_scan(scan_id: str, caller: Anyone, lab: Lab) -> ScanView:
    """A LIS can cancel only an order that has not been started."""
    return scanning.cancel(lab, scan_id, caller.name, caller.role)


@router.post("/{scan_id}/next-field")
def confirm_field(scan_id: str, body: NextField, caller: Technician, daemon: Parts) -> ScanView:
    """Answer the scan's `prompt`, on a stage that is moved by hand."""
    daemon.workers.acquisition.answer(scan_id, body.another)
    return scan_view.get_scan(daemon.lab, scan_id, caller.role)
