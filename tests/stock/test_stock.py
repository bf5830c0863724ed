"""The quick forms of `make stock-test`, and on the simulator the runner's own verdicts."""

import importlib.util
import os
import subprocess
import sys

import pytest
from routes import BUILD, HERE


def passes_on_a_gpu(script, *arguments):
    for framework in ("torch", "cupy", "numba", "rmm"):
        if not importlib.util.find_spec(framework):
            pytest.skip(f"{framework} is not installed")
    command = [sys.executable, "-B", HERE / script, *arguments]
    return subprocess.run(command, check=False).returncode == 0


@pytest.mark.gpu
def test_programs_that_are_right_on_stock():
    assert passes_on_a_gpu("run_programs.py", "--runs=1")


@pytest.mark.gpu
def test_random_programs_read_what_they_do_on_stock():
    assert passes_on_a_gpu("differential.py", "--seconds=0", "--seed=0")


START = "import cupy, os, staging; cupy.allocate(100 * staging.MIB)\n"
PROGRAMS = {
    "right": (START + "staging.passed(); os._exit(0)", "105 1/1 2/2 2/2 1/1 1/1 - -"),
    "wrong": (START + """print('{"ok": false}')""", "0 0/1 0/1 - - -"),
    "crashes": (START + "staging.passed(); os.kill(os.getpid(), 9)", "0 0/1 0/1 - - -"),
    "unserved": ("import cupy, staging; staging.passed()", "0 1/1 0/1 - - -"),
}


def test_the_runner_passes_only_what_is_right_and_on_sluice(tmp_path):
    for name, (source, _) in PROGRAMS.items():
        (tmp_path / f"{name}.py").write_text(source)
    done = subprocess.run(
        [sys.executable, "-B", HERE / "run_programs.py", "--runs=2", *os.listdir(tmp_path)],
        cwd=tmp_path,
        env={
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": f"{BUILD}/sim/13.0",
            "PYTHONPATH": f"{HERE.parent}/python/stand_ins",
            "SLUICE_BUILD": str(BUILD),
        },
        capture_output=True,
        text=True,
        check=False,
    )
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    for name, (_, row) in PROGRAMS.items():
        assert f"{name}.py {row}" in rows, done.stdout + done.stderr
