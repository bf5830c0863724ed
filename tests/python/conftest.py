"""Runs the tests that isolation.py marks, several at a time."""

import importlib.util
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from isolation import COMMAND, REAL, SIMULATED, run

pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 12))
results = {}


def isolation_of(item):
    return getattr(getattr(item, "obj", None), "isolation", None)


def is_for_gpu(item):
    return item.get_closest_marker("gpu") is not None


def missing_modules(item):
    return [name for name in isolation_of(item).needs if not importlib.util.find_spec(name)]


def run_isolated(item):
    how = isolation_of(item)
    module = item.module.__name__
    arguments = item.callspec.params if hasattr(item, "callspec") else {}
    code = f"import {module}; {module}.{item.originalname}(**{arguments!r}); print('passed')"
    launcher = [] if how.launcher is None else [COMMAND, "run", *how.launcher, "--"]
    python = [sys.executable, "-Xfaulthandler", "-Werror:sluice", "-c", code]
    with tempfile.TemporaryDirectory() as folder:
        environment = REAL if is_for_gpu(item) else SIMULATED
        return run(*launcher, *python, environment=environment, cwd=folder, **how.variables)


def pytest_pyfunc_call(pyfuncitem):
    if not isolation_of(pyfuncitem):
        return None
    if missing := missing_modules(pyfuncitem):
        pytest.skip(f"{missing[0]} is not installed")
    if pyfuncitem not in results:
        for item in filter(isolation_of, pyfuncitem.session.items):
            if is_for_gpu(item) == is_for_gpu(pyfuncitem) and not missing_modules(item):
                results[item] = pool.submit(run_isolated, item)
    result = results[pyfuncitem].result()
    has_passed = result.returncode == 0 and result.stdout.endswith("passed\n")
    if not has_passed or "Exception ignored" in result.stderr:
        pytest.fail(f"status {result.returncode}\n{result.stdout}{result.stderr}", pytrace=False)
    return True


def pytest_sessionfinish():
    pool.shutdown(cancel_futures=True)
