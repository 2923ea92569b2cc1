"""Review a scan's cells, and sign its result."""

from fastapi import APIRouter

from scope_daemon.api.access import Anyone, Reviewer, Technician
from scope_daemon.api.daemon import Lab, Parts
from scope_daemon.clinical.report import Reason, Report, Signature
from scope_daemon.laboratory import results, review, signoff
from scope_daemon.laboratory.marks import NewMark, add_mark
from scope_daemon.laboratory.review import CellDecisions, ReviewView

router = APIRouter(prefix="/scans/{scan_id}", tags=["review"])


@router.get("/review")
def get_review(scan_id: str, caller: Technician, daemon: Parts) -> ReviewView:
    """The best-scored cells, then a random sample of the other candidates, then marked cells."""
    view = review.get_review(daemon.lab, scan_id, caller.role)
    daemon.workers.tiles.warm_up()
    return view


@router.post("/review/decisions")
def decide_cells(scan_id: str, body: CellDecisions, caller: Reviewer, lab: Lab) -> ReviewView:
    """A signed scan needs an open correction."""
    return review.decide(lab, scan_id, body, caller.name, caller.role)


@router.post("/review/marks")
def mark_cell(scan_id: str, body: NewMark, caller: Reviewer, daemon: Parts) -> ReviewView:
    """Confirm a parasite in a cell that the gallery does not show."""
    photograph = daemon.workers.tiles.photograph
    return add_mark(daemon.lab, scan_id, body, caller.name, caller.role, photograph)


@router.post("/sign")
def sign_result(scan_id: str, body: Signature, caller: Reviewer, lab: Lab) -> Report:
    """Make the result final. Signing it again, with a reason, corrects it."""
    return signoff.sign(lab, scan_id, body, caller.name)


@router.post("/correction")
def open_correction(scan_id: str, body: Reason, caller: Reviewer, lab: Lab) -> ReviewView:
    """Let a signed scan's decisions and order be changed. Its report stands until it is signed."""
    return signoff.open_correction(lab, scan_id, body.reason, caller.name, caller.role)


@router.delete("/correction")
def discard_correction(scan_id: str, caller: Reviewer, lab: Lab) -> ReviewView:
    """Put everything back as it was signed."""
    return signoff.discard_correction(lab, scan_id, caller.name, caller.role)


@router.post("/void")
def void_result(scan_id: str, body: Reason, caller: Reviewer, lab: Lab) -> Report:
    return signoff.void(lab, scan_id, body.reason, caller.name)


@router.get("/reports", response_model_exclude_unset=True)
def list_reports(scan_id: str, _: Anyone, lab: Lab) -> list[Report]:
    """Every signed version, oldest first."""
    return results.get_versions(lab, scan_id)
