"""Times whole jobs whose limit is under their peak. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import operator
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean, median
from typing import Any

from command import Log, check_options, common_parser, describe_run, names_from, save
from contest import FOLDER, PINNED_CORES, TIMEOUT_S, player_environment, speed_ratio
from metrics import GIB
from worker import BenchError, Figures, Process, finish_all

# How far under its peak each job's limit is, in per cent.
CELLS = {
    "llama_fused": (5, 10, 20, 25, 33),
    "llama_foreach": (5, 10, 20, 33),
    "resnet": (5, 10, 20),
    "generate": (5, 20),
    "encoder": (10, 25),
}
PARTS = ("moves", "newest", "by_hand", "recovery", "gate")
SPILL = "24GiB"
NO_LIMIT = 1 << 50

STEPS, STEPS_TO_SETTLE, STEPS_TIMED = 24, 10, 3
# The first step makes the optimizer's state, so the second is the first that is like the rest.
STEPS_OF_A_PEER = 3
TRIES_BY_HAND = 3
SETTLED, RECOVERED = 1.05, 1.03
RECOVERY_JOB, RECOVERY_LIMIT, OVERSIZED_BATCH, RECOVERY_STEPS = "llama_fused", 1.05, 1.5, 20
GATE_JOB, GATE_PAIRS, GATE_STEPS = "generate", 5, 20


class Route:
    def __init__(self, kind: str, build: Path, spill: str = "0") -> None:
        self._is_launched = kind == "launched"
        launcher = [str(build / "bin/sluice"), "run", "--"] if self._is_launched else []
        command = [*launcher, sys.executable, str(FOLDER / "jobs/spill_player.py"), kind]
        self.process = Process(command, player_environment(build) | {"SLUICE": f"spill={spill}"})

    def ask(self, *request: Any) -> Figures:
        self.process.send(json.dumps(request))
        answer: Figures = json.loads(self.process.receive(TIMEOUT_S))
        return answer

    def begin(self, job: str, limit: int | None = None, offloaded: int = 0) -> None:
        self.ask("choose", job, offloaded)
        if limit:
            self.ask("set_limit", limit)

    def steps(self, count: int) -> list[Figures]:
        return [self.ask("step") | self._counters() for _ in range(count)]

    def _counters(self) -> Figures:
        return self.ask("memory") | (self.ask("gate") if self._is_launched else {})


@dataclass(frozen=True)
class Fitting:
    """A job with all of it on the card."""

    ns: float
    peak: int

    @staticmethod
    def measure(route: Route, job: str, limit: int | None) -> Fitting:
        route.begin(job, limit)
        steps = route.steps(2 + STEPS_TIMED)[2:]
        return Fitting(median(step["ns"] for step in steps), steps[-1]["peak_in_use"])

    def limit(self, percent: int) -> int:
        return self.peak * (100 - percent) // 100


def first_step_from_which(holds: Sequence[bool]) -> int | None:
    """Counted from 1. None if it does not hold at the last."""
    failing = max((number for number, each in enumerate(holds, 1) if not each), default=0)
    return failing + 1 if failing < len(holds) else None


def summarize(steps: Sequence[Figures], fitting: Fitting, percent: int) -> Figures:
    """It takes the mean of the later steps, since a user pays for a late trade too."""
    times = [step["ns"] for step in steps]
    mean, usual = fmean(times[STEPS_TO_SETTLE:]), median(times[STEPS_TO_SETTLE:])
    beyond = fitting.peak - fitting.limit(percent)
    moves = [step["live_moves"] for step in steps]
    return {
        "ratio": mean / fitting.ns,
        "ms_a_gib": (mean - fitting.ns) / 1e6 * GIB / beyond,
        "spilled": steps[-1]["spilled"],
        "steady_from": first_step_from_which([each <= SETTLED * usual for each in times]),
        "still_from": first_step_from_which([False, *map(operator.eq, moves, moves[1:])]),
        "free_pages_moved": steps[-1]["pages_moved"] - steps[-2]["pages_moved"],
        "steps": list(steps),
    }


def offload_by_hand(stock: Route, job: str, fitting: Fitting, percent: int) -> Figures:
    """Not every byte that is offloaded comes off the peak, so it tries more until the job fits."""
    offloaded, peak = 0, fitting.peak
    for _ in range(TRIES_BY_HAND):
        offloaded += peak - fitting.limit(percent) + fitting.peak // 400
        stock.begin(job, offloaded=offloaded)
        last = stock.steps(STEPS_OF_A_PEER)[-1]
        if (peak := last["peak_in_use"]) <= fitting.limit(percent):
            return {"ratio": last["ns"] / fitting.ns, "offloaded": offloaded}
    return {"peak": peak}


def measure_cells(routes: dict[str, Route], job: str, log: Log) -> dict[int, Figures]:
    """One route at a time has the card, and each is compared with its own job that fits."""
    cells: dict[int, Figures] = {percent: {} for percent in CELLS[job]}
    for part, route in routes.items():
        if part == "by_hand" and job == "generate":  # it has neither state nor saved activations
            continue
        fitting = Fitting.measure(route, job, None if part == "by_hand" else NO_LIMIT)
        for percent, cell in cells.items():
            if part == "by_hand":
                found = offload_by_hand(route, job, fitting, percent)
            elif part == "newest":
                route.begin(job, fitting.limit(percent))
                found = {"ratio": route.steps(STEPS_OF_A_PEER)[-1]["ns"] / fitting.ns}
            else:
                route.begin(job, fitting.limit(percent))
                found = summarize(route.steps(STEPS), fitting, percent)
            cell[part] = found | {"fitting_ns": fitting.ns, "fitting_peak": fitting.peak}
            log.say(f"{job} {percent}% {part}: {shown(found.get('ratio'))}")
        route.ask("start_over")
    return cells


def measure_recovery(route: Route) -> Figures:
    fitting = Fitting.measure(route, RECOVERY_JOB, NO_LIMIT)
    route.begin(RECOVERY_JOB, int(fitting.peak * RECOVERY_LIMIT))
    route.steps(2)
    route.ask("scale_batch", OVERSIZED_BATCH)
    (oversized,) = route.steps(1)
    route.ask("scale_batch", 1)
    steps = route.steps(RECOVERY_STEPS + STEPS_TIMED)
    route.ask("start_over")
    times = [step["ns"] for step in steps]
    medians = [median(times[at : at + STEPS_TIMED]) for at in range(RECOVERY_STEPS)]
    return {
        "spilled": oversized["peak_spilled"],
        "fast_from": first_step_from_which([each <= RECOVERED * fitting.ns for each in medians]),
        "unspilled_from": first_step_from_which([not step["spilled"] for step in steps]),
        "fitting_ns": fitting.ns,
        "steps": [oversized, *steps],
    }


def measure_gate(pairs: Sequence[tuple[Route, Route]]) -> Figures:
    """Each pair is a process without `spill` and one with it. They take the same step in turn, on
    the same cores. There are several, as two equal processes differ by more than the gate."""

    def warm_up(route: Route) -> None:
        route.begin(GATE_JOB)
        route.steps(2)
        route.ask("pin", sorted(os.sched_getaffinity(0))[-PINNED_CORES:])

    with ThreadPoolExecutor(2 * len(pairs)) as threads:
        list(threads.map(warm_up, chain(*pairs)))
    plain, gated = pairs[0]
    before = gated.ask("gate")["launches"]
    steps = [[[r.ask("step")["ns"] for r in pair] for _ in range(GATE_STEPS)] for pair in pairs]
    launches = (gated.ask("gate")["launches"] - before) // GATE_STEPS
    bare = [[route.ask("launch")["ns"] for route in pair] for pair in GATE_STEPS * [*pairs]]
    return speed_ratio(*zip(*chain(*steps))) | {
        "pairs": [speed_ratio(*zip(*each))["ratio"] for each in steps],
        "ns_a_launch": median(with_spill - without for without, with_spill in bare),
        "launches": launches,
        "launches_without_spill": plain.ask("gate")["launches"],
    }


def shown(figure: float | None, digits: int = 2) -> str:
    return "none" if figure is None else f"{figure:.{digits}f}"


def table_of(jobs: Figures) -> Iterator[str]:
    yield (
        "| Job | Under the peak | Sluice | New blocks only | By hand "
        "| Spilled, GiB | Extra ms a GiB | Steady from step | No live page moves from step "
        "| Free pages moved a step |"
    )
    yield "| --- |" + " ---: |" * 9
    for job, cells in jobs.items():
        for percent, cell in cells.items():
            row = [shown(cell[part].get("ratio")) if part in cell else "" for part in PARTS[:3]]
            if moves := cell.get("moves"):
                row.append(shown(moves["spilled"] / GIB))
                counts = ("ms_a_gib", "steady_from", "still_from", "free_pages_moved")
                row += [shown(moves[key], 0) for key in counts]
            yield f"| {job} | {percent}% | {' | '.join(row)} |"


def render(results: Figures) -> Iterator[str]:
    yield from table_of(results["jobs"])
    link = results["link"]
    yield (
        f"\nA plain copy of a GiB takes {link['out'] / 1e6:.0f} ms to the host, "
        f"and {link['in'] / 1e6:.0f} ms back."
    )
    if found := results.get("recovery"):
        yield (
            f"\nOne batch spilled {found['spilled'] / GIB:.1f} GiB. Steps until full speed: "
            f"{shown(found['fast_from'], 0)}; until nothing is spilled: "
            f"{shown(found['unspilled_from'], 0)}."
        )
    if found := results.get("gate"):
        yield (
            f"\nWith spill set, a job that fits has {found['ratio']:.3f} of its speed "
            f"({found['low']:.3f} to {found['high']:.3f}), at {found['launches']} launches a step. "
            f"The pairs of processes had {', '.join(shown(each, 3) for each in found['pairs'])}. "
            f"A launch takes {found['ns_a_launch']:.0f} ns longer. "
            f"Without spill, {found['launches_without_spill']} launches passed the gate."
        )


def measure(options: argparse.Namespace, routes: dict[str, Route], log: Log) -> Figures:
    results: Figures = describe_run(options.build, False, log) | {"jobs": {}}
    for route in routes.values():
        route.process.receive(TIMEOUT_S)  # imports would disturb the timing
    results["link"] = routes["moves"].ask("link")
    compared = {part: routes[part] for part in PARTS[:3] if part in options.parts}
    for job in options.jobs if compared else ():
        results["jobs"][job] = measure_cells(compared, job, log)
        save(results, options.json)
    if "recovery" in options.parts:
        results["recovery"] = measure_recovery(routes["moves"])
    if "gate" in options.parts:
        pairs = [(routes[f"plain {n}"], routes[f"gated {n}"]) for n in range(GATE_PAIRS)]
        results["gate"] = measure_gate(pairs)
    save(results, options.json)
    return results


def parse_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__)
    add = parser.add_argument
    add("--jobs", type=names_from(list(CELLS)), metavar="A,B", help=f"of {', '.join(CELLS)}")
    add("--parts", type=names_from(PARTS), metavar="A,B", help=f"of {', '.join(PARTS)}")
    parser.set_defaults(jobs=list(CELLS), parts=PARTS)
    options = parser.parse_args()
    check_options(parser, options)
    return options


def main() -> int:
    options = parse_arguments()
    kinds = {
        "moves": ("launched", SPILL),
        "newest": ("installed", SPILL),
        "by_hand": ("stock", "0"),
    }
    routes = {
        part: Route(kind, options.build, spill)
        for part, (kind, spill) in kinds.items()
        if part == "moves" or part in options.parts
    }
    for number in range(GATE_PAIRS if "gate" in options.parts else 0):
        routes[f"plain {number}"] = Route("launched", options.build)
        routes[f"gated {number}"] = Route("launched", options.build, SPILL)
    try:
        print(*render(measure(options, routes, Log())), sep="\n")
        finish_all([route.process for route in routes.values()], TIMEOUT_S)
    except BenchError as error:
        print(f"failed: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
