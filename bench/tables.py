"""Turns a run's figures into Markdown."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from allocators import ALLOCATORS, SLUICE, Allocator
from worker import Figures, printable

GIB = 1 << 30
MIB = 1 << 20

Row = list[str]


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

COUNTERS = [
    Metric("Host waits", lambda cell: cell["host_waits"], 0),
    Metric("Pages moved, first pass", lambda cell: cell["cold_pages_moved"], 0),
    quotient("Driver calls per warm pass", "warm_driver_calls", "warm_passes", 0),
    quotient("`peak_held` / peak in use", "own_peak_held", "peak_in_use", 3),
    Metric("Driver's count - `held`, MiB", lambda c: (c["cold_held"] - c["own_held"]) / MIB, 0),
]
SCALING = [
    quotient("Random, ns per call", "random_ns", "calls", 0),
    quotient("Hot set, ns per call", "hot_ns", "calls", 0),
    quotient("Host bytes per block, filled", "host_bytes_filled", "live_blocks", 0),
    quotient("Host bytes per block, replaced", "host_bytes_replaced", "live_blocks", 0),
]


def table(title: str, header: Row, rows: Sequence[Row]) -> str:
    grid = [[printable(text).replace("|", "\\|") for text in row] for row in [header, *rows]]
    first, *rest = (max(3, *map(len, column)) for column in zip(*grid))
    grid.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    lines = [" | ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) for row in grid]
    return "\n".join([f"### {title}", "", *(f"| {line} |" for line in lines)])


def mean(values: Sequence[float]) -> float:
    return geometric_mean(values) if all(values) else 0.0


def complete(metric: Metric, cells: Figures) -> list[float] | None:
    """Every trace's value, or None: a summary of some would not compare with one of all."""
    if any("error" in cell for cell in cells.values()):
        return None
    return [metric.value(cell) for cell in cells.values()]


def present(part: Figures) -> list[Allocator]:
    return [allocator for allocator in ALLOCATORS if allocator.name in part]


def by_trace(metric: Metric, part: Figures, shown: Sequence[Allocator], note: str) -> str:
    columns = [part[allocator.name] for allocator in shown]
    rows = [[trace, *(metric.show(cells[trace]) for cells in columns)] for trace in columns[0]]
    values = [complete(metric, cells) for cells in columns]
    rows.append(["**Geometric mean**", *(metric.text(mean(v) if v else None) for v in values)])
    rows.append(["**Worst**", *(metric.text(max(v) if v else None) for v in values)])
    return table(metric.title + note, ["Trace", *(allocator.title for allocator in shown)], rows)


def speedup(metric: Metric, ours: Figures, theirs: Figures) -> str:
    our_times, their_times = complete(metric, ours), complete(metric, theirs)
    if our_times is None or their_times is None:
        return "failed"
    ratios = [their / our for our, their in zip(our_times, their_times)]
    return f"{mean(ratios):.2f} ({min(ratios):.2f})"


def speedups(part: Figures, timed: Sequence[Allocator]) -> Iterator[str]:
    peers = [allocator for allocator in timed if not allocator.is_sluice]
    rows = [
        [f"{ours.title}, {when}", *(speedup(metric, part[ours.name], part[p.name]) for p in peers)]
        for ours in timed
        if ours.is_sluice
        for when, metric in (("warm", WARM_NS), ("first pass", COLD_MS))
    ]
    if peers and rows:
        title = "Peer's time / Sluice's: geometric mean (worst trace)"
        yield table(title, ["", *(peer.title for peer in peers)], rows)


def counters(part: Figures, note: str) -> Iterator[str]:
    if SLUICE.name in part:
        cells = part[SLUICE.name]
        rows = [[trace, *(m.show(cell) for m in COUNTERS)] for trace, cell in cells.items()]
        yield table("Sluice's counters" + note, ["Trace", *(m.title for m in COUNTERS)], rows)


def replay_tables(part: Figures, note: str) -> Iterator[str]:
    weighed = [allocator for allocator in present(part) if allocator.shows_memory]
    timed = [allocator for allocator in present(part) if allocator.shows_time]
    for metrics, shown in (((COLD_HELD, WARM_HELD), weighed), ((COLD_MS, WARM_NS), timed)):
        if shown:
            yield from (by_trace(metric, part, shown, note) for metric in metrics)
    yield from speedups(part, timed)
    yield from counters(part, note)


def pairs_cell(part: Figures, allocator: Allocator, threads: str) -> str:
    rate = PAIRS.of(part[allocator.name][threads])
    ours = PAIRS.of(part[SLUICE.name][threads]) if SLUICE.name in part else None
    if allocator.is_sluice or not rate or not ours:
        return PAIRS.text(rate)
    return f"{PAIRS.text(rate)} (Sluice {ours / rate:.1f}x)"


def pairs_table(part: Figures, note: str) -> str:
    shown = present(part)
    rows = [
        [threads, *(pairs_cell(part, allocator, threads) for allocator in shown)]
        for threads in part[shown[0].name]
    ]
    header = ["Threads", *(allocator.title for allocator in shown)]
    return table(f"{PAIRS.title}, 256 B to 64 KiB{note}", header, rows)


def scaling_table(part: Figures) -> str:
    rows = [[f"{int(live):,}", *(m.show(cell) for m in SCALING)] for live, cell in part.items()]
    header = ["Live blocks", *(metric.title for metric in SCALING)]
    return table("Sluice by number of live blocks (simulated)", header, rows)


def machine_line(results: Figures) -> str:
    machine = results["machine"]
    version = machine["cuda_version"]
    facts = [
        machine["name"] + (" (simulated)" if results["simulated"] else ""),
        f"{machine['free'] / GIB:.1f} of {machine['total'] / GIB:.1f} GiB free",
        machine["driver"] and f"driver {machine['driver']}",
        f"CUDA {version // 1000}.{version % 1000 // 10}",
        machine["torch"] and f"PyTorch {machine['torch']}",
        results["settings"] and f"`SLUICE={results['settings']}`",
    ]
    return printable(", ".join(fact for fact in facts if fact) + ".")


def sections(results: Figures) -> Iterator[str]:
    note = " (simulated)" if results["simulated"] else ""
    yield machine_line(results)
    if results.get("replay"):
        yield from replay_tables(results["replay"], note)
    if results.get("least"):
        yield by_trace(LEAST, results["least"], present(results["least"]), note)
    if results.get("pairs"):
        yield pairs_table(results["pairs"], note)
    if results.get("scaling"):
        yield scaling_table(results["scaling"])
    if results["failures"]:
        yield "\n".join(["### Failures", "", *(f"- {printable(f)}" for f in results["failures"])])


def render(results: Figures) -> str:
    return "\n\n".join(sections(results))
