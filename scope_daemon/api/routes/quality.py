"""Control slides and their lots, the laboratory's validation of a model, and monthly figures."""

from typing import Annotated

from fastapi import APIRouter, Query

from scope_daemon.api.access import Administrator, Reviewer, Technician
from scope_daemon.api.daemon import Lab
from scope_daemon.clinical.controls import Lot
from scope_daemon.clinical.monthly import Month
from scope_daemon.laboratory import controls, lots, monthly, validation
from scope_daemon.laboratory.policy import Validation
from scope_daemon.laboratory.validation import NewValidation

router = APIRouter(tags=["quality"])


@router.get("/controls")
def list_controls(_: Technician, lab: Lab) -> controls.Controls:
    return controls.list_controls(lab)


@router.get("/control-lots")
def list_control_lots(_: Technician, lab: Lab) -> list[Lot]:
    """Newest first."""
    return lots.list_lots(lab)


@router.post("/control-lots", status_code=201)
def add_control_lot(body: Lot, caller: Reviewer, lab: Lab) -> Lot:
    return lots.add_lot(lab, body, caller.name)


@router.put("/validation")
def record_validation(body: NewValidation, caller: Administrator, lab: Lab) -> Validation:
    """This model's unsigned and later results are no longer marked for research use."""
    return validation.record_validation(lab, body, caller.name)


@router.delete("/validation", status_code=204)
def withdraw_validation(caller: Administrator, lab: Lab) -> None:
    validation.withdraw_validation(lab, caller.name)


@router.get("/months")
def list_months(
    _: Technician, lab: Lab, year: Annotated[int | None, Query(ge=2000, le=3000)] = None
) -> list[Month]:
    """The figures of each month so far, of this year unless another is given."""
    return monthly.months_of(lab, year)
