"""Runs whole PyTorch, JAX and CUDA jobs on stock and on Sluice. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path

from allocators import DRIVER_POOL, make_worker
from command import Log, check_options, common_parser, conclude, describe_run, names_from, save
from contest import JOBS, TIMEOUT_S, Contest, start_player
from metrics import GIB
from worker import BenchError, Figures, Worker, finish_all

PARTS = ("results", "speed", "tight", "least")
QUICK_STEPS = 3
CONTEXT_BYTES = GIB  # what a process keeps of the card from its first use, kernels included

Turn = tuple[Contest, str]


class Tournament:
    """Whatever is not timed runs side by side, as far as the card's memory allows."""

    def __init__(self, options: argparse.Namespace, meter: Worker, log: Log, results: Figures):
        self._options = options
        self._meter = meter
        self._log = log
        self._results = results
        self._done: list[Contest] = []

    def run(self, contests: Sequence[Contest]) -> None:
        self._results["jobs"] = {contest.job.name: contest.figures for contest in contests}
        # Stock JAX never gives memory back, so it has to end before PyTorch begins.
        first = [contest for contest in contests if contest.job.framework != "torch"]
        second = [contest for contest in contests if contest not in first]
        self._await_start(first)
        self._warm_up(first)
        self._await_start(second)  # its imports would disturb the timing
        self._measure(first)
        self._warm_up(second)
        self._measure(second)

    def _await_start(self, group: Sequence[Contest]) -> None:
        for contest in group:
            self._attempt(contest, "started", contest.await_start)

    def _warm_up(self, group: Sequence[Contest]) -> None:
        turns = [(contest, side) for contest in group for side in contest.players]
        self._side_by_side("warmed up", Contest.check, turns, CONTEXT_BYTES)
        for contest in group:
            self._attempt(contest, "compared", partial(self._compare, contest))

    def _measure(self, group: Sequence[Contest]) -> None:
        searched = [c for c in group if c.job.has_least and "least" in self._options.parts]
        # The largest go last, when the others' contexts are gone.
        for contest in sorted(group, key=lambda c: c.job.stock_gib + c.job.sluice_gib):
            if "speed" in self._options.parts:
                self._attempt(contest, "timed", partial(self._time, contest))
            if contest not in searched:
                self._done.append(contest)
        self._dismiss()
        turns = [(contest, side) for contest in searched for side in ("stock", "tight")]
        self._side_by_side("found the least memory", Contest.find_least, turns, 0)
        self._done += searched
        self._dismiss()

    def _compare(self, contest: Contest) -> None:
        self._results["machine"]["libraries"] |= contest.figures["checks"]["stock"]["libraries"]
        contest.judge()
        differing = {side: found["steps"] for side, found in contest.figures["results"].items()}
        self._log.say(f"{contest.job.name}: steps that differ from stock's: {differing}")
        self._save()
        for fault in contest.faults:
            self._log.fail(contest.job.name, fault)

    def _time(self, contest: Contest) -> None:
        if 2 * contest.job.room("stock") + GIB > self._free_bytes():
            self._dismiss()
        contest.time_all(self._options.seconds, self._free_bytes())
        speed = contest.figures["speed"]
        ratios = ", ".join(f"{side} {match['ratio']:.3f}" for side, match in speed.items())
        self._log.say(f"{contest.job.name}: {ratios}")
        self._save()

    def _side_by_side(
        self, label: str, action: Callable[[Contest, str], None], turns: list[Turn], kept: int
    ) -> None:
        """Starts each turn once there is room. `kept` bytes of it do not come back."""
        room = self._free_bytes()
        running: dict[Future[None], Turn] = {}
        with ThreadPoolExecutor(len(turns) or 1) as threads:
            while turns or running:
                for contest, side in list(turns):
                    need = contest.job.room(side) + kept
                    unfinished = [*turns, *running.values()]
                    early = any((contest, s) in unfinished for s in contest.job.goes_after(side))
                    if early or (running and need > room):
                        continue
                    turns.remove((contest, side))
                    room -= need
                    work = partial(action, contest, side)
                    task = threads.submit(self._attempt, contest, f"{side} {label}", work)
                    running[task] = (contest, side)
                for task in wait(running, return_when=FIRST_COMPLETED).done:
                    task.result()
                    contest, side = running.pop(task)
                    room += contest.job.room(side)

    def _attempt(self, contest: Contest, label: str, action: Callable[[], None]) -> None:
        if "error" in contest.figures:
            return
        try:
            action()
            self._log.say(f"{contest.job.name}: {label}")
        except BenchError as error:
            contest.figures |= self._log.fail(contest.job.name, error)

    def _dismiss(self) -> None:
        players = [player for contest in self._done for player in contest.players.values()]
        self._done.clear()
        try:
            finish_all(players, TIMEOUT_S)
        except BenchError as error:
            self._log.fail("at exit", error)

    def _save(self) -> None:
        """So that a run that is cut short has not been for nothing."""
        save(self._results, self._options.json)

    def _free_bytes(self) -> int:
        return int(self._meter.ask("card 0")["free"])


def positive_seconds(text: str) -> float:
    seconds = float(text)
    if not 0 < seconds <= 3600:
        raise argparse.ArgumentTypeError("must be above 0, and at most 3600")
    return seconds


def parse_arguments() -> argparse.Namespace:
    names = [job.name for job in JOBS]
    parser = common_parser(__doc__)
    add = parser.add_argument
    add("--jobs", type=names_from(names), metavar="A,B", help=f"of {', '.join(names)}")
    add("--parts", type=names_from(PARTS), metavar="A,B", help=f"of {', '.join(PARTS)}")
    add("--seconds", type=positive_seconds, help="the least that each side is timed for")
    add("--quick", action="store_true", help="only each job's first steps, to try the benchmark")
    parser.set_defaults(jobs=names, parts=PARTS)
    options = parser.parse_args()
    options.seconds = options.seconds or (0.05 if options.quick else 1.0)
    check_options(parser, options)
    return options


def measure(options: argparse.Namespace, scratch: Path) -> Figures:
    log = Log()
    left_out = () if {"tight", "least"} & set(options.parts) else ("tight",)
    contests = [
        Contest(
            job,
            {
                side: start_player(job, side, options.build, scratch)
                for side in job.sides
                if side not in left_out
            },
            QUICK_STEPS if options.quick else None,
        )
        for job in JOBS
        if job.name in options.jobs
    ]
    results = describe_run(options.build, False, log)
    results["quick"] = options.quick
    with closing(make_worker(DRIVER_POOL, options.build, simulated=False)) as meter:
        Tournament(options, meter, log, results).run(contests)
    return results


def main() -> int:
    options = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            results = measure(options, Path(scratch))
    except BenchError as error:
        print(f"cannot start: {error}", file=sys.stderr)
        return 1
    return conclude(results, options.json)


if __name__ == "__main__":
    sys.exit(main())
