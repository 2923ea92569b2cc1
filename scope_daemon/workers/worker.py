"""A thread that does one kind of work, and outlives its errors."""

import threading

import structlog

from scope_daemon.storage.faults import describe_fault

log = structlog.get_logger()
RETRY_S = 2


class Worker:
    def __init__(self, name: str) -> None:
        self.name, self.stopping = name, False
        self._fault: str | None = None
        self._work = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name)

    def step(self) -> bool:
        """Do one piece of work. False if there is none."""
        raise NotImplementedError

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def rest(self, seconds: float | None = None) -> None:
        """Until it is woken, or for this long."""
        if not self.stopping:
            self._work.wait(seconds)

    def interrupt(self) -> None:
        """Make the piece in hand end soon."""

    def stop(self) -> None:
        self.stopping = True
        self.wake()
        self.interrupt()
        self._thread.join()

    @property
    def problem(self) -> str | None:
        if self._thread.ident and not (self._thread.is_alive() or self.stopping):
            return f"The {self.name} thread has ended. Restart the daemon."
        return self._fault

    def _run(self) -> None:
        while not self.stopping:
            self._work.clear()
            try:
                reported, self._fault = self._fault, None
                if not self.step():
                    self.rest()
            except Exception as error:
                if not reported:
                    log.error("a worker failed", worker=self.name, exc_info=error)
                self._fault = describe_fault(error) or f"The {self.name} is failing. See the log."
                self.rest(RETRY_S)
