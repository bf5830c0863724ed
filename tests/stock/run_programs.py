"""Runs programs that are right on stock: once there, and many times on each route onto Sluice, with
no limit and with one 5% above their peak. A program passes by printing {"ok": true} as a line."""

import argparse
import collections
import math
import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from routes import FALLBACKS, HERE, INSTALL, LAUNCHER, ROUTES, STOCK, forkers_for

SHARE_OF_RUNS = {LAUNCHER: 1, INSTALL: 0.2, **dict.fromkeys(FALLBACKS, 0.1)}
ROOM = 1.05
FAILURES_TO_GIVE_UP = 2  # of one program on one route

# What is slow to import, by the word that a program which needs it has in its source.
MODULES = {
    "torch": ["torch"],
    "fsdp": [
        "torch._dynamo",
        "torch.distributed.fsdp",
        "torch.testing._internal.distributed.fake_pg",
    ],
    "cupy": ["cupy"],
}


class Program:
    def __init__(self, path):
        self.path = path.resolve()
        self.source = path.read_text()
        self.name = path.stem if self.path.parent == HERE / "programs" else str(path)
        self.limit = None
        self.verdicts = collections.defaultdict(list)  # by route, and whether it was limited

    def runs_on(self, route):
        """Only PyTorch has a fallback, which has no MemPool."""
        return not route.is_fallback or (
            "import torch" in self.source and "MemPool" not in self.source
        )

    def peak_in(self, counters):
        """A graph's scratch is needed although it is not in use, so there what was held counts."""
        has_graphs = re.search(r"CUDAGraph|\.begin_capture", self.source)
        return counters["peak_held" if has_graphs else "peak_in_use"]

    def failures_on(self, route):
        return sum(self.verdicts[route, limited].count(False) for limited in (False, True))


class Session:
    def __init__(self, forkers):
        self._forkers = forkers
        self._lock = threading.Lock()  # guards the programs' verdicts, and the output

    def run(self, program, route, limited):
        with self._lock:
            if program.failures_on(route) >= FAILURES_TO_GIVE_UP:
                return None
        limit = program.limit if limited else None
        outcome = self._forkers[route].run([program.path], limit)
        with self._lock:
            program.verdicts[route, limited].append(not outcome.failure)
            if outcome.failure:
                print(f"FAILED {program.name} on {route.name}, limit {limit}: {outcome.failure}")
                print(outcome.excerpt, flush=True)
        return outcome

    def measure(self, program):
        outcome = self.run(program, LAUNCHER, False)
        if not outcome.failure:
            program.limit = math.ceil(program.peak_in(outcome.counters) * ROOM)


def later_runs(programs, runs):
    """Round by round, so that different programs run side by side. The measuring run counts."""
    for number in range(runs):
        for route, share in SHARE_OF_RUNS.items():
            for program in programs:
                if program.limit and program.runs_on(route) and number < share * runs:
                    if number or route != LAUNCHER:
                        yield program, route, False
                    yield program, route, True


def show(programs):
    width = max(len(program.name) for program in programs)
    print("Passes of runs, with no limit and with the limit:")
    print(" " * width, "limit, MiB", *(f"{route.name:>17}" for route in ROUTES))
    for program in programs:
        cells = (
            " ".join(
                f"{sum(verdicts)}/{len(verdicts)}"
                for limited in (False, True)
                if (verdicts := program.verdicts[route, limited])
            )
            for route in ROUTES
        )
        limit = f"{(program.limit or 0) / (1 << 20):10.0f}"
        print(program.name.ljust(width), limit, *(f"{cell or '-':>17}" for cell in cells))


def path_of(word):
    path = Path(word) if word.endswith(".py") else HERE / "programs" / f"{word}.py"
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"there is no program {path}")
    return path


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", type=path_of, help="names or paths; default: all")
    parser.add_argument("--runs", type=positive, default=20, help="under the launcher, each limit")
    parser.add_argument("--jobs", type=positive, default=min(len(os.sched_getaffinity(0)), 16))
    options = parser.parse_args()
    programs = [Program(path) for path in options.programs or sorted(HERE.glob("programs/*.py"))]
    needed = [word for word in MODULES if any(word in program.source for program in programs)]
    routes = [route for route in ROUTES if any(program.runs_on(route) for program in programs)]
    started = time.monotonic()
    modules = [module for word in needed for module in MODULES[word]] or ["torch"]
    with forkers_for(routes, modules) as forkers, ThreadPoolExecutor(options.jobs) as pool:
        session = Session(forkers)
        on_stock = [pool.submit(session.run, program, STOCK, False) for program in programs]
        list(pool.map(session.measure, programs))
        later = [pool.submit(session.run, *run) for run in later_runs(programs, options.runs)]
        try:
            for future in on_stock + later:
                future.result()
        except KeyboardInterrupt:
            pool.shutdown(cancel_futures=True)
            show(programs)
            return "interrupted"
    show(programs)
    failures = sum(program.failures_on(route) for program in programs for route in ROUTES)
    print(f"{failures} runs failed, in {time.monotonic() - started:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
