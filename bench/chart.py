"""Draws memory against time per call as an SVG, from `run.py --json` with and without --least."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from allocators import PEERS, SLUICE
from metrics import COLD_HELD, LEAST, WARM_NS, mean
from show import read_runs
from worker import Figures

WIDTH, HEIGHT = 720, 380
LEFT, RIGHT, TOP, BOTTOM = 74, 560, 58, 328
LINE_HEIGHT = 17
TIME_TICKS = [10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000]
MEMORY_TICKS = [1, 1.1, 1.25, 1.5, 2, 3, 4, 6, 8, 16, 32]

# An image cannot know the page's colour, so these have enough contrast with white and with black.
INK, ACCENT = "#767d86", "#1f7ae0"


@dataclass(frozen=True)
class Mark:
    title: str
    ns: float
    least: float
    held: float


@dataclass(frozen=True)
class Axis:
    """Logarithmic, between the ticks that enclose the values."""

    ticks: list[float]
    start: float
    end: float

    @staticmethod
    def over(values: Sequence[float], ticks: Sequence[float], start: float, end: float) -> Axis:
        low = max((tick for tick in ticks if tick <= min(values)), default=min(values))
        high = min((tick for tick in ticks if tick > max(values)), default=2 * max(values))
        return Axis([low, *(tick for tick in ticks if low < tick < high), high], start, end)

    def at(self, value: float) -> float:
        share = math.log(value / self.ticks[0]) / math.log(self.ticks[-1] / self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def marks_of(results: Figures) -> Iterator[Mark]:
    for allocator in (SLUICE, *PEERS):
        if allocator.name in results["replay"]:
            figures = [
                mean([metric.value(cell) for cell in results[part][allocator.name].values()])
                for part, metric in (("replay", WARM_NS), ("least", LEAST), ("replay", COLD_HELD))
            ]
            yield Mark(allocator.title, *figures)


def spread(heights: Sequence[float]) -> list[float]:
    """Moves labels, given from the top down, just far enough apart."""
    placed = list(heights)
    for _ in range(200):
        for i in range(1, len(placed)):
            overlap = max(0, LINE_HEIGHT - (placed[i] - placed[i - 1]))
            placed[i - 1] -= overlap / 2
            placed[i] += overlap / 2
    return [round(height, 1) for height in placed]


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" dy=".35em" {attributes}>{escape(words)}</text>'


def line(path: str, attributes: str) -> str:
    return f'<path d="{path}" fill="none" stroke="currentColor" {attributes}/>'


def dot(x: float, y: float, hollow: bool) -> str:
    paint = 'fill="none" stroke="currentColor" stroke-width="1.5"' if hollow else ""
    return f'<circle cx="{x}" cy="{y}" r="{6 if hollow else 4}" {paint}/>'


def frame(memory: Axis, time: Axis, caption: str) -> Iterator[str]:
    middle = 'text-anchor="middle"'
    for tick in memory.ticks:
        yield line(f"M{memory.at(tick)} {TOP}V{BOTTOM}", 'opacity=".25"')
        yield text(memory.at(tick), BOTTOM + 14, f"{tick:.3g}", middle)
    for tick in time.ticks:
        yield line(f"M{LEFT} {time.at(tick)}H{RIGHT}", 'opacity=".25"')
        yield text(LEFT - 10, time.at(tick), f"{tick:,.0f}", 'text-anchor="end"')
    yield text((LEFT + RIGHT) / 2, BOTTOM + 36, "GPU memory / peak in use (less is better)", middle)
    upright = f'{middle} transform="rotate(-90)"'
    yield text(-(TOP + BOTTOM) / 2, 10, "ns per call, warm (less is better)", upright)
    yield text(LEFT, 12, caption, 'font-weight="600"')
    yield dot(LEFT + 6, 36, hollow=True) + text(LEFT + 18, 36, "least that a trace runs in")
    yield dot(LEFT + 206, 36, hollow=False) + text(LEFT + 216, 36, "held on an empty card")


def drawn(mark: Mark, label_y: float, memory: Axis, time: Axis) -> str:
    least, held, y = memory.at(mark.least), memory.at(mark.held), time.at(mark.ns)
    look = f'color="{ACCENT}" fill="{ACCENT}" font-weight="700"' if mark.title == "Sluice" else ""
    leader = f"M{max(least, held) + 8} {y}H{RIGHT}L{RIGHT + 16} {label_y}"
    parts = [
        line(f"M{least} {y}H{held}", 'stroke-width="2"'),
        line(leader, 'stroke-dasharray="1 3"'),
        dot(least, y, hollow=True),
        dot(held, y, hollow=False),
        text(RIGHT + 20, label_y, mark.title),
    ]
    return f"<g {look}>{''.join(parts)}</g>"


def chart(results: Figures) -> str:
    marks = sorted(marks_of(results), key=lambda mark: -mark.ns)
    amounts = [amount for mark in marks for amount in (mark.least, mark.held)]
    memory = Axis.over(amounts, MEMORY_TICKS, LEFT, RIGHT)
    time = Axis.over([mark.ns for mark in marks], TIME_TICKS, BOTTOM, TOP)
    traces = len(results["replay"][SLUICE.name])
    card = results["machine"]["name"] + (" (simulated)" if results["simulated"] else "")
    summary = "; ".join(f"{m.title}: {m.ns:,.0f} ns, {m.least:.3f} to {m.held:.3f}" for m in marks)
    labels = spread([time.at(mark.ns) for mark in marks])
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}"'
            f' viewBox="0 0 {WIDTH} {HEIGHT}" role="img" color="{INK}" fill="{INK}"'
            ' font-family="Helvetica, Arial, sans-serif" font-size="13">',
            f"<title>{escape(summary)}</title>",
            *frame(memory, time, f"Geometric means of {traces} traces, {card}"),
            *(drawn(mark, label_y, memory, time) for mark, label_y in zip(marks, labels)),
            "</svg>",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    try:
        print(chart(read_runs(parser)))
    except KeyError as error:
        parser.error(f"every allocator needs a replay and a least memory; {error} is lacking")


if __name__ == "__main__":
    main()
