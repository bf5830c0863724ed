"""The allocators that are compared, and how to start a worker for each."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from torch_shim import build_shim, find_torch
from worker import Worker

SIMULATED_CARD = "memory=80GiB"


@dataclass(frozen=True)
class Allocator:
    name: str  # for --only, and in JSON
    title: str
    kind: str  # as sluice-bench knows it
    settings: str = ""
    # A variant of Sluice is left out of the tables that it was not included for.
    shows_memory: bool = True
    shows_time: bool = True

    @property
    def is_sluice(self) -> bool:
        return self.kind.startswith("sluice")

    @property
    def is_torch(self) -> bool:
        return self.kind.startswith("torch")


SLUICE = Allocator("sluice", "Sluice", "sluice")
ALLOCATORS = [
    SLUICE,
    Allocator("sluice-slack0", "Sluice, slack=0", "sluice", "slack=0", shows_time=False),
    Allocator("sluice-unattached", "Sluice, unattached", "sluice-unattached", shows_memory=False),
    Allocator("torch", "PyTorch", "torch"),
    Allocator("torch-expandable", "PyTorch, expandable", "torch-expandable"),
    Allocator("cuda-async", "cudaMallocAsync", "driver-pool"),
]


def program_in(build: Path) -> Path:
    return build / "bin/sluice-bench"


def make_worker(allocator: Allocator, build: Path, simulated: bool) -> Worker:
    # PyTorch's variables can change its allocator, or switch it off.
    environment = {key: text for key, text in os.environ.items() if not key.startswith("PYTORCH_")}
    environment.setdefault("SLUICE_SIM", SIMULATED_CARD)
    argument = allocator.settings
    if allocator.is_torch:
        argument = str(build_shim(find_torch(), build / "bench"))
    driver = "sim" if simulated else "libcuda.so.1"
    return Worker([str(program_in(build)), driver, allocator.kind, argument], environment)
