"""Blocks for callers that name no stream, or whose stream may be gone.

Each call has a stream of its own: a kept one would not survive a reset of the context.
"""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable

from . import _driver, _native

# The device and address of blocks that wait for a moment at which `free` is safe.
abandoned: collections.deque[tuple[int, int]] = collections.deque()
os.register_at_fork(after_in_child=abandoned.clear)


def allocate(size: int, device: int, default_tag: str) -> int:
    """A block that any stream may use at once. It waits only if Sluice had to insert a wait."""
    with _driver.primary_context(device), _driver.non_blocking_stream() as stream:
        ptr = _native.allocate(size, device, stream.value or 0, default_tag)
        _driver.call("cuStreamSynchronize", stream)
    return ptr


def free(device: int, ptrs: Iterable[int]) -> None:
    """Frees blocks behind the work now queued on every stream. It would ruin a capture."""
    with (
        _driver.primary_context(device) as context,
        _driver.non_blocking_stream() as stream,
        _driver.untimed_event() as event,
    ):
        if _driver.try_call("cuCtxRecordEvent", context, event):
            _driver.call("cuStreamWaitEvent", stream, event, 0)
        else:  # before driver 12.5
            _driver.call("cuCtxSynchronize")
        for ptr in ptrs:
            _native.free(ptr, stream.value or 0)


def free_abandoned() -> None:
    by_device = collections.defaultdict(list)
    while True:
        try:
            device, ptr = abandoned.popleft()
        except IndexError:  # asking first would race with other threads
            break
        by_device[device].append(ptr)
    for device, ptrs in by_device.items():
        free(device, ptrs)
