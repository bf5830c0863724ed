"""PyTorch's own two allocators. It chooses one as it loads, and exports no way to the other."""

from __future__ import annotations

import ctypes
import struct
from pathlib import Path

_NAMESPACE = "_ZN3c104cuda20CUDACachingAllocator"
_CURRENT = f"{_NAMESPACE}9allocatorE"
NATIVE = f"{_NAMESPACE}6NativeL9allocatorE"
_ASYNC = f"{_NAMESPACE}15CudaMallocAsyncL16device_allocatorE"
_INIT_ASYNC = f"{_NAMESPACE}15CudaMallocAsync24CudaMallocAsyncAllocator4initEi"

_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, link
_SYMBOL = struct.Struct("<I4xQ8x")  # name, value
_SYMBOL_TABLE = 2
_DEVICE_TYPE_CUDA = 1
_HIGHEST_PRIORITY = 255


def _symbol_value(image: bytes, name: str) -> int | None:
    first, count = struct.unpack_from("<Q12xH", image, 0x28)
    sections = list(_SECTION.iter_unpack(image[first : first + count * _SECTION.size]))
    wanted = name.encode() + b"\0"
    for kind, offset, size, link in sections:
        if kind == _SYMBOL_TABLE:
            for start, value in _SYMBOL.iter_unpack(image[offset : offset + size]):
                if image.startswith(wanted, sections[link][1] + start):
                    return int(value)
    return None


class Backends:
    def __init__(self, torch_folder: Path) -> None:
        self._path = torch_folder / "lib" / "libc10_cuda.so"
        self._library = ctypes.CDLL(str(self._path))
        self._current = ctypes.c_void_p.in_dll(self._library, _CURRENT)

    def find(self, symbol: str) -> int | None:
        """Its address, unless the library was stripped of its symbols."""
        image = self._path.read_bytes()
        known, wanted = _symbol_value(image, _CURRENT), _symbol_value(image, symbol)
        if known is None or wanted is None:
            return None
        return ctypes.addressof(self._current) - known + wanted

    def select_async(self, device_count: int) -> bool:
        address, init = self.find(_ASYNC), self.find(_INIT_ASYNC)
        if not address or not init:
            return False
        # PyTorch initializes one allocator, and pinning memory has it do so early. Twice is safe.
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(init)(address, device_count)
        self._current.value = address
        register = self._library["_ZN3c1012SetAllocatorENS_10DeviceTypeEPNS_9AllocatorEh"]
        register(_DEVICE_TYPE_CUDA, ctypes.c_void_p(address), _HIGHEST_PRIORITY)
        return True
