"""The parts of a running daemon, as routes reach them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from scope_daemon.api.limiter import Limiter
from scope_daemon.api.streams import Streams
from scope_daemon.detection.blasts import BlastScorer
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.credentials import Credentials
from scope_daemon.lis.outbox import Outbox
from scope_daemon.workers.supervisor import Supervisor

CHANGES_A_MINUTE = 6000


class Daemon:
    def __init__(self, workers: Supervisor) -> None:
        self.workers, self.lab, self.store = workers, workers.lab, workers.lab.store
        self.outbox, self.streams = Outbox(self.store), Streams(self.lab)
        self.credentials = Credentials(self.store)
        self.guesses_by_name, self.guesses_by_address = Limiter(5, 300), Limiter(30, 300)
        self.changes = Limiter(CHANGES_A_MINUTE, 60)

    @cached_property
    def blast_scorer(self) -> BlastScorer:
        return BlastScorer()

    def problems(self) -> list[str]:
        found = (part.problem for part in (self.store, *self.workers.threads, self.outbox))
        return list(dict.fromkeys(filter(None, found)))

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.workers.running():
            self.outbox.start()
            try:
                yield
            finally:
                self.outbox.stop()


async def _daemon(request: Request) -> Daemon:
    daemon: Daemon = request.app.state.daemon
    return daemon


async def _laboratory(request: Request) -> Laboratory:
    return (await _daemon(request)).lab


Parts = Annotated[Daemon, Depends(_daemon)]
Lab = Annotated[Laboratory, Depends(_laboratory)]
