"""A trace of a live job tells, on a simulated card, how little memory the job needs."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from built import COMMAND

MIB = 2**20
JOBS = {"pytorch": "torch_job.py", "jax": "jax_job.py"}
# Tuning Triton's kernels would take most of the test's time.
QUICK_XLA = {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false"}


def sluice(*arguments):
    command = [COMMAND, *map(str, arguments)]
    result = subprocess.run(
        command,
        env=os.environ | QUICK_XLA,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def run_job(framework, *settings):
    """Returns the job's peak in use, as Sluice counted it."""
    script = Path(__file__).with_name(JOBS[framework])
    result = sluice("run", *settings, "--", sys.executable, "-B", script)
    # A framework may survive a failure, by giving up a faster algorithm.
    assert "out of memory" not in result.stderr, result.stderr
    return int(result.stdout)


def check_job(framework, trace):
    live_peak = run_job(framework, "--trace", trace)
    replay = json.loads(sluice("replay", trace, "--simulate", "16GiB", "--least", "--json").stdout)
    print(f"{framework}: live peak {live_peak}; {replay}")
    assert live_peak > 1024 * MIB
    assert f",{framework}," in trace.read_text()
    assert replay["unknown_frees"] == replay["failed_allocations"] == 0
    # The live count is exact on one stream, and may err by 1 MiB for each of several.
    error = replay["streams"] * MIB if replay["streams"] > 1 else 0
    assert abs(replay["peak_in_use"] - live_peak) <= error

    limit = replay["least_memory"] * 101 // 100
    assert 1024 * MIB < run_job(framework, "--limit", f"{limit}B") <= limit
    print(f"{framework}: finished under a limit of {limit}")


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    with ThreadPoolExecutor() as side_by_side:
        yield {name: side_by_side.submit(check_job, name, folder / f"{name}.csv") for name in JOBS}


@pytest.mark.gpu
@pytest.mark.parametrize("framework", JOBS)
def test_a_job_runs_in_the_least_memory_that_its_replay_names(checks, framework):
    checks[framework].result()
