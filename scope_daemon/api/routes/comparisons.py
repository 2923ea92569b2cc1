"""Compare the instrument with the laboratory's reference method."""

from typing import Annotated

from fastapi import APIRouter, Body

from scope_daemon.api.access import Administrator, Reviewer, Technician
from scope_daemon.api.daemon import Lab
from scope_daemon.clinical.comparison import ReferenceResult
from scope_daemon.laboratory import comparisons
from scope_daemon.laboratory.comparisons import ComparisonPlan, ComparisonSummary, ComparisonView
from scope_daemon.lis.spreadsheets.references import ReferenceList, read_references

router = APIRouter(prefix="/comparisons", tags=["quality"])


@router.get("")
def list_comparisons(_: Technician, lab: Lab) -> list[ComparisonSummary]:
    return comparisons.list_comparisons(lab)


@router.post("", status_code=201)
def begin_comparison(body: ComparisonPlan, caller: Administrator, lab: Lab) -> ComparisonView:
    """It is of the model that is in use now."""
    return comparisons.begin_comparison(lab, body, caller.name)


@router.get("/{comparison_id}")
def get_comparison(comparison_id: str, _: Technician, lab: Lab) -> ComparisonView:
    return comparisons.get_comparison(lab, comparison_id)


@router.put("/{comparison_id}/plan")
def change_plan(
    comparison_id: str, body: comparisons.PlanChange, caller: Administrator, lab: Lab
) -> ComparisonView:
    return comparisons.change_plan(lab, comparison_id, body, caller.name)


@router.post("/{comparison_id}/references")
def enter_references(
    comparison_id: str, body: list[ReferenceResult], caller: Reviewer, lab: Lab
) -> ComparisonView:
    """All or none. One for a specimen that has one already takes its place."""
    return comparisons.enter_references(lab, comparison_id, body, caller.name)


@router.post("/{comparison_id}/import")
def import_references(
    comparison_id: str,
    content: Annotated[bytes, Body(media_type="text/csv")],
    caller: Reviewer,
    lab: Lab,
) -> ReferenceList:
    """The same from a CSV file or a workbook. The answer says what was read, and what was not."""
    listed = read_references(content)
    comparisons.enter_references(lab, comparison_id, listed.references, caller.name)
    return listed


@router.delete("/{comparison_id}/references")
def remove_reference(
    comparison_id: str, specimen_id: str, caller: Reviewer, lab: Lab
) -> ComparisonView:
    return comparisons.remove_reference(lab, comparison_id, specimen_id, caller.name)
