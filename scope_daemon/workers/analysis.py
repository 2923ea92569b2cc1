"""Feed recorded fields to the analysis process, and store what comes back."""

from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

import structlog

from scope_daemon.analysis.reports import FieldAnalysis
from scope_daemon.errors import ScopeError
from scope_daemon.laboratory import analyses
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.reconstruction.field import warm_up
from scope_daemon.storage.faults import describe_fault
from scope_daemon.threads import return_freed_memory
from scope_daemon.workers import jobs
from scope_daemon.workers.processes import Helper
from scope_daemon.workers.worker import Worker

log = structlog.get_logger()
MOST_DEATHS = 5
"""Of the helper, on one field. The scan then fails, and can be analysed again."""


class AnalysisWorker(Worker):
    def __init__(self, lab: Laboratory, model_path: Path) -> None:
        super().__init__("analysis")
        self._lab, self._model_path = lab, model_path
        self.helper, self._warm = Helper(niceness=5), False
        lab.store.watchers.append(lambda topics: self.wake())

    def interrupt(self) -> None:
        self.helper.close()

    def step(self) -> bool:
        if not self._warm:
            self._warm = True
            with suppress(BrokenProcessPool, CancelledError):
                self.helper.call(warm_up)
        if (work := analyses.next_work(self._lab)) is None:
            return False
        try:
            analyses.record(self._lab, work, self._analyse(work))
        except Exception as error:
            if describe_fault(error):
                raise
            if not self.stopping:
                log.error("analysis failed", scan=work.scan_id, exc_info=error)
                plain = isinstance(error, ScopeError)
                cause = str(error) if plain else f"{type(error).__name__}. See the daemon's log."
                analyses.give_up(self._lab, work, cause)
        return True

    def _analyse(self, work: analyses.Work) -> FieldAnalysis | None:
        if work.field is None:  # The slide's last field is done.
            return_freed_memory()
            with suppress(BrokenProcessPool):
                self.helper.call(return_freed_memory)
            return None
        folder = self._lab.store.recording_folder(work.scan_id)
        for _ in range(MOST_DEATHS):
            with suppress(BrokenProcessPool):
                found = self.helper.call(
                    jobs.analyse, self._model_path, folder, work.field, work.fitted
                )
                self._lab.activity.seconds_to_analyse = sum(found.seconds.values())
                return found
        raise ScopeError("The process keeps dying. Free some memory, and analyse the scan again.")
