"""The wheel of `make dist` beside real PyTorch, on a machine with no compiler.

SLUICE_WHEEL names the wheel. SLUICE_WHEEL_TORCH names a folder, into which each release of PyTorch
is installed in turn. The test on a GPU uses the PyTorch that is there.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from built import ROOT

sys.path.insert(0, str(ROOT / "scripts"))

import adapters

# With no GPU the first call fails, but only after the allocator has been replaced. The calls that
# follow go through PyTorch's table of its methods, and one throws across the two libraries.
START = """
import contextlib, pathlib, pytest, sluice, torch
sluice.install(limit="1GiB")
with contextlib.suppress(RuntimeError):
    torch.cuda.init()
assert torch.cuda.get_allocator_backend() == "sluice"
assert "/sluice/adapters/torch-" in pathlib.Path("/proc/self/maps").read_text()
assert not torch._C._cuda_isHistoryEnabled()
assert torch.cuda.memory._snapshot()["segments"] == []
with pytest.raises(RuntimeError, match="Invalid device argument 15: did you call init"):
    torch._C._cuda_resetPeakMemoryStats(15)
"""

TRAIN = """
weights = torch.ones(1024, 1024, device="cuda", requires_grad=True)
with sluice.tag("training"):
    (weights @ weights).sum().backward()
assert weights.grad.eq(2048).all()
assert sluice.stats(tag="training").in_use >= weights.grad.nbytes
with pytest.raises(torch.OutOfMemoryError, match="sluice: "):
    torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
"""


def named_by(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set: run make wheel-test")
    return Path(os.environ[variable]).resolve()


def pip_install(python, *arguments):
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, *arguments], check=True)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip_install(sys.executable, "--no-index", "--target", folder, named_by("SLUICE_WHEEL"))
    return folder


@pytest.fixture
def run_bare(unpacked, tmp_path):
    """Runs a Python that finds no compiler, and checks that nothing is said or cached."""

    def run(python, *arguments):
        (tmp_path / "python3").write_text(f"#!/bin/sh\nexec '{python}' \"$@\"\n")
        (tmp_path / "python3").chmod(0o755)
        variables = {"PATH": tmp_path, "PYTHONPATH": unpacked, "XDG_CACHE_HOME": tmp_path / "cache"}
        done = subprocess.run(
            [python, *arguments],
            env={**os.environ, "SLUICE": "", "CXX": "", **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert "sluice:" not in done.stderr
        assert not (tmp_path / "cache").exists()
        return done

    return run


def check_start(run_bare, python, program):
    done = run_bare(python, "-c", program)
    assert done.returncode == 0, done.stderr
    found = json.loads(run_bare(python, "-m", "sluice", "doctor", "--json").stdout)
    routes = [each["route"] for each in found["frameworks"] if each["name"] == "pytorch"]
    assert routes == ["the adapter that came with Sluice"]


def headers_of(torch):
    return {path.relative_to(torch): path.read_bytes() for path in torch.glob("include/**/*.h")}


@pytest.mark.parametrize("release", adapters.RELEASES)
def test_each_release_takes_its_adapter(release, run_bare):
    folder = named_by("SLUICE_WHEEL_TORCH")
    python = folder / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip_install(python, f"torch=={release}", "numpy", "pytest")
    check_start(run_bare, python, START)

    # The adapter was built with the headers of another system's wheel.
    used = headers_of(adapters.fetch_torch(folder / "headers", release).folder)
    (installed,) = folder.glob("lib/*/site-packages/torch")
    assert len(used) > 100
    assert used.items() <= headers_of(installed).items()


@pytest.mark.gpu
def test_it_trains_on_a_gpu(run_bare):
    check_start(run_bare, sys.executable, START + TRAIN)
