"""A loop of cudaMalloc and cudaFree. Calling them from Python adds the same to both sides."""

from __future__ import annotations

import ctypes
from typing import Any

from player import Figures, Steps
from shims import find_toolkit

SIZES = [4096 << shift for shift in range(0, 17, 2)]  # 4 KiB to 256 MiB
STEPS, ROUNDS_PER_STEP = 24, 10


class Job:
    def __init__(self, name: str) -> None:
        self._runtime = ctypes.CDLL(str(next(find_toolkit().glob("lib*/libcudart.so*"))))
        self._runtime.cudaMalloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

    def steps(self) -> Steps:
        block = ctypes.c_void_p()
        allocate, free = self._runtime.cudaMalloc, self._runtime.cudaFree
        for _ in range(STEPS):
            for size in SIZES * ROUNDS_PER_STEP:
                if error := allocate(ctypes.byref(block), size) or free(block):
                    raise RuntimeError(f"CUDA error {error} with a block of {size} bytes")
            yield None

    def wait(self, result: Any) -> None:
        """cudaFree has waited."""

    def fingerprint(self, result: Any) -> Figures:
        return {"digest": None, "value": None}

    def stock_memory(self) -> Figures:
        return {"peak_in_use": max(SIZES), "peak_held": None}

    def empty_cache(self) -> None:
        """The driver keeps none."""

    def libraries(self) -> dict[str, str]:
        return {}
