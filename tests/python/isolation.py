"""Tests that run in a Python of their own, since a process has one pool for life.

That Python imports the test's module again, so modules import no framework at their top, and
pytest only if they must: it is slow to load.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import subprocess
import sys
import traceback
import types
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("SLUICE_BUILD", HERE.parents[1] / "build")).resolve()
COMMAND = BUILD / "bin/sluice"
MIB = 1 << 20
GIB = 1 << 30

SIMULATED = {
    "LD_LIBRARY_PATH": str(BUILD / "sim/13.0"),
    "PATH": os.environ["PATH"],
    "PYTHONPATH": f"{BUILD}/python:{HERE}:{HERE}/stand_ins",
    "PYTHONDONTWRITEBYTECODE": "1",
    "SLUICE_BUILD": str(BUILD),
    "SLUICE_SIM": "memory=1GiB,devices=2",
}
REAL = {
    **{name: value for name, value in os.environ.items() if name != "SLUICE"},
    "PYTHONPATH": ":".join(filter(None, [f"{BUILD}/python:{HERE}", os.environ.get("PYTHONPATH")])),
}


def isolated(test=None, *, needs=(), launcher=None, process=None, **variables):
    """`needs` are modules, and `launcher` is the flags for `sluice run`, if that starts it.

    Tests that name the same `process` run in one, which the first of them sets up.
    """

    def mark(function):
        function.isolation = types.SimpleNamespace(
            needs=needs, launcher=launcher, process=process, variables=variables
        )
        return function

    return mark(test) if test else mark


def run_cases(module, cases):
    for name, function, arguments in cases:
        try:
            getattr(importlib.import_module(module), function)(**arguments)
            print("passed", name, flush=True)
        except Exception:
            traceback.print_exc()
        gc.collect()


def run(*command, environment=SIMULATED, cwd=None, **variables):
    return subprocess.run(
        [str(word) for word in command],
        env={name: str(value) for name, value in {**environment, **variables}.items()},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def output_of(*command, **keywords):
    result = run(*command, **keywords)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def python_output(code, **keywords):
    return output_of(sys.executable, "-c", code, **keywords)


@contextlib.contextmanager
def raises(kind, words=""):
    caught = types.SimpleNamespace(error=None)
    try:
        yield caught
    except kind as error:
        assert words in str(error), error
        caught.error = error.with_traceback(None)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def cuda_has_started():
    return ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0
