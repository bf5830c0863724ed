"""The figures that are derived from a measurement's raw counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from worker import Figures

GIB = 1 << 30
MIB = 1 << 20


@dataclass(frozen=True)
class Metric:
    title: str
    value: Callable[[Figures], float]
    decimals: int

    def of(self, cell: Figures) -> float | None:
        return None if "error" in cell else self.value(cell)

    def text(self, value: float | None) -> str:
        return "failed" if value is None else f"{value:,.{self.decimals}f}"

    def show(self, cell: Figures) -> str:
        return self.text(self.of(cell))


def quotient(title: str, over: str, under: str, decimals: int) -> Metric:
    return Metric(title, lambda cell: cell[over] / cell[under], decimals)


COLD_HELD = quotient("Held / peak in use, first pass", "cold_held", "peak_in_use", 3)
WARM_HELD = quotient("Held / peak in use, warm", "warm_held", "peak_in_use", 3)
LEAST = quotient("Least memory / peak in use", "least_memory", "peak_in_use", 3)
COLD_MS = Metric("First pass, ms", lambda cell: cell["cold_ns"] / 1e6, 1)
WARM_NS = quotient("Warm, ns per call", "warm_ns", "events", 0)
PAIRS = Metric("Million pairs a second", lambda cell: cell["pairs"] / cell["ns"] * 1e3, 2)

WARM_CALLS = quotient("Driver calls per warm pass", "warm_driver_calls", "warm_passes", 0)
COUNTERS = [
    Metric("Host waits", lambda cell: cell["host_waits"], 0),
    Metric("Pages moved, first pass", lambda cell: cell["cold_pages_moved"], 0),
    WARM_CALLS,
    quotient("`peak_held` / peak in use", "own_peak_held", "peak_in_use", 3),
    Metric("Driver's count - `held`, MiB", lambda c: (c["cold_held"] - c["own_held"]) / MIB, 0),
]
SCALING = [
    quotient("Random, ns per call", "random_ns", "calls", 0),
    quotient("Hot set, ns per call", "hot_ns", "calls", 0),
    quotient("Host bytes per block, filled", "host_bytes_filled", "live_blocks", 0),
    quotient("Host bytes per block, replaced", "host_bytes_replaced", "live_blocks", 0),
]
COSTS = [
    Metric("Size", lambda cell: cell["size"], 0),
    Metric("Time, ms", lambda cell: cell["ns"] / 1e6, 3),
    Metric("At four times the size, ms", lambda cell: cell["fourfold_ns"] / 1e6, 3),
    quotient("Ratio", "fourfold_ns", "ns", 1),
]


def mean(values: Sequence[float]) -> float:
    return geometric_mean(values) if all(values) else 0.0
