"""run_jobs.py: its statistics and verdicts on scripted players, and one real run, simulated."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from contest import ON_SLUICE, Contest, Job, is_timed, least_limit, speed_ratio
from job_tables import job_tables
from worker import BenchError

GIB = 1 << 30


def test_one_slow_step_moves_the_total_and_not_the_median():
    speed = speed_ratio([100] * 17, [*range(93, 109), 5000])
    assert speed["ratio"] == 100 / 101
    # Of 17 values, the 5th and the 13th hold the median 95.1 times in 100.
    assert (speed["low"], speed["high"]) == (100 / 105, 100 / 97)
    assert speed["overall"] < 0.3


@pytest.mark.parametrize("slowness", [0.5, 1, 2])
def test_only_noise_makes_the_timing_longer(slowness):
    def steps_timed(jitter):
        stock = [10**8] * 200
        other = [int(ns * slowness * (1 + jitter * (-1) ** i)) for i, ns in enumerate(stock)]
        return next(n for n in range(1, 200) if is_timed(stock[:n], other[:n], 1, 10))

    assert steps_timed(jitter=0.001) == 10
    assert steps_timed(jitter=0.1) == 100


@pytest.mark.parametrize("need", [510, 720, 1000, 1004, 1599, 1600])
def test_least_memory_is_a_limit_that_fits_within_two_percent(need):
    assert need <= least_limit(lambda limit: limit >= need, 1000, 1600) <= need + 19


class Scripted:
    """Answers as player.py would, for a job of eight steps."""

    def __init__(self, side, turns, ns=1000, digests=range(8), served=GIB, dies=False):
        self.side, self.turns, self.ns, self.digests, self.served = side, turns, ns, digests, served
        self.limits, self.allocations, self.dies = [], 0, dies

    def send(self, request):
        self.method, *arguments = json.loads(request)
        if self.method == "set_limit":
            self.limits += arguments
        if self.method == "step":
            self.turns.append(self.side)
            self.allocations += 1

    def receive(self, timeout_s):
        if self.dies and self.method == "check":
            raise BenchError("out of memory")
        steps = [{"digest": d, "value": 1 + d / 100, "held": GIB * d} for d in self.digests]
        memory = {"peak_in_use": self.served, "peak_held": GIB, "allocations": self.allocations}
        memory["limit"] = sum(self.limits)
        loaded = self.side in ON_SLUICE
        return json.dumps({"steps": steps, "sluice_loaded": loaded, "ns": self.ns, **memory})


def judged(stock_gib=1, **changes):
    turns = []
    job = Job("job", "torch", stock_gib, 1)
    players = {side: Scripted(side, turns, **changes.get(side, {})) for side in job.sides}
    contest = Contest(job, players, None)
    for side in ("stock", "sluice", "twin", "tight"):
        contest.check(side)
    contest.judge()
    return contest


def test_a_side_that_sluice_did_not_serve_is_refused():
    with pytest.raises(BenchError, match="Sluice served 1000 of"):
        judged(sluice={"served": 1000})


def test_other_results_are_wrong_only_where_stock_repeats_itself():
    other = {"digests": [*range(7), 8]}
    assert not judged().faults
    assert judged(sluice=other).faults
    contest = judged(sluice=other, twin={"digests": [*range(6), 7, 9]})
    assert not contest.faults
    _, _, (row,) = next(job_tables({"job": contest.figures}))
    assert row[1:3] == ["2 of 8 steps differ, by 2e-02", "1 of 8 steps differ, by 9e-03"]


def test_a_large_job_runs_on_stock_again_only_if_the_results_differ():
    assert "twin" not in judged(stock_gib=40).figures["results"]
    assert judged(stock_gib=40, sluice={"digests": range(1, 9)}).faults


def test_sides_take_turns_for_whole_passes_and_the_limit_is_three_percent_above():
    contest = judged(sluice={"ns": 1250}, tight={"ns": 2000})
    contest.time_all(seconds=9e-6, free_bytes=80 * GIB)
    speed, tight = contest.figures["speed"], contest.players["tight"]
    assert {side: (m["ratio"], len(m["stock_ns"])) for side, m in speed.items()} == {
        "twin": (1, 9),
        "sluice": (0.8, 16),
        "tight": (0.5, 16),
    }
    assert tight.turns[-4:] == ["stock", "tight"] * 2
    assert tight.limits == [int(1.03 * GIB)]


def test_a_job_that_fails_under_the_limit_keeps_its_other_figures():
    contest = judged(tight={"dies": True})
    contest.time_all(seconds=1e-9, free_bytes=80 * GIB)
    assert contest.faults == ["tight: out of memory"]
    assert list(contest.figures["speed"]) == ["twin", "sluice"]


STAND_IN_RUNTIME = """
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(void **, unsigned long), cuMemFree_v2(void *);
static void *context;
int cudaMalloc(void **block, unsigned long size) {
    if (!context && (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0)))
        return 1;
    return cuCtxSetCurrent(context) || cuMemAlloc_v2(block, size);
}
int cudaFree(void *block) { return cuMemFree_v2(block); }
"""


def test_the_malloc_loop_from_end_to_end(tmp_path):
    build = Path(os.environ["SLUICE_BUILD"])
    if not (build / "python/sluice").exists():
        pytest.skip("the Python package was not built")
    driver = build / "sim/13.0/libcuda.so.1"
    for folder in ("include", "lib"):
        (tmp_path / folder).mkdir()
    (tmp_path / "include/cuda_runtime_api.h").touch()
    (tmp_path / "runtime.c").write_text(STAND_IN_RUNTIME)
    compile_it = ["cc", "-shared", "-fPIC", "runtime.c", driver, "-o", "lib/libcudart.so"]
    subprocess.run(compile_it, cwd=tmp_path, check=True)
    script = Path(__file__).parents[1] / "run_jobs.py"
    done = subprocess.run(
        [sys.executable, "-B", script, "--build", build, "--quick", "--jobs", "cuda_malloc"],
        env={
            **os.environ,
            "CUDA_HOME": str(tmp_path),
            "LD_LIBRARY_PATH": f"{driver.parent}:{build / 'lib'}",
        },
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    rows = [line.split("|")[1:-1] for line in done.stdout.splitlines() if "cuda_malloc" in line]
    assert rows[0][-1].strip() == "270"
    assert rows[1][1].strip() == "256"
    assert all(" to " in cell for cell in rows[2][1:3])
