"""Real frameworks and the real CUDA runtime under the launcher."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

GIB = 1 << 30
PROGRAMS = Path(__file__).with_name("programs")
ROUTES = ["adapters", "async"]
RUNTIMES = {
    "static": ["-cudart", "static", "-DRESETS"],
    "shared": ["-cudart", "shared"],
    "per_thread": ["-default-stream", "per-thread"],
}
MODES = ["async", "plain"]

ENVIRONMENT = {
    **{k: v for k, v in os.environ.items() if not k.startswith(("XLA_", "TF_", "PYTORCH_"))},
    "SLUICE": "",
    "PYTHONDONTWRITEBYTECODE": "1",
    # The tuner picks kernels by their timing, and different kernels round differently.
    "XLA_FLAGS": "--xla_gpu_autotune_level=0",
}
# JAX's own allocator, which leaves room for the tests beside it.
STOCK = ["env", "XLA_PYTHON_CLIENT_PREALLOCATE=false"]
# Without the launcher's start-up folder, no adapter is installed.
NO_ADAPTERS = ["env", f"PYTHONPATH={os.environ.get('PYTHONPATH', '')}"]


def start(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(arguments, env=ENVIRONMENT, text=True, **pipes)


def finish(process):
    """The JSON that the process printed, and its standard error."""
    try:
        output, errors = process.communicate("\n", timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors[-4000:]
    print(output[:2000], errors[-2000:])
    return json.loads(output), errors


def side_by_side(commands):
    """For a fixture: yields, by name, the futures of what `finish` gives."""
    with ThreadPoolExecutor(3) as pool:
        yield {
            name: pool.submit(lambda command: finish(start(*command)), command)
            for name, command in commands.items()
        }


def python(name, *arguments):
    return sys.executable, PROGRAMS / f"{name}.py", *arguments


def three_frameworks(job, route):
    return *(NO_ADAPTERS if route == "async" else []), *python("three_frameworks", job, route)


def check_route(result, route):
    assert result["adapters"] == (route == "adapters")
    assert (result["torch_backend"] == "cudaMallocAsync") == (route == "async")


@pytest.fixture(scope="module")
def launcher(sluice_bin):
    return lambda flags="": (sluice_bin, "run", "--summary", *flags.split(), "--")


@pytest.fixture(scope="class")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve()
    common = [nvcc, "-arch=native", "-Xlinker", f"-rpath={nvcc.parents[1] / 'lib64'}"]
    compilers = [
        subprocess.Popen([*common, *flags, "-o", folder / name, PROGRAMS / "runtime_client.cu"])
        for name, flags in RUNTIMES.items()
    ]
    assert [compiler.wait() for compiler in compilers] == [0] * len(RUNTIMES)
    return folder


@pytest.fixture(scope="class")
def runtime_runs(launcher, compiled):
    flags = {"async": "", "plain": "--serve all"}
    yield from side_by_side(
        {
            (r, mode): (*launcher(flags[mode]), compiled / r, mode)
            for r in RUNTIMES
            for mode in MODES
        }
    )


class TestTheRuntime:
    @pytest.mark.parametrize("mode", MODES)
    @pytest.mark.parametrize("runtime", RUNTIMES)
    def test_a_cuda_program_is_served(self, runtime_runs, runtime, mode):
        made, errors = runtime_runs[runtime, mode].result()
        assert re.findall(r"served (\d+) allocations", errors) == [str(made)]
        assert len(errors.splitlines()) == 1


@pytest.fixture(scope="class")
def runs(launcher):
    commands = {
        "train stock": (*STOCK, *python("jax_transformer")),
        "train": (*launcher(), *python("jax_transformer", "--look")),
    }
    for route in ROUTES:
        commands[route] = (*launcher("--limit 1GiB"), *three_frameworks("limit", route))
    yield from side_by_side(commands)


class TestFrameworks:
    def test_jax_trains_with_the_same_losses(self, runs):
        stock, ours = runs["train stock"].result()[0], runs["train"].result()[0]
        assert stock["platform"] == ours["platform"] == "gpu"
        assert ours["losses"] == stock["losses"]
        assert ours["losses"][-1] < 0.8 * ours["losses"][0]

    def test_all_of_jaxs_buffers_are_in_sluice(self, runs):
        ours, errors = runs["train"].result()
        assert len(ours["served"]) > 30
        assert all(ours["served"])
        assert ours["tagged"] == ours["allocations"]
        assert ours["reported_in_use"] == ours["in_use"]
        assert "most GPU memory went around" not in errors

    def test_jax_raises_its_usual_exception(self, runs):
        stock, ours = (runs[name].result()[0]["failure"] for name in ("train stock", "train"))
        assert ours["type"] == stock["type"]
        assert "RESOURCE_EXHAUSTED" in ours["message"]

    @pytest.mark.parametrize("route", ROUTES)
    def test_one_limit_caps_three_frameworks(self, runs, route):
        result = runs[route].result()[0]
        check_route(result, route)
        assert "OutOfMemoryError" in result["errors"]["pytorch"]
        assert "RESOURCE_EXHAUSTED" in result["errors"]["jax"]
        assert re.search("OutOfMemoryError|cudaErrorMemoryAllocation", result["errors"]["cupy"])
        assert result["after"] == [3, 3, 3]
        assert result["peak_held"] <= GIB


@pytest.fixture(scope="class")
def waiting(launcher):
    """They import and start CUDA side by side, and then wait to be given the card."""
    processes = {r: start(*launcher(), *three_frameworks("turns", r)) for r in ROUTES}
    yield processes
    for process in processes.values():
        process.kill()
        process.wait()


class TestWithTheCardAlone:
    def test_jax_holds_little_and_gives_back_when_idle(self, launcher):
        held = finish(start(*launcher("--idle 500ms"), *python("jax_footprint")))[0]
        assert 0 < held["tiny"] < GIB
        assert held["full"] > 8 * GIB
        assert held["idle"] < GIB

    @pytest.mark.parametrize("route", ROUTES)
    def test_three_frameworks_take_turns_at_60_percent(self, waiting, route):
        result = finish(waiting[route])[0]
        check_route(result, route)
        assert result["shares"] == [pytest.approx(0.6, abs=0.001)] * 30
