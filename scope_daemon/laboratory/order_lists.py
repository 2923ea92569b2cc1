"""Take thousands of orders in one transaction, without making each pay for its own queries."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scope_daemon.clinical.orders import Order
from scope_daemon.laboratory import intake, lifecycle
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.records import scan_columns, scans_by_number, specimen_columns
from scope_daemon.storage.store import insert_rows
from scope_daemon.storage.tables import ReceivedOrder, Scan, Specimen
from scope_daemon.text import fold


class OrderList:
    """Each order must have a specimen's number of its own. `place` each, and then call `finish`.

    An order for a number that was never used meets no earlier one, so it is stored as plain rows.
    """

    def __init__(
        self, session: Session, lab: Laboratory, orders: Sequence[Order], actor: str
    ) -> None:
        self._session, self._lab, self._actor = session, lab, actor
        self._new: list[Order] = []
        self._received: dict[str, list[Order]] = defaultdict(list)
        query = select(Specimen.key, ReceivedOrder.content).join(Specimen.scans).join(Scan.orders)
        query = query.where(Specimen.key.in_([fold(order.specimen_id) for order in orders]))
        for key, content in session.execute(query):
            self._received[key].append(Order.model_validate(content))
        used = (order for order in orders if fold(order.specimen_id) in self._received)
        unlike = (order.specimen_id for order in used if not self._is_repeat(order))
        self._earlier = scans_by_number(session, unlike)

    def _is_repeat(self, order: Order) -> bool:
        return order in self._received.get(fold(order.specimen_id), ())

    def place(self, order: Order) -> bool:
        """Whether it makes a scan. One that was received before never does, even if cancelled."""
        if self._is_repeat(order):
            return False
        intake.require_possible(self._session, self._lab, order)
        if earlier := self._earlier.get(fold(order.specimen_id)):
            return intake.place_after(self._session, earlier, order, self._actor).created
        intake.count_one_more(self._session)
        self._new.append(order)
        return True

    def finish(self) -> None:
        session, actor = self._session, self._actor
        last_specimen, last_scan = (
            session.scalar(select(func.max(key))) or 0 for key in (Specimen.id, Scan.number)
        )
        specimens: list[dict[str, Any]] = []
        scans: list[dict[str, Any]] = []
        received: list[dict[str, Any]] = []
        for count, order in enumerate(self._new, 1):
            specimen, number = last_specimen + count, last_scan + count
            specimens.append(
                {"id": specimen, "key": fold(order.specimen_id), **specimen_columns(order)}
            )
            keys = {"number": number, "id": secrets.token_hex(8), "specimen_row": specimen}
            scans.append(keys | scan_columns(order) | {"ordered_by": actor})
            content = order.model_dump(mode="json", exclude_unset=True)
            received.append({"scan_number": number, "content": content, "ordered_by": actor})
        insert_rows(session, Specimen, specimens)
        lifecycle.enter_rows(session, scans, actor)
        insert_rows(session, ReceivedOrder, received)
