"""Destinations for signed results, and the outbox."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Path

from scope_daemon.api.access import Administrator, Technician
from scope_daemon.api.daemon import Lab
from scope_daemon.api.media import Number
from scope_daemon.laboratory import deliveries
from scope_daemon.laboratory.deliveries import DeliveryView, ScanDelivery, Unsent
from scope_daemon.lis import destinations
from scope_daemon.lis.destinations import DestinationChange, ShownDestination
from scope_daemon.storage.paging import Limit

router = APIRouter(tags=["delivery"])
DestinationName = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


@router.get("/destinations")
def list_destinations(_: Administrator, lab: Lab) -> dict[str, ShownDestination]:
    return destinations.list_destinations(lab)


@router.put("/destinations/{name}")
def set_destination(
    name: DestinationName,
    body: DestinationChange,
    caller: Administrator,
    lab: Lab,
    if_none_match: Annotated[Literal["*"] | None, Header(description="Only add one.")] = None,
) -> ShownDestination:
    """It gets the results that are signed from now on."""
    return destinations.set_destination(lab, name, body, caller.name, bool(if_none_match))


@router.delete("/destinations/{name}", status_code=204)
def remove_destination(
    name: DestinationName, caller: Administrator, lab: Lab, discard_waiting: bool = False
) -> None:
    destinations.remove_destination(lab, name, caller.name, discard_waiting)


@router.get("/outbox")
def list_outbox(
    _: Technician, lab: Lab, scan_id: str | None = None, limit: Limit = 100
) -> list[DeliveryView]:
    """What still waits, oldest first, and then what was delivered, newest first."""
    return deliveries.list_outbox(lab, scan_id, limit)


@router.get("/outbox/unsent")
def list_unsent(_: Technician, lab: Lab, limit: Limit = 100) -> list[Unsent]:
    """Signed results that are on their way to no destination, newest first."""
    return deliveries.list_unsent(lab, limit)


@router.post("/outbox/{delivery_id}/send")
def send_again(delivery_id: Number, caller: Technician, lab: Lab) -> DeliveryView:
    """Try now, with the same message id. One that has since been corrected is not sent again."""
    return deliveries.send_again(lab, delivery_id, caller.name)


@router.delete("/outbox/{delivery_id}", status_code=204)
def drop_delivery(delivery_id: Number, caller: Administrator, lab: Lab) -> None:
    """Stop trying, so that the specimen's later results can go."""
    deliveries.drop(lab, delivery_id, caller.name)


@router.get("/scans/{scan_id}/delivery")
def get_delivery(scan_id: str, _: Technician, lab: Lab) -> ScanDelivery:
    return deliveries.delivery_of(lab, scan_id)


@router.post("/scans/{scan_id}/send")
def send_result(scan_id: str, caller: Technician, lab: Lab) -> ScanDelivery:
    """Send the signed result to each destination that takes it now, and lacks it."""
    return deliveries.send_later(lab, scan_id, caller.name)
