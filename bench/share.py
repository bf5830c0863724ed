"""Times processes that share a card which does not hold them all. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from command import check_options, common_parser, names_from, save
from contest import FOLDER, player_environment, speed_ratio
from metrics import GIB
from worker import BenchError, Figures, Process, finish_all

TIMEOUT_S = 180
SHARE, SWITCHES, IDLE_S = 0.6, 6, 1.2
SWITCHES_OF_A_PEER = 2  # each of which moves a whole model
BUSY_S = 20
CROWD, CROWD_SHARE, LONGEST_REST_S, MOST_REQUESTS = 8, 0.25, 10, 20
ROOMY_SHARE, LOADS_WITH_ROOM = 0.25, 20
STOCK, LENDING, SPILLING = None, "spill=0", "spill=50%"


@dataclass(frozen=True)
class Setup:
    build: Path
    card_gib: int = 0  # that the shares are of; 0 is the whole card


class Player(Process):
    """On stock PyTorch, or with those settings under the launcher."""

    def __init__(self, setup: Setup, settings: str | None) -> None:
        self._sluice = str(setup.build / "bin/sluice")
        launcher = [self._sluice, "run", "--"] if settings else []
        command = [
            *launcher,
            sys.executable,
            str(FOLDER / "jobs/share_player.py"),
            str(setup.card_gib * GIB),
        ]
        super().__init__(command, player_environment(setup.build) | {"SLUICE": settings or ""})
        self.pid = self.card = 0

    def await_start(self) -> None:
        started = json.loads(self.receive(TIMEOUT_S))
        self.pid, self.card = started["pid"], started["card"]

    def __call__(self, *request: Any) -> float:
        self.send(json.dumps(request))
        seconds: float | None = json.loads(self.receive(TIMEOUT_S))
        if seconds is None:
            raise BenchError("out of memory")
        return seconds

    def kill(self) -> None:
        self._child.kill()
        with suppress(BenchError):
            self.finish(TIMEOUT_S)

    def peak_spilled(self) -> int:
        top = json.loads(subprocess.check_output([self._sluice, "top", "--json"]))
        (own,) = (each for each in top["processes"] if each["pid"] == self.pid)
        return int(own["devices"][0]["peak_spilled"])


@contextmanager
def players(setup: Setup, *settings: str | None) -> Iterator[list[Player]]:
    started = [Player(setup, each) for each in settings]
    try:
        for each in started:
            each.await_start()
        yield started
    finally:
        finish_all(started, TIMEOUT_S)


def in_turn(pair: list[Player], switches: int = SWITCHES) -> list[tuple[Player, Player]]:
    """Who is next, and who has the card. That is the second one at first."""
    return [(pair[turn % 2], pair[1 - turn % 2]) for turn in range(switches)]


def summarize(seconds: list[float]) -> Figures:
    """On Sluice each makes its host pages once: one as the other loads, and one in the first."""
    return {"first_s": seconds[0], "median_s": median(seconds[1:]), "worst_s": max(seconds[1:])}


def time_freed(setup: Setup, settings: str | None) -> Figures:
    with players(setup, settings, settings) as pair:
        alone = pair[1]("take", SHARE)
        seconds = []
        for taker, holder in in_turn(pair):
            holder("unload", False)
            seconds.append(taker("take", SHARE))
    return {"on_empty_card_s": alone, "median_s": median(seconds), "worst_s": max(seconds)}


def load_in_turn(pair: list[Player]) -> float:
    """Returns the time of a request that needs no switch."""
    for each in pair:
        each("load", SHARE)
        warm = min(each("serve", 1) for _ in range(3))
        time.sleep(IDLE_S)
    return warm


def time_switches(setup: Setup) -> Figures:
    with players(setup, SPILLING, SPILLING) as pair:
        warm = load_in_turn(pair)
        seconds = []
        for server, _ in in_turn(pair):
            seconds.append(server("serve", 1) - warm)
            time.sleep(IDLE_S)
        moved = max(each.peak_spilled() for each in pair)
        over = (2 * SHARE - 1) * pair[0].card
    return summarize(seconds) | {"moved_gib": moved / GIB, "weights_over_card_gib": over / GIB}


def time_reloading(setup: Setup) -> Figures:
    with players(setup, STOCK, STOCK) as pair, tempfile.TemporaryDirectory() as folder:
        pair[1]("save", folder)
        pair[1]("load", SHARE)
        turns = in_turn(pair, SWITCHES_OF_A_PEER)
        return summarize([old("unload", True) + new("read", SHARE, folder) for new, old in turns])


def available_on_host() -> int:
    """It counts the page cache, which the other peer has just filled."""
    kib = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
    return int(kib) << 10


def time_checkpoints(setup: Setup) -> Figures:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(player: Player, *steps: str) -> float:
        began = time.perf_counter()
        for name in (f"cuCheckpointProcess{step}" for step in steps):
            if not hasattr(driver, name):
                raise BenchError(f"the driver has no {name}")
            if error := driver.cuInit(0) or getattr(driver, name)(player.pid, None):
                for each in pair:  # either may be locked, and so would never end
                    each.kill()
                raise BenchError(f"{name} gave error {error}")
        return time.perf_counter() - began

    with players(setup, STOCK, STOCK) as pair:
        if available_on_host() < (2 * SHARE + 0.1) * pair[0].card:
            raise BenchError("a switch needs free host memory for both models")
        pair[0]("load", SHARE)
        call(pair[0], "Lock", "Checkpoint")
        pair[1]("load", SHARE)
        seconds = []
        for new, old in in_turn(pair, SWITCHES_OF_A_PEER):
            seconds.append(call(old, "Lock", "Checkpoint") + call(new, "Restore", "Unlock"))
            new("serve", 1)
        new("unload", True)
        call(old, "Restore", "Unlock")
    return summarize(seconds)


def time_both_busy(setup: Setup) -> Figures:
    with players(setup, SPILLING, SPILLING) as pair, ThreadPoolExecutor() as threads:
        requests = round(BUSY_S / load_in_turn(pair))
        serial = 0.0
        for each in pair:
            each("serve", 1)  # the switch is not counted
            serial += each("serve", requests)
            time.sleep(IDLE_S)
        together = max(threads.map(lambda each: each("serve", requests), pair))
    return {"serial_s": serial, "together_s": together, "ratio": together / serial}


def run_crowd(setup: Setup, seconds: float) -> Figures:
    def wake_at_random(number: int, player: Player) -> list[float]:
        dice, waits = random.Random(number), []
        while time.monotonic() < ends_at:
            time.sleep(dice.uniform(0, LONGEST_REST_S))
            waits.append(player("serve", 1))
            player("serve", dice.randrange(MOST_REQUESTS))
        return waits

    with players(setup, *CROWD * [SPILLING]) as crowd, ThreadPoolExecutor(CROWD) as threads:
        for each in crowd:
            each("load", CROWD_SHARE)
        ends_at = time.monotonic() + seconds
        threading.Timer(seconds / 2, os.kill, (crowd[0].pid, signal.SIGKILL)).start()
        killed, *others = [threads.submit(wake_at_random, *each) for each in enumerate(crowd)]
        waits = [wait for each in others for wait in each.result()]
        with suppress(BenchError):
            killed.result()
        crowd[0].kill()
    return {"wakings": len(waits), "median_s": median(waits), "worst_s": max(waits)}


def count_messages(listener: socket.socket) -> int:
    """A process that starts connects to each socket, to see if it is dead, but sends nothing."""
    count = 0
    with suppress(BlockingIOError):
        while True:
            with listener.accept()[0] as connection:
                count += bool(connection.recv(1))
    return count


def time_with_room(setup: Setup) -> Figures:
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as neighbour:
        neighbour.bind(f"{folder}/sluice.1@00000000")
        neighbour.listen()
        neighbour.setblocking(False)
        with players(setup, "control=false", f"control={folder}") as pair:
            seconds = [
                [
                    each("load", ROOMY_SHARE) + each("serve", 1) + each("unload", True)
                    for each in pair
                ]
                for _ in range(LOADS_WITH_ROOM)
            ]
            messages = count_messages(neighbour)
            pair[0]("take", SHARE)
            with suppress(BenchError):
                pair[1]("take", SHARE)
            if not count_messages(neighbour):
                raise BenchError("no message was heard even from a process that lacked room")
    speed = speed_ratio(*zip(*seconds))
    return {"messages": messages} | {name: speed[name] for name in ("ratio", "low", "high")}


def measurements(options: argparse.Namespace) -> dict[str, dict[str, Callable[[], Figures]]]:
    setup = Setup(options.build, options.card_gib)
    return {
        "freed": {
            "Sluice": lambda: time_freed(setup, LENDING),
            "PyTorch": lambda: time_freed(setup, STOCK),
        },
        "switch": {
            "Sluice": lambda: time_switches(setup),
            "Unloading and loading": lambda: time_reloading(setup),
            "cuCheckpointProcess": lambda: time_checkpoints(setup),
        },
        "busy": {"Sluice": lambda: time_both_busy(setup)},
        "crowd": {"Sluice": lambda: run_crowd(setup, options.seconds)},
        "room": {"Sluice": lambda: time_with_room(setup)},
    }


def measure_all(options: argparse.Namespace) -> int:
    results: Figures = {part: {} for part in options.parts}
    print("| Part | Side | Figures |\n| --- | --- | --- |")
    for part, sides in results.items():
        for side, measure in measurements(options)[part].items():
            try:
                sides[side] = measure()
                shown = ", ".join(f"{name} {value:.3g}" for name, value in sides[side].items())
            except BenchError as error:
                sides[side] = {"error": str(error)}
                shown = f"failed: {error}"
            print(f"| {part} | {side} | {shown} |", flush=True)
            save(results, options.json)
    return int(any("error" in sides["Sluice"] for sides in results.values()))


def main() -> int:
    parts = ("freed", "switch", "busy", "crowd", "room")
    parser = common_parser(__doc__)
    add = parser.add_argument
    add("--parts", type=names_from(parts), metavar="A,B", help=f"of {', '.join(parts)}")
    add("--seconds", type=int, default=120, help="for which the crowd runs (default: 120)")
    add("--card-gib", type=int, default=0, metavar="N", help="fill the card until N GiB are left")
    parser.set_defaults(parts=parts)
    options = parser.parse_args()
    check_options(parser, options)
    if not options.card_gib:
        return measure_all(options)
    with players(Setup(options.build), STOCK) as (ballast,):
        if not 0 < options.card_gib * GIB < ballast.card:
            parser.error(f"--card-gib must be above 0, and under {ballast.card / GIB:.1f}")
        ballast("take", 1 - options.card_gib * GIB / ballast.card)
        return measure_all(options)


if __name__ == "__main__":
    sys.exit(main())
