"""RMM, and so cuDF, through a callback resource for each device.

It replaces a resource that calls cudaMalloc and cudaFree, so its blocks are device-ordered.
"""

from __future__ import annotations

import functools
from pathlib import Path

import rmm

from . import _driver, _native
from ._adapter import leave_alone
from ._streams import handle_of

_DEVICES_IF_UNKNOWN = 16


def _devices() -> range:
    """At least every device. Asking CUDA would start it, before a worker has chosen its GPU."""
    return range(len(list(Path("/dev").glob("nvidia[0-9]*"))) or _DEVICES_IF_UNKNOWN)


def _allocate(device: int, size: int, stream: object) -> int:
    """RMM turns a MemoryError into its own rmm::out_of_memory."""
    _driver.ensure_context(device)
    return _native.allocate(size, device, handle_of(stream), "rmm", _native.DEVICE_ORDERED)


def _free(ptr: int, size: int, stream: object) -> None:
    _native.free(ptr, 0)


def has_started() -> bool:
    """The default resource keeps no memory, and its buffers go back to it."""
    resources = map(rmm.mr.get_per_device_resource, _devices())
    return any(type(resource) is not rmm.mr.CudaMemoryResource for resource in resources)


def activate() -> None:
    for device in _devices():
        resource = rmm.mr.CallbackMemoryResource(functools.partial(_allocate, device), _free)
        rmm.mr.set_per_device_resource(device, resource)
    rmm.register_reinitialize_hook(leave_alone, "RMM", "the program has called rmm.reinitialize")
