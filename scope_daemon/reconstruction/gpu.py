"""The solver's passes on an NVIDIA GPU, from the same kernels as on the CPU.

Each tile gets a block of threads, which share its rows and columns between them.
"""

import threading
import warnings
from collections.abc import Callable
from copy import copy
from functools import cache
from types import FunctionType
from typing import Any

import cupy
import numba.cuda
import numpy as np

from scope_daemon.arrays import Complexes
from scope_daemon.reconstruction import kernels, leaps
from scope_daemon.reconstruction.epie import Batch, Device

cuda: Any = numba.cuda
ACROSS, DOWN = 32, 8
BATCH = 32
_one_at_a_time = threading.Lock()
"""Numba fails if two threads load a kernel at once."""


def each_tile(count: int) -> range:
    return range(cuda.blockIdx.x, count, cuda.gridDim.x)


def each_row(count: int) -> range:
    return range(cuda.threadIdx.y, count, DOWN)


def each_column(count: int) -> range:
    return range(cuda.threadIdx.x, count, ACROSS)


def each(count: int) -> range:
    return range(cuda.threadIdx.y * ACROSS + cuda.threadIdx.x, count, ACROSS * DOWN)


def wait() -> None:
    cuda.syncthreads()


def summed(part: np.float32) -> np.float32:
    """Always in the same order, so that a field gives the same result every time."""
    parts, total = cuda.shared.array((DOWN, ACROSS), np.float32), np.float32(0)
    cuda.syncthreads()
    parts[cuda.threadIdx.y, cuda.threadIdx.x] = part
    cuda.syncthreads()
    for y in range(DOWN):
        for x in range(ACROSS):
            total += parts[y, x]
    return total


def _each_array(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_each_array(part, change) for part in value))
    return change(value) if isinstance(value, np.ndarray | cupy.ndarray) else value


def _compiled(name: str, names: dict[str, Any]) -> Any:
    """One of the kernels, in which each global name means what `names` says."""
    function = FunctionType(getattr(kernels, name).py_func.__code__, names)
    function.__qualname__ += "_on_gpu"  # Its machine code is kept apart from the CPU's.
    return cuda.jit(fastmath=True, cache=True)(function)


def _launcher(kernel: Any) -> Callable[..., None]:
    def launch(*arguments: Any) -> None:
        shared = (_each_array(a, lambda x: cuda.as_cuda_array(x, sync=False)) for a in arguments)
        kernel[len(arguments[0]), (ACROSS, DOWN)](*shared)

    return launch


def _transform(function: Callable[..., Complexes], norm: str) -> Callable[[Complexes], Complexes]:
    def in_place(images: Complexes) -> Complexes:
        images[...] = function(images, norm=norm)
        return images

    return in_place


@cache
def _device() -> Device:
    warnings.filterwarnings("ignore", ".*Grid size")
    names = dict(vars(kernels))
    for function in (each_tile, each_row, each_column, each, wait, summed):
        names[function.__name__] = cuda.jit(device=True)(function)
    for name in ("_clip", "_across"):
        names[name] = _compiled(name, names)
    steps = ("through_pupil", "compare", "update", "flatten")
    return Device(
        **{name: _launcher(_compiled(name, names)) for name in steps},
        to_image=_transform(cupy.fft.ifft2, "forward"),
        to_spectrum=_transform(cupy.fft.fft2, "forward"),
        to_sums=_transform(cupy.fft.fft2, "backward"),
    )


def available() -> bool:
    return bool(cuda.is_available())


def solve(batch: Batch, passes: int) -> None:
    twin = copy(batch)
    for name in Batch.WORKED_ON:
        setattr(twin, name, _each_array(getattr(batch, name), cupy.asarray))
    with _one_at_a_time:
        twin.device = _device()
        leaps.solve(twin, passes)
    batch.spectra, batch.gains, batch.misfit = map(
        cupy.asnumpy, (twin.spectra, twin.gains, twin.misfit)
    )
