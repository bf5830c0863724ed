"""The few driver calls that the adapters need, on the driver that their framework has loaded."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator

from . import _native

_NAME = "libcuda.so.1"


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_NAME)


def call(name: str, *arguments: object) -> None:
    result = getattr(_library(), name)(*arguments)
    if result != 0:
        raise _native.Error(f"{name} failed with CUDA error {result}")


def active_devices() -> list[int]:
    """The devices that have a primary context. It does not start CUDA."""
    try:
        ctypes.CDLL(_NAME, os.RTLD_NOLOAD)
    except OSError:
        return []
    count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    if _library().cuDeviceGetCount(ctypes.byref(count)) != 0:
        return []
    devices = []
    for device in range(count.value):
        call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(active))
        if active.value:
            devices.append(device)
    return devices


def ensure_context(device: int) -> None:
    """Gives a thread that has no context the primary one, for good, as cudaMalloc does."""
    context = ctypes.c_void_p()
    if _library().cuCtxGetCurrent(ctypes.byref(context)) != 0 or not context:
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        call("cuCtxSetCurrent", context)


@contextlib.contextmanager
def primary_context(device: int) -> Iterator[None]:
    context = ctypes.c_void_p()
    with contextlib.ExitStack() as undo:
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        undo.callback(call, "cuDevicePrimaryCtxRelease_v2", device)
        call("cuCtxPushCurrent_v2", context)
        undo.callback(call, "cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
        yield
