"""The parts of a running daemon, as routes reach them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from scope_daemon.api.accounts import Credentials
from scope_daemon.api.limiter import Limiter
from scope_daemon.detection.blasts import BlastScorer
from scope_daemon.lis.outbox import Outbox
from scope_daemon.scans.service import Scans
from scope_daemon.scans.viewing import Viewing

CHANGES_A_MINUTE = 6000


class Daemon:
    def __init__(self, scans: Scans) -> None:
        self.scans, self.store = scans, scans.store
        self.outbox, self.viewing = Outbox(self.store), Viewing(self.store)
        self.credentials = Credentials(self.store)
        self.guesses_by_name, self.guesses_by_address = Limiter(5, 300), Limiter(30, 300)
        self.changes = Limiter(CHANGES_A_MINUTE, 60)
        self.stopping = False

    @cached_property
    def blast_scorer(self) -> BlastScorer:
        return BlastScorer()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self.viewing.helper.close)
            for part in (self.scans, self.outbox):
                part.start()
                stack.callback(part.stop)
            yield


async def _daemon(request: Request) -> Daemon:
    daemon: Daemon = request.app.state.daemon
    return daemon


Parts = Annotated[Daemon, Depends(_daemon)]
