"""One whole job in four processes: stock, its twin, Sluice, and Sluice under a tight limit."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from metrics import GIB
from worker import BenchError, Figures, Process

FOLDER = Path(__file__).resolve().parent
ON_STOCK, ON_SLUICE = ("stock", "twin"), ("sluice", "tight")
TIMEOUT_S = 300.0
TIGHT_LIMIT = 1.03
FEWEST_STEPS = 6
# A whole job is timed for up to so many times as long, until its interval is this narrow.
PATIENCE, WANTED_WIDTH = 10, 0.02
PINNED_CORES = 4
LEAST_STEP_PERCENT = 2  # of the peak in use


@dataclass(frozen=True)
class Job:
    name: str
    framework: str
    # Only to decide which jobs may warm up at the same time.
    stock_gib: int
    sluice_gib: int
    is_whole: bool = True  # a job that someone would run, and not a loop around the allocator
    has_least: bool = False
    autotunes: bool = False  # which goes by timing, so all sides load what stock has compiled

    @property
    def sides(self) -> tuple[str, ...]:
        return (*ON_STOCK, "sluice") if self.framework == "cuda" else (*ON_STOCK, *ON_SLUICE)

    def room(self, side: str) -> int:
        return (self.sluice_gib if side in ON_SLUICE else self.stock_gib) * GIB

    @property
    def twin_is_dear(self) -> bool:
        """Then it runs only if Sluice's results differ, to tell whether stock's do too."""
        return self.stock_gib > 30

    def goes_after(self, side: str) -> tuple[str, ...]:
        if side == "tight":
            return ("sluice",)  # whose peak gives the limit
        if side == "twin" and self.twin_is_dear:
            return ("stock", "sluice")
        return ("stock",) if self.autotunes and side != "stock" else ()


# Those that take longest to warm up come first.
JOBS = [
    Job("jax_train", "jax", 8, 3, autotunes=True),
    Job("jax_eager", "jax", 2, 2, is_whole=False),
    Job("cuda_malloc", "cuda", 1, 1, is_whole=False),
    Job("model_server", "torch", 43, 16),
    Job("llm_generate", "torch", 8, 7),
    Job("llm_finetune", "torch", 34, 29),
    Job("gnn_train", "torch", 45, 13),
    Job("llm_lora_checkpointed", "torch", 17, 11),
    Job("moe_train", "torch", 20, 18),
    Job("detection_train", "torch", 17, 14, has_least=True),
    Job("video_superres", "torch", 22, 16, has_least=True),
    Job("resnet_train", "torch", 8, 7),
]


def player_environment(build: Path) -> dict[str, str]:
    switches = ("PYTORCH_", "XLA_PYTHON_CLIENT_", "XLA_CLIENT_")
    environment = {key: text for key, text in os.environ.items() if not key.startswith(switches)}
    folders = [FOLDER, FOLDER / "traces", build / "python", environment.get("PYTHONPATH")]
    return environment | {
        "PYTHONPATH": os.pathsep.join(str(folder) for folder in folders if folder),
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",
        # Two processes cannot both take 75% of the card.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def start_player(job: Job, side: str, build: Path, scratch: Path) -> Process:
    environment = player_environment(build)
    if job.autotunes:
        environment |= {
            "JAX_COMPILATION_CACHE_DIR": str(scratch / job.name),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        }
    command = [sys.executable, str(FOLDER / "jobs/player.py"), job.framework, job.name, side]
    if side in ON_SLUICE and job.framework != "torch":
        serve = ["--serve", "all"] if job.framework == "cuda" else []
        command = [str(build / "bin/sluice"), "run", *serve, "--", *command]
    return Process(command, environment)


def speed_ratio(stock_ns: Sequence[int], other_ns: Sequence[int]) -> Figures:
    """The median of the steps' ratios, with the order statistics that hold it 95 times in 100."""
    ratios = sorted(stock / other for stock, other in zip(stock_ns, other_ns))
    steps = len(ratios)
    beyond, chance = 0, 1 / 2**steps
    while (chance := chance + math.comb(steps, beyond + 1) / 2**steps) <= 0.025:
        beyond += 1
    return {
        "ratio": median(ratios),
        "low": ratios[beyond],
        "high": ratios[-1 - beyond],
        "overall": sum(stock_ns) / sum(other_ns),
        "stock_ns": stock_ns,
        "other_ns": other_ns,
    }


def is_timed(
    stock_ns: Sequence[int], other_ns: Sequence[int], least_s: float, most_s: float
) -> bool:
    """Between the two times it goes by the interval's width, and never by where that lies."""
    spent_s = median(stock_ns) * len(stock_ns) / 1e9
    if len(stock_ns) < FEWEST_STEPS or spent_s < least_s:
        return False
    speed = speed_ratio(stock_ns, other_ns)
    return bool(spent_s >= most_s or speed["high"] - speed["low"] <= WANTED_WIDTH)


def difference(stock: Sequence[Figures], other: Sequence[Figures]) -> Figures:
    """How many steps' results differ in any bit, and by what share at most if they are numbers."""
    pairs = [(a["value"], b["value"]) for a, b in zip(stock, other) if a["digest"] != b["digest"]]
    gaps = [abs(a - b) / (max(abs(a), abs(b)) or 1) for a, b in pairs if a is not None]
    return {"steps": len(pairs), "gap": max(gaps, key=lambda g: (math.isnan(g), g), default=None)}


def least_limit(fits: Callable[[int], bool], peak: int, enough: int) -> int:
    """Climbs from half the peak, as cuDNN can do without its workspaces.

    A trial that fails ends early and one that fits runs the whole job, so bisecting is slower.
    """
    limits = (peak * percent // 100 for percent in count(50, LEAST_STEP_PERCENT))
    return next(min(limit, enough) for limit in limits if limit >= enough or fits(limit))


class Contest:
    def __init__(self, job: Job, players: Mapping[str, Process], most_steps: int | None) -> None:
        self.job = job
        self.players = players
        self.figures: Figures = {
            "framework": job.framework,
            "is_whole": job.is_whole,
            "sides": list(players),
            "checks": {},
            "speed": {},
            "least": {},
        }
        self.faults: list[str] = []  # which leave the other figures good
        self._most_steps = most_steps

    def await_start(self) -> None:
        for side in self.players:
            self._receive(side)

    def check(self, side: str) -> None:
        checks = self.figures["checks"]
        if side == "twin" and self.job.twin_is_dear and self._sluice_agrees():
            return
        if side != "tight":
            checks[side] = self._ask(side, "check", self._most_steps)
            return
        # Before its first use, at which Sluice sizes its pages.
        self._ask(side, "set_limit", int(checks["sluice"]["peak_in_use"] * TIGHT_LIMIT))
        try:
            checks[side] = self._ask(side, "check", self._most_steps)
        except BenchError as error:
            self.faults.append(str(error))

    def judge(self) -> None:
        """Raises unless each side had the allocator that it is named for, and compares results."""
        checks = self.figures["checks"]
        stock = checks["stock"]
        if any(checks[side]["sluice_loaded"] for side in ON_STOCK if side in checks):
            raise BenchError("Sluice is loaded on the stock side")
        served = checks["sluice"]["peak_in_use"]
        if not served >= 0.9 * stock["peak_in_use"] > 0:
            raise BenchError(f"Sluice served {served} of {stock['peak_in_use']} B")
        results = self.figures["results"] = {
            side: difference(stock["steps"], check["steps"])
            for side, check in checks.items()
            if side != "stock"
        }
        if results["sluice"]["steps"] and not results["twin"]["steps"]:
            self.faults.append("stock repeats itself, and the results on Sluice differ")

    def time_all(self, seconds: float, free_bytes: int) -> None:
        """The twin is only a yardstick, so it need not finish the job, nor could two always fit."""
        checks, speed = self.figures["checks"], self.figures["speed"]
        steps = checks["stock"]["steps"]
        self._ask_all(checks, "pin", sorted(os.sched_getaffinity(0))[-PINNED_CORES:])
        # Stock JAX has its memory already.
        room = free_bytes - GIB if self.job.framework == "torch" else math.inf
        fitting = sum(2 * (step["held"] or 0) <= room for step in steps)
        if fitting and "twin" in checks:
            speed["twin"] = self._match("twin", fitting, seconds)
        for side in ON_SLUICE:
            if side in checks:
                before = self._ask(side, "memory")
                match = self._match(side, len(steps), seconds)
                check_served(before, match["memory"], limited=side == "tight")
                speed[side] = match

    def find_least(self, side: str) -> None:
        def fits(limit: int) -> bool:
            return bool(self._ask(side, "finishes", limit, self._most_steps)["fits"])

        checks = self.figures["checks"]
        if side in checks:
            least = least_limit(fits, checks["stock"]["peak_in_use"], checks[side]["peak_held"])
            self.figures["least"][side] = least
            self._ask(side, "start_over")

    def _sluice_agrees(self) -> bool:
        checks = self.figures["checks"]
        return not difference(checks["stock"]["steps"], checks["sluice"]["steps"])["steps"]

    def _match(self, side: str, steps: int, seconds: float) -> Figures:
        """Both begin with an empty cache, and take the same step in turn.

        They alternate strictly: one that went twice in a row would find the card and the
        processor's caches still its own.
        """
        times: dict[str, list[int]] = {"stock": [], side: []}
        longest = seconds * (PATIENCE if self.job.is_whole and side != "twin" else 1)
        for turn in count(1):
            for name in times:
                times[name].append(self._ask(name, "step")["ns"])
            pass_ends = turn % steps == 0
            may_stop = pass_ends or side == "twin"
            if may_stop and is_timed(times["stock"], times[side], seconds, longest):
                break
            if pass_ends:
                self._ask_all(times, "rewind")
        memory = self._ask(side, "memory")
        self._ask_all(times, "start_over")
        return {**speed_ratio(times["stock"], times[side]), "memory": memory}

    def _ask(self, side: str, *request: Any) -> Figures:
        return self._ask_all([side], *request)[0]

    def _ask_all(self, sides: Collection[str], *request: Any) -> list[Figures]:
        for side in sides:
            self.players[side].send(json.dumps(request))
        return [self._receive(side) for side in sides]

    def _receive(self, side: str) -> Figures:
        try:
            answer: Figures = json.loads(self.players[side].receive(TIMEOUT_S))
        except BenchError as error:
            raise BenchError(f"{side}: {error}") from error
        return answer


def check_served(before: Figures, after: Figures, limited: bool) -> None:
    if after["allocations"] == before["allocations"]:
        raise BenchError("Sluice served nothing while it was timed")
    if limited and after["peak_held"] > after["limit"]:
        raise BenchError(f"Sluice held {after['peak_held']} B under a limit of {after['limit']} B")
