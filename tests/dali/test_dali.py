"""Real DALI's allocator under `sluice run`. Its static CUDA runtime needs a real driver."""

import json
import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
SERVED = {"mib_in_use": 64, "ran_out": True, "intact": True, "held_once_idle": 0}


@pytest.fixture(scope="module")
def run(build, tmp_path_factory):
    if "SLUICE_DALI" not in os.environ:
        pytest.skip("run by make dali-test")
    dali = Path(os.environ["SLUICE_DALI"], "nvidia/dali").resolve()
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
