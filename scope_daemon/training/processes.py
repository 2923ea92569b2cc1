"""One process a core, for work that holds the GIL and reads much that is already in memory."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.queues import SimpleQueue
from typing import Any, TypeVar

from scope_daemon.threads import own_the_cores

Result = TypeVar("Result")
_inherited: list[Callable[[], Any]] = []


def _begin(jobs: Sequence[Callable[[], Any]], cores: "SimpleQueue[int]") -> None:
    _inherited[:] = jobs
    os.sched_setaffinity(0, [cores.get()])
    own_the_cores.cache_clear()
    own_the_cores()


def _do(number: int) -> Any:
    return _inherited[number]()


def in_processes(jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """Each job's result, in order. The workers are forked, so only the results are copied.

    Only Linux forks safely. Elsewhere the jobs take turns in this process.
    """
    if sys.platform != "linux":
        yield from (job() for job in jobs)
        return
    context, usable = multiprocessing.get_context("fork"), os.sched_getaffinity(0)
    cores = context.SimpleQueue()
    for core in usable:
        cores.put(core)
    with ProcessPoolExecutor(len(usable), context, _begin, (jobs, cores)) as pool:
        yield from pool.map(_do, range(len(jobs)))
