"""TensorFlow's jobs on a GPU give stock's results, under the launcher and after `install()`."""

import importlib.util
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gate_count
import pytest
import same_bits
from running import MIB, PATIENCE_SECONDS

pytestmark = pytest.mark.gpu
JOBS = ("meet_the_limits", "train_with_xla", "train", "upscale", "upscale_within_a_limit")


@pytest.fixture(scope="module")
def environment(build):
    if "SLUICE_TENSORFLOW_GPU" not in os.environ:
        pytest.skip("run by make tensorflow-gpu-test")
    folder = Path(os.environ["SLUICE_TENSORFLOW_GPU"]).resolve()
    libraries = [str(folder / "libraries"), os.environ.get("LD_LIBRARY_PATH")]
    return {
        **os.environ,
        "PYTHONPATH": f"{folder}:{build / 'python'}",
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
    }


@pytest.fixture(scope="module")
def outcomes(build, environment):
    """Most of a job's time goes on starting TensorFlow, so they run side by side."""

    def run(job, route):
        program = [sys.executable, Path(__file__).with_name("gpu_jobs.py"), job]
        commands = {
            "stock": program,
            "launcher": [build / "bin/sluice", "run", "--", *program],
            "install": [*program, "install"],
        }
        would_take_the_card = route == "stock" and "limit" not in job
        growth = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"} if would_take_the_card else {}
        return subprocess.run(
            commands[route],
            env={**environment, **growth},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        routes = ("stock", "launcher", "install")
        yield {(job, route): threads.submit(run, job, route) for job in JOBS for route in routes}


@pytest.fixture(params=["launcher", "install"])
def both(outcomes, request):
    """both(job) gives its reports on stock and on Sluice, which must have served all of it."""

    def report(job, route):
        ended = outcomes[job, route].result()
        print(f"== {job}, {route}", ended.stderr, ended.stdout[-500:], sep="\n")
        assert ended.returncode == 0
        return json.loads(ended.stdout.splitlines()[-1])

    def both(job):
        stock, ours = report(job, "stock"), report(job, request.param)
        assert "peak_in_sluice" not in stock
        assert ours["peak_in_sluice"] >= ours["peak"] > MIB
        return stock, ours

    return both


def test_keras_training_ends_with_the_same_weights(both):
    stock, ours = both("train")
    assert ours["results"] == stock["results"]
    losses = ours["results"]["losses"]
    assert losses[-1] < losses[0] / 2


def test_keras_training_with_xla_has_the_same_losses(both):
    stock, ours = both("train_with_xla")
    assert ours["results"]["losses"] == pytest.approx(stock["results"]["losses"], abs=0.02)


def test_an_upscaler_gives_the_same_frames_in_batches_of_varying_size(both):
    stock, ours = both("upscale")
    assert ours["results"] == stock["results"]
    assert len(set(ours["results"]["batches"])) == 24


def test_an_upscaler_keeps_within_memory_limit(both):
    stock, ours = both("upscale_within_a_limit")
    assert ours["peak"] <= 1024 * MIB
    # Each run chooses its algorithms by their times, and they round differently.
    assert ours["results"]["thumbnails"] == pytest.approx(stock["results"]["thumbnails"], abs=1e-3)


def test_memory_limit_refuses_what_stock_refuses(both):
    stock, ours = both("meet_the_limits")
    expected = {"copied": [0, 1, 2, 3], "was_4_gib_refused": True, "kept": [0, 1, 2, None, 4]}
    assert ours["results"] == stock["results"] == expected


def test_training_gives_stocks_bits_with_a_third_spilled(environment):
    same_bits.check("tensorflow", environment, only_on_stock={"TF_FORCE_GPU_ALLOW_GROWTH": "true"})


def test_the_gate_sees_every_launch(environment, tmp_path):
    if not importlib.util.find_spec("torch"):
        pytest.skip("it needs PyTorch's profiler")
    gate_count.check("tensorflow", environment, tmp_path)
