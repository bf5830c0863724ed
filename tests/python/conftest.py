"""Runs the tests that isolation.py marks, several at a time."""

import collections
import importlib.util
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from isolation import COMMAND, REAL, SIMULATED, run

pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 6))
results = {}


def isolation_of(item):
    return getattr(getattr(item, "obj", None), "isolation", None)


def is_for_gpu(item):
    return item.get_closest_marker("gpu") is not None


def missing_modules(item):
    return [name for name in isolation_of(item).needs if not importlib.util.find_spec(name)]


def process_of(item):
    """The cases of one function share a process: on a GPU, starting one is slow."""
    return item.module.__name__, isolation_of(item).process or item.originalname


def run_together(items):
    how = isolation_of(items[0])
    cases = [
        (item.name, item.originalname, item.callspec.params if hasattr(item, "callspec") else {})
        for item in items
    ]
    code = f"import isolation; isolation.run_cases({items[0].module.__name__!r}, {cases!r})"
    launcher = [] if how.launcher is None else [COMMAND, "run", *how.launcher, "--"]
    python = [sys.executable, "-Xfaulthandler", "-Werror:sluice", "-c", code]
    with tempfile.TemporaryDirectory() as folder:
        environment = REAL if is_for_gpu(items[0]) else SIMULATED
        return run(*launcher, *python, environment=environment, cwd=folder, **how.variables)


def start_all_like(first):
    groups = collections.defaultdict(list)
    for item in filter(isolation_of, first.session.items):
        if is_for_gpu(item) == is_for_gpu(first) and not missing_modules(item):
            groups[process_of(item)].append(item)
    for process, items in groups.items():
        results[process] = pool.submit(run_together, items)


def pytest_pyfunc_call(pyfuncitem):
    if not isolation_of(pyfuncitem):
        return None
    if missing := missing_modules(pyfuncitem):
        pytest.skip(f"{missing[0]} is not installed")
    if process_of(pyfuncitem) not in results:
        start_all_like(pyfuncitem)
    result = results[process_of(pyfuncitem)].result()
    has_passed = result.returncode == 0 and f"passed {pyfuncitem.name}\n" in result.stdout
    if not has_passed or "Exception ignored" in result.stderr:
        pytest.fail(f"status {result.returncode}\n{result.stdout}{result.stderr}", pytrace=False)
    return True


def pytest_sessionfinish():
    pool.shutdown(cancel_futures=True)
