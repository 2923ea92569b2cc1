"""One thread a core, for work that releases the GIL."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import cv2
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Have glibc keep freed memory for the next tile or field. Faulting it in again can cost as
    much as the arithmetic that is done in it."""
    if GLIBC:
        for option, value in ((M_TRIM_THRESHOLD, 2**31 - 1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            GLIBC.mallopt(option, value)


def return_freed_memory() -> None:
    if GLIBC:
        GLIBC.malloc_trim(0)


@cache
def own_the_cores() -> int:
    """Stop the libraries' own threads, which would compete with ours, and count the cores."""
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")
    keep_freed_memory()
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Each call has threads of its own, so that a short one never queues behind a long one."""
    with ThreadPoolExecutor(own_the_cores()) as pool:
        return list(pool.map(work, items))
