"""CuPy, through `set_allocator`."""

from __future__ import annotations

import sys
from typing import Any

import cupy
from cupy.cuda import ExternalStream, MemoryPointer, UnownedMemory, get_current_stream
from cupy.cuda.runtime import getDevice

from . import _any_stream, _driver, _native, _preload
from ._adapter import is_from_rmm, leave_alone

_TAG = "cupy"
_stock_pool = cupy.get_default_memory_pool()
_started_devices: set[int] = set()
_attached_devices: set[int] = set()


class _ExternalOwner:
    """Owns a block of an ExternalStream, which may have been destroyed unless it is current."""

    def __init__(self, ptr: int, device: int, stream: Any) -> None:
        self._ptr, self._device, self._stream = ptr, device, stream

    # Through defaults, since a module's names are gone late in the interpreter's exit.
    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        if get_current_stream(self._device) is self._stream:
            _native.free(self._ptr, self._stream.ptr)
        else:
            _any_stream.abandoned.append((self._device, self._ptr))


def _start(device: int) -> None:
    """Takes over the limit that $CUPY_GPU_MEMORY_LIMIT, or the user, gave CuPy's own pool."""
    if limit := _stock_pool.get_limit():
        _native.set_tag_limit(device, _TAG, limit)
    _started_devices.add(device)


def _attach_default_stream(device: int) -> None:
    """Only this stream can be promised to live on, and never to be captured."""
    _native.attach_stream(device, 0)
    _attached_devices.add(device)


def _refuse(size: int, device: int, report: str) -> Any:
    """Raises CuPy's error, unless collecting garbage has abandoned blocks that may make room."""
    if _any_stream.abandoned and not get_current_stream(device).is_capturing():
        return _allocate_on_any_stream(size, device)
    counters = _native.stats(device, None)
    error = cupy.cuda.memory.OutOfMemoryError(size, counters["in_use"], counters["limit"])
    error.args = (f"{error} {report}",)
    try:
        raise error from None
    finally:
        del error  # or its traceback, and the arrays there, would wait for a collection


def _allocate_on_any_stream(size: int, device: int) -> Any:
    stream = get_current_stream(device)
    handle = stream.ptr
    if device not in _started_devices:
        _start(device)
    if _any_stream.abandoned and not stream.is_capturing():
        _any_stream.free_abandoned()
    try:
        ptr = _native.allocate(size, device, handle, _TAG)
    except _native.OutOfMemoryError as cause:
        return _refuse(size, device, str(cause))
    # The default streams, 0 to 2, never die.
    if handle > 2 and isinstance(stream, ExternalStream):
        owner: object = _ExternalOwner(ptr, device, stream)
    else:
        owner = _native.Owner(ptr, handle, stream)
    if handle == 0 and device not in _attached_devices:
        _attach_default_stream(device)
    return MemoryPointer(UnownedMemory(ptr, size, owner, device), 0)


_allocate = _native.cupy_allocator(
    getDevice,
    get_current_stream,
    cupy.cuda.Stream.null,
    _attached_devices,
    _any_stream.abandoned,
    UnownedMemory,
    MemoryPointer,
    _allocate_on_any_stream,
    _refuse,
)


class _Pool(cupy.cuda.MemoryPool):  # type: ignore[misc]
    """What `cupy.get_default_memory_pool()` gives: the tag "cupy" on the current device."""

    malloc = staticmethod(_allocate)

    def used_bytes(self) -> int:
        return _native.stats(getDevice(), _TAG)["in_use"]

    def total_bytes(self) -> int:
        return _native.stats(getDevice(), _TAG)["held"]

    def free_bytes(self) -> int:
        counters = _native.stats(getDevice(), _TAG)
        return max(counters["held"] - counters["in_use"], 0)

    def free_all_blocks(self, stream: object = None) -> None:
        _any_stream.free_abandoned()
        _native.trim(getDevice(), 0, _native.WAIT | _native.KEEP_RESERVED)

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        _stock_pool.set_limit(size, fraction)
        _native.set_tag_limit(getDevice(), _TAG, _stock_pool.get_limit())

    def get_limit(self) -> int:
        return int(_stock_pool.get_limit())


def has_started() -> bool:
    for device in _driver.active_devices():
        with _driver.primary_context(device):
            if _stock_pool.total_bytes():
                return True
    return False


def activate() -> None:
    if not _preload.switch("cupy"):
        return
    chosen = cupy.cuda.get_allocator()
    if getattr(chosen, "__self__", None) is _stock_pool:
        cupy._default_memory_pool = _Pool()
        cupy.cuda.set_allocator(_allocate)
    elif not is_from_rmm(chosen):
        leave_alone("CuPy", "the program has called cupy.cuda.set_allocator")
