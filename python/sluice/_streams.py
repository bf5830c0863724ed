"""Streams and arrays, in the forms that the frameworks give them."""

from __future__ import annotations

from typing import Any

from . import _native


def handle_of(stream: Any) -> int:
    """The CUstream behind a framework's stream."""
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__  # an attribute in its first version
        return int((protocol() if callable(protocol) else protocol)[1])
    for name in ("cuda_stream", "ptr"):  # PyTorch and CuPy, before that protocol
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise TypeError(f"a {type(stream).__name__} is not a CUDA stream, nor the handle of one")


def _address_of(array: Any) -> int:
    """Where the block under an array starts, as far as its framework knows."""
    if isinstance(array, int):
        return array
    if hasattr(array, "untyped_storage"):  # PyTorch
        return int(array.untyped_storage().data_ptr())
    if hasattr(getattr(array, "data", None), "mem"):  # CuPy
        return int(array.data.mem.ptr)
    if hasattr(array, "__cuda_array_interface__"):
        return int(array.__cuda_array_interface__["data"][0])
    raise TypeError(f"a {type(array).__name__} is not an array on a GPU, nor the address of one")


def record_stream(array: object, stream: object) -> None:
    """Keeps an array's memory from being reused before the work now queued on `stream` is done.

    With it, the stream that allocated the array need not wait for that work.
    """
    address = _address_of(array)
    handle = handle_of(stream)
    if address and not _native.is_off():
        _native.record_stream(address, handle)
