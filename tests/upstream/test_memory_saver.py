"""Real torch_memory_saver, from the folder that $SLUICE_UPSTREAM names, beside Sluice."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest
from built import BUILD, COMMAND

pytestmark = pytest.mark.gpu

JOB = [sys.executable, Path(__file__).with_name("memory_saver_job.py")]
LAUNCHED = [COMMAND, "run", "--", *JOB]
HOOKED = ["env", "LD_PRELOAD={hook}"]

# The command, and the allocator that PyTorch must end up with.
ROUTES = {
    "install": ([*HOOKED, *JOB, "preload", "install"], "native"),
    "child_of_install": ([*JOB, "preload", "install", "in_a_child"], "native"),
    "launcher": ([*HOOKED, *LAUNCHED, "preload"], "native"),
    "child_of_launcher": ([*LAUNCHED, "preload", "in_a_child"], "native"),
    "torch_mode_install": ([*JOB, "torch", "install"], "sluice"),
    "torch_mode_launcher": ([*LAUNCHED, "torch"], "sluice"),
}


@pytest.fixture(scope="module")
def runs():
    if "SLUICE_UPSTREAM" not in os.environ:
        pytest.skip("run make upstream-test")
    folder = Path(os.environ["SLUICE_UPSTREAM"], "memory_saver").resolve()
    torch = import_module("torch")
    major = torch.version.cuda.partition(".")[0]
    hook = folder / f"torch_memory_saver_hook_mode_preload_cu{major}.abi3.so"
    # The hook links to the CUDA runtime, and is loaded before PyTorch can say where that is.
    maps = Path("/proc/self/maps").read_text().split()
    runtime = next(Path(word).parent for word in maps if "/libcudart.so" in word)
    environment = {
        **os.environ,
        "PYTHONPATH": f"{folder}:{BUILD}/python",
        "LD_LIBRARY_PATH": f"{os.environ.get('LD_LIBRARY_PATH', '')}:{runtime}".lstrip(":"),
    }

    def run(command):
        words = [str(word).replace("{hook}", str(hook)) for word in command]
        return subprocess.run(
            words, env=environment, capture_output=True, text=True, timeout=120, check=False
        )

    with ThreadPoolExecutor(len(ROUTES)) as pool:
        yield {name: pool.submit(run, command) for name, (command, _) in ROUTES.items()}


@pytest.mark.parametrize("route", ROUTES)
def test_a_pause_gives_the_memory_back(runs, route):
    done, backend = runs[route].result(), ROUTES[route][1]
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [backend, [True, False, True], True]
    assert ("loads torch_memory_saver" in done.stderr) == (backend == "native")
