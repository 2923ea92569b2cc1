"""Deliver signed results: at least once, and in order for each specimen."""

import threading
import time

import structlog
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from scope_daemon.clinical.report import Report
from scope_daemon.errors import UnavailableError
from scope_daemon.laboratory.deliveries import OUTBOX, RETRY, WAITING, destinations_in
from scope_daemon.laboratory.destinations import Destination
from scope_daemon.storage.store import Store
from scope_daemon.storage.tables import Delivery, SignedReport
from scope_daemon.text import fold
from scope_daemon.workers.worker import Worker

log = structlog.get_logger()
FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 300.0
TICK_S = 0.5
PAUSE_S = 0.1
"""After a refusal. OpenELIS's bridge refuses a message that comes sooner after the last."""


def _destination(session: Session, name: str) -> Destination:
    """With `keeps_orders` settled."""
    known = destinations_in(session)
    if (to := known[name]).keeps_orders is not None:
        return to
    hosts = {each.url.host for each in known.values() if each.kind == "fhir"}
    return to.model_copy(update={"keeps_orders": len(hosts) == 1})


def _versions(session: Session, delivery: Delivery) -> tuple[list[Report], bool]:
    """Those that the destination may have, and then this one. Also whether it surely has one."""
    rows = session.execute(
        select(SignedReport.content, Delivery.delivered_at)
        .join_from(Delivery, SignedReport)
        .where(Delivery.destination == delivery.destination, Delivery.scan_id == delivery.scan_id)
        .where(Delivery.id <= delivery.id)
        .order_by(Delivery.id)
    ).all()
    return [Report.model_validate(row.content) for row in rows], any(r.delivered_at for r in rows)


class Outbox(Worker):
    """Each destination has its own thread while it has work, so a slow one holds up no other.

    Waits are kept in memory on the monotonic clock: a restart tries everything at once, whatever
    the wall clock says.
    """

    def __init__(self, store: Store) -> None:
        super().__init__("outbox")
        self._store = store
        self._not_before: dict[int | str, float] = {}
        """By delivery after a refusal, and by destination when it cannot be reached."""
        self._senders: dict[str, threading.Thread] = {}
        store.watchers.append(self._notice)

    def stop(self) -> None:
        super().stop()
        for sender in self._senders.values():
            sender.join(1)

    def _notice(self, topics: set[str]) -> None:
        if RETRY in topics:
            self._not_before.clear()
        if topics & {OUTBOX, RETRY}:
            self.wake()

    def _due(self, key: int | str) -> bool:
        return self._not_before.get(key, 0) <= time.monotonic()

    def step(self) -> bool:
        with self._store.read() as session:
            names = session.scalars(select(Delivery.destination).where(WAITING).distinct()).all()
        for name in names:
            busy = name in self._senders and self._senders[name].is_alive()
            if self._due(name) and not busy:
                self._senders[name] = threading.Thread(
                    target=self._drain, args=(name,), name="sender", daemon=True
                )
                self._senders[name].start()
        if names:
            self.rest(TICK_S)
        return bool(names)

    def _drain(self, name: str) -> None:
        query = select(Delivery.id, Delivery.specimen_id).filter_by(destination=name).where(WAITING)
        held: set[str] = set()
        try:
            with self._store.read() as session:
                waiting = session.execute(query.order_by(Delivery.id)).all()
            for number, specimen_id in waiting:
                if self.stopping or not self._due(name):
                    return
                specimen = fold(specimen_id)
                if specimen in held or not (self._due(number) and self._send(number)):
                    held.add(specimen)
        except (DBAPIError, UnavailableError):
            # A delivery that cannot be recorded will be sent again, which must not be a flood.
            self._not_before[name] = time.monotonic() + LONGEST_WAIT_S

    def _send(self, number: int) -> bool:
        """Whether the specimen's later results may follow."""
        from scope_daemon.lis.transports import RefusedError, deliver

        with self._store.read() as session:
            if (delivery := session.get_one(Delivery, number)).dropped_at:
                return True
            to = _destination(session, delivery.destination)
            reports, informed = _versions(session, delivery)
        try:
            if not informed and (kind := to.why_not(reports[-1])):
                raise RefusedError(f"The destination no longer takes {kind}.")
            deliver(to, reports, delivery.message_id)
        except Exception as error:  # Whatever went wrong, the result waits and the page says why.
            refused = isinstance(error, RefusedError)
            wait_s = min(FIRST_WAIT_S * 2 ** min(delivery.attempts, 20), LONGEST_WAIT_S)
            key = delivery.id if refused else delivery.destination
            self._not_before[key] = time.monotonic() + wait_s
            # The destination's own words may name the patient, so they stay out of the log.
            log.warning("delivery failed", delivery=delivery.id, attempts=delivery.attempts + 1)
            self._record(delivery, str(error)[:500] or type(error).__name__)
            time.sleep(PAUSE_S if refused else 0)
            return False
        self._record(delivery, None)
        return True

    def _record(self, delivery: Delivery, problem: str | None) -> None:
        with self._store.write() as session:
            stored = session.get_one(Delivery, delivery.id)
            stored.attempts, stored.last_error = stored.attempts + 1, problem
            stored.delivered_at = None if problem else time.time()
