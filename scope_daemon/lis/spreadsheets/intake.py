"""Import a worklist, all of it or none."""

from scope_daemon.errors import ScopeError
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.order_lists import OrderList
from scope_daemon.lis.spreadsheets.worklists import Worklist, wrong


class Imported(Worklist):
    created: int
    already_there: int


def place_all(lab: Laboratory, worklist: Worklist, actor: str, keep: bool) -> Imported:
    """Without `keep` it is only tried, so that a preview meets whatever the import would."""
    with lab.store.write() as session:
        orders = OrderList(session, lab, [row.order for row in worklist.rows], actor)
        for row in worklist.rows:
            try:
                row.already_there = not orders.place(row.order)
            except ScopeError as error:
                raise wrong(row.line, error) from None
        if keep:
            orders.finish()
        else:
            session.rollback()
    known = sum(row.already_there for row in worklist.rows)
    return Imported(**dict(worklist), created=len(worklist.rows) - known, already_there=known)
