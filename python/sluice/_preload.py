"""Frameworks with no interface for an allocator, which the preload library serves."""

from __future__ import annotations

import ctypes
import functools
import os

from . import _native, _paths

_NAME = "libsluice_preload.so"


@functools.cache
def _library() -> ctypes.CDLL:
    """The launcher's copy if there is one, even from another installation."""
    try:
        return ctypes.CDLL(_NAME, os.RTLD_NOLOAD, use_errno=True)
    except OSError:
        return ctypes.CDLL(str(_paths.LIB_DIR / _NAME), use_errno=True)


def switch(framework: str) -> bool:
    """Sets a framework's variables. False, with a warning, if the user's own turn it away."""
    switches = _native.switches(framework)
    os.environ.update(switches or {})
    return switches is not None


def route(framework: str) -> None:
    """Sends the driver calls of a framework's loaded libraries to Sluice."""
    if _library().sluice_preload_route(framework.encode()) < 0:
        raise _native.Error(f"cannot route {framework}: {os.strerror(ctypes.get_errno())}")


def reaches_runtime() -> bool:
    """Whether the shared CUDA runtime has started, and allocates through Sluice."""
    return bool(_library().sluice_preload_reaches_runtime())


def tensorflow_has_a_gpu_device() -> bool:
    return bool(_library().sluice_preload_tensorflow_has_a_gpu_device())


def serve(framework: str) -> None:
    if switch(framework):
        route(framework)
