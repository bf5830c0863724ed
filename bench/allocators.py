"""The allocators that are compared, and how to start a worker for each."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from shims import FINDERS, build_shim
from worker import Worker

SIMULATED_CARD = "memory=80GiB"


@dataclass(frozen=True)
class Allocator:
    name: str  # for --only, and in JSON
    title: str
    kind: str  # as sluice-bench knows it
    settings: str = ""
    library: str = ""  # whose shim it needs
    # A variant of Sluice is left out of the tables that it was not included for.
    shows_memory: bool = True
    shows_time: bool = True

    @property
    def is_sluice(self) -> bool:
        return self.kind.startswith("sluice")

    @property
    def is_variant(self) -> bool:
        return not (self.shows_memory and self.shows_time)


SLUICE = Allocator("sluice", "Sluice", "sluice")
TIGHT = Allocator("sluice-slack0", "Sluice, slack=0", "sluice", "slack=0", shows_time=False)
OWNED = Allocator("sluice-owned", "Sluice, stream-owned", "sluice-owned", shows_time=False)
UNATTACHED = Allocator(
    "sluice-unattached", "Sluice, unattached", "sluice-unattached", shows_memory=False
)
TRACED = Allocator("sluice-traced", "Sluice, traced", "sluice", shows_memory=False)
TORCH = Allocator("torch", "PyTorch", "torch", library="torch")
EXPANDABLE = Allocator(
    "torch-expandable", "PyTorch, expandable", "torch-expandable", library="torch"
)
DRIVER_POOL = Allocator("cuda-async", "cudaMallocAsync", "driver-pool")
PEERS = [
    TORCH,
    EXPANDABLE,
    DRIVER_POOL,
    Allocator("rmm-pool", "RMM pool", "rmm-pool", library="rmm"),
    Allocator("rmm-arena", "RMM arena", "rmm-arena", library="rmm"),
    Allocator("rmm-async", "RMM async", "rmm-async", library="rmm"),
]
ALLOCATORS = [SLUICE, OWNED, TIGHT, UNATTACHED, TRACED, *PEERS]


def program_in(build: Path) -> Path:
    return build / "bin/sluice-bench"


def shim_for(library: str, build: Path) -> Path:
    return build_shim(FINDERS[library](), build / "bench")


def make_worker(allocator: Allocator, build: Path, simulated: bool, batch: int = 1) -> Worker:
    # PyTorch's variables can change its allocator, or switch it off.
    environment = {key: text for key, text in os.environ.items() if not key.startswith("PYTORCH_")}
    environment["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{allocator is EXPANDABLE}"
    environment.setdefault("SLUICE_SIM", SIMULATED_CARD)
    argument = str(shim_for(allocator.library, build)) if allocator.library else allocator.settings
    driver = "sim" if simulated else "libcuda.so.1"
    command = [str(program_in(build)), driver, allocator.kind, argument]
    return Worker(command, environment, batch if allocator.is_sluice else 1)
