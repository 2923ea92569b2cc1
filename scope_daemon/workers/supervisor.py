"""Start the workers, and stop them in order."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.recovery import recover
from scope_daemon.workers.acquisition import AcquisitionWorker, Equipment
from scope_daemon.workers.analysis import AnalysisWorker
from scope_daemon.workers.checking import StoreChecker
from scope_daemon.workers.tiles import TileMaker


class Supervisor:
    def __init__(self, lab: Laboratory, equipment: Equipment, model_path: Path) -> None:
        self.lab, self.equipment = lab, equipment
        self.acquisition = AcquisitionWorker(lab, equipment)
        self.analysis, self.tiles = AnalysisWorker(lab, model_path), TileMaker(lab)
        self.threads = (StoreChecker(lab.store), self.analysis, self.acquisition)

    @contextmanager
    def running(self) -> Iterator[None]:
        recover(self.lab)
        with ExitStack() as stack:
            stack.callback(self.tiles.helper.close)
            for worker in self.threads:
                worker.start()
                stack.callback(worker.stop)
            yield
