"""Real DALI under `sluice run`. Its static CUDA runtime needs a real driver."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
MIB = 1 << 20
SERVED = {"mib_in_use": 64, "ran_out": True, "intact": True, "held_once_idle": 0}


@pytest.fixture(scope="module")
def packages():
    if "SLUICE_DALI" not in os.environ:
        pytest.skip("run by make dali-test")
    return Path(os.environ["SLUICE_DALI"]).resolve()


@pytest.fixture(scope="module")
def run(packages, build, tmp_path_factory):
    """Runs allocate.cpp, which uses DALI's allocator alone."""
    dali = packages / "nvidia/dali"
    source = Path(__file__).with_name("allocate.cpp")
    program = tmp_path_factory.mktemp("dali") / "allocate"
    includes = [f"-I{dali}/include", f"-I{source.parents[2]}/include"]
    libraries = [f"-L{dali}", "-ldali_core", f"-L{build}/lib", "-lsluice"]
    paths = f"-Xlinker=-rpath={dali}:{build}/lib"
    subprocess.check_call(
        ["nvcc", "-std=c++20", source, *includes, *libraries, paths, "-o", program]
    )

    def run(*flags, **variables):
        launcher = [build / "bin/sluice", "run", "--limit=512MiB", "--idle=50ms", *flags, "--"]
        result = subprocess.run(
            [*launcher, program],
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            check=False,
        )
        print(result.stderr)
        assert result.returncode == 0
        return json.loads(result.stdout), result.stderr

    return run


def test_its_async_allocator_is_served(run):
    assert run()[0] == SERVED


def test_without_that_allocator_it_is_served_through_cumemalloc(run):
    assert run("--serve=all", DALI_USE_CUDA_MALLOC_ASYNC="0")[0] == SERVED


def test_it_is_left_alone_if_the_user_asks_for_its_own_pool(run):
    counted, log = run(DALI_USE_VMM="1")
    assert counted == {**SERVED, "mib_in_use": 0, "ran_out": False}
    assert "left alone: DALI_USE_VMM='1'" in log


def test_a_pipeline_of_tiffs_is_right_and_its_memory_comes_back(packages, build, tmp_path):
    program = [sys.executable, Path(__file__).with_name("load_and_unload.py"), tmp_path]
    output = subprocess.check_output(
        [build / "bin/sluice", "run", "--idle=100ms", "--summary", "--", *program],
        env={**os.environ, "PYTHONPATH": str(packages)},
        text=True,
        timeout=300,
    )
    print(output)
    rounds = json.loads(output.splitlines()[-1])
    assert [each["right"] for each in rounds] == [32, 32, 32]
    for each in rounds:
        loaded, unloaded = each["loaded"], each["unloaded"]
        assert loaded["in_use"] > 100 * MIB
        assert (unloaded["in_use"], unloaded["held"]) == (0, 0)
        assert unloaded["free"] >= loaded["free"] + loaded["in_use"]
    # Nor does anything pile up outside Sluice.
    assert rounds[-1]["unloaded"]["free"] >= rounds[0]["unloaded"]["free"] - 16 * MIB
