"""One scan's pictures as a single page, for an expert elsewhere.

The page is given nothing that a person typed, no time and no decision. So it cannot name the
patient, and the expert reads without knowing what was concluded here.
"""

from base64 import b64encode
from importlib.resources import files

from jinja2 import StrictUndefined, Template
from sqlalchemy import select

from scope_daemon.clinical.result import Tally
from scope_daemon.laboratory import gallery
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import begun, find
from scope_daemon.laboratory.results import require_complete
from scope_daemon.storage.tables import AnalysedField
from scope_daemon.storage.trail import audit

OVERVIEWS = 4
TEMPLATE = files(__package__) / "case.html"


def _inline(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def export_case(lab: Laboratory, scan_id: str, actor: str) -> str:
    with lab.store.write() as session:
        require_complete(scan := find(session, scan_id))
        analysis = begun(scan)[1]
        tally = Tally.model_validate(analysis.tally)
        shown = enumerate(gallery.cells_in(session, analysis), 1)
        cells = [(number, cell.stratum, _inline(cell.jpeg)) for number, cell in shown]
        fields = select(AnalysedField.overview).filter_by(analysis=analysis.id)
        overviews = session.scalars(fields.order_by(AnalysedField.number).limit(OVERVIEWS)).all()
        audit(session, actor, "export case", scan.id)
    page = Template(TEMPLATE.read_text("utf-8"), autoescape=True, undefined=StrictUndefined)
    return page.render(case=scan_id, tally=tally, cells=cells, overviews=map(_inline, overviews))
