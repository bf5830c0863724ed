"""Runs random_program.py on stock and on Sluice, seed after seed, and compares every value read."""

import argparse
import collections
import itertools
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from random_program import OPERATIONS, TIGHT_LIMIT
from routes import FALLBACKS, HERE, INSTALL, LAUNCHER, ROUTES, STOCK, forkers_for

ROUTES_OF = {"torch": (LAUNCHER, INSTALL, *FALLBACKS), "cupy": (LAUNCHER, INSTALL)}
FAILURES_TO_GIVE_UP = 3
COLUMNS = (
    "runs",
    "operations",
    "values",
    "frees under a reader",
    "pages moved",
    "mismatches",
    "failed runs",
)


class Comparison:
    """A seed decides the framework and the route, and runs with no limit and with a tight one."""

    def __init__(self, forkers, frameworks, seeds):
        self._forkers = forkers
        self.cases = [(each, route) for each in frameworks for route in ROUTES_OF[each]]
        self._seeds = seeds
        self._lock = threading.Lock()  # guards the seeds, the totals and the output
        self.totals = {case: collections.Counter() for case in self.cases}

    def total(self, column):
        return sum(counts[column] for counts in self.totals.values())

    def _run(self, case, seed, route, limit, expected=None):
        outcome = self._forkers[route].run([HERE / "random_program.py", case[0], seed], limit)
        values = outcome.result.get("values", [])
        pairs = (
            [] if expected is None or outcome.failure else itertools.zip_longest(values, expected)
        )
        wrong = [(place, *pair) for place, pair in enumerate(pairs) if pair[0] != pair[1]]
        with self._lock:
            counts = self.totals[case]
            if outcome.failure or wrong:
                counts["failed runs"] += 1
                print(f"FAILED {case[0]} on {route.name}, seed {seed}, limit {limit}:", end=" ")
                print(outcome.failure or f"(number, read, on stock) {wrong[:5]}")
                print(outcome.excerpt if outcome.failure else "", flush=True)
            if route != STOCK and not outcome.failure:
                counts["runs"] += 1
                counts["operations"] += OPERATIONS
                counts["values"] += len(values)
                counts["frees under a reader"] += outcome.result["frees_under_a_reader"]
                counts["pages moved"] += outcome.counters["pages_moved"]
                counts["mismatches"] += len(wrong)
        return None if outcome.failure else values

    def work(self):
        while True:
            with self._lock:
                seed = next(self._seeds, None)
                if seed is None or self.total("failed runs") >= FAILURES_TO_GIVE_UP:
                    return
            case = self.cases[seed % len(self.cases)]
            started = time.monotonic()
            if (expected := self._run(case, seed, STOCK, None)) is not None:
                for limit in (None, TIGHT_LIMIT):
                    self._run(case, seed, case[1], limit, expected)
            with self._lock:
                seconds = time.monotonic() - started
                print(f"Seed {seed}: {case[0]} on {case[1].name}, {seconds:.0f} s", flush=True)


def seeds_from(first, at_least, seconds):
    deadline = time.monotonic() + seconds
    for seed in itertools.count(first):
        if seed - first >= at_least and time.monotonic() >= deadline:
            return
        yield seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="for which to begin new seeds")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 30), help="the first")
    parser.add_argument("--framework", choices=ROUTES_OF, help="default: both")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 8))
    options = parser.parse_args()
    frameworks = [options.framework] if options.framework else list(ROUTES_OF)
    routes = [STOCK, *(each for each in ROUTES if any(each in ROUTES_OF[f] for f in frameworks))]
    seeds = seeds_from(options.seed, sum(len(ROUTES_OF[f]) for f in frameworks), options.seconds)
    print(f"Seeds from {options.seed}", flush=True)
    with forkers_for(routes, frameworks) as forkers, ThreadPoolExecutor(options.jobs) as pool:
        comparison = Comparison(forkers, frameworks, seeds)
        for worker in [pool.submit(comparison.work) for _ in range(options.jobs)]:
            worker.result()
    print(" " * 24, *COLUMNS, sep="  ")
    for (framework, route), counts in comparison.totals.items():
        cells = (str(counts[column]).rjust(len(column)) for column in COLUMNS)
        print(f"{framework} {route.name}".ljust(24), *cells, sep="  ")
    if comparison.total("failed runs"):
        return "FAILED"
    if not (comparison.total("pages moved") and comparison.total("frees under a reader")):
        return "FAILED: no page moved, or no block was freed under a reader, so it showed nothing"
    return 0


if __name__ == "__main__":
    sys.exit(main())
