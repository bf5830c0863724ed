"""Without the adapter: PyTorch's cudaMallocAsync backend, served by the preload library."""

from __future__ import annotations

import ctypes
import functools
import os

import torch

from .. import _preload
from . import _backends
from ._build import say

_LOST = (
    "memory snapshots, MemPool, the profiler's memory events, torch.compile's reduce-overhead, "
    "sending CUDA tensors between processes, tags in the backward pass, and Sluice's explanation "
    "in OutOfMemoryError"
)


def _driver_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


@functools.cache
def prepare() -> str | None:
    """Routes the CUDA runtime's calls to Sluice, or says why it cannot."""
    if _driver_has_started() and "libsluice_preload" not in os.environ.get("LD_PRELOAD", ""):
        return "CUDA had already started; start the program with `sluice run`"
    _preload.route("pytorch")
    return None


def start(backends: _backends.Backends, cause: str) -> None:
    obstacle = prepare()
    is_async = torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    if not (obstacle or is_async or backends.select_async(torch._C._cuda_getDeviceCount())):
        obstacle = "it has chosen that already; start the program with `sluice run`"
    outcome = (
        f"PyTorch keeps its own allocator, and is not on Sluice: {obstacle}"
        if obstacle
        else f"Sluice serves PyTorch's cudaMallocAsync backend instead, which lacks {_LOST}"
    )
    say(f"there is no adapter for PyTorch {torch.__version__}, as {cause}. {outcome}.")
