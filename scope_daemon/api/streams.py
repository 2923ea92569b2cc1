"""Event streams. A scan is read once for each change, however many follow it, and never polled."""

import asyncio
from collections.abc import AsyncGenerator

from scope_daemon.clinical.actions import Role
from scope_daemon.clinical.states import ENDED
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.scan_view import ScanView, get_scan

WOKEN_AT_ONCE = 20
"""Between these the event loop serves other requests."""


class Streams:
    def __init__(self, lab: Laboratory) -> None:
        self._lab, self._closed = lab, False
        self._followed: dict[str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        lab.store.watchers.append(self._notice)

    def _notice(self, topics: set[str]) -> None:
        for followers in filter(None, map(self._followed.get, topics)):
            assert self._loop
            asyncio.run_coroutine_threadsafe(self._wake(followers), self._loop)

    @staticmethod
    async def _wake(followers: set[asyncio.Event]) -> None:
        for number, follower in enumerate(list(followers), 1):
            follower.set()
            if number % WOKEN_AT_ONCE == 0:
                await asyncio.sleep(0.001)

    def close(self) -> None:
        self._closed = True
        self._notice(set(self._followed))

    async def follow(self, scan_id: str, role: Role) -> AsyncGenerator[ScanView]:
        """The scan at once, and on each change until it has ended."""
        self._loop, changed, last = asyncio.get_running_loop(), asyncio.Event(), None
        followers = self._followed.setdefault(scan_id, set())
        followers.add(changed)
        try:
            while True:
                changed.clear()
                if (now := get_scan(self._lab, scan_id, role)) != last:
                    yield (last := now)
                if now.state in ENDED or self._closed:
                    return
                await changed.wait()
        finally:
            followers.remove(changed)
            if not followers:
                del self._followed[scan_id]
