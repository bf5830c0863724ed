"""PyTorch chooses its allocator once, so the GPU tests run in pytests of their own, side by side.

A module's tests share one, but for those marked `process(name, ...)`, which share it by name:
  env: variables to add; launcher: what comes before Python's arguments, where "sluice" is the built
  command; ranks: how many Pythons that starts; install: False to leave sluice.install() to the
  tests; says: a text, and how often the output must have it.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("SLUICE_BUILD", HERE.parents[1] / "build")).resolve()
RESULTS = os.environ.get("SLUICE_TORCH_RESULTS")  # set in the children
SIDE_BY_SIDE = 6

sys.path[:0] = [str(BUILD / "python"), str(HERE.resolve().parent)]


def pytest_configure(config):
    config.addinivalue_line("markers", "process: how a PyTorch test's own process is started")


def options_of(item):
    marker = item.get_closest_marker("process")
    return marker.kwargs if marker else {}


def process_of(item):
    if item.path.parent != HERE or not item.get_closest_marker("gpu"):
        return None
    marker = item.get_closest_marker("process")
    return marker.args[0] if marker else item.path.stem


def run_together(items, scratch):
    """Gives the finished process, and each test's name with its failure, or "" for a pass."""
    options, results = options_of(items[0]), scratch / "results"
    results.touch()
    launcher = options.get("launcher", [sys.executable])
    command = [
        *(BUILD / "bin/sluice" if word == "sluice" else word for word in launcher),
        *("-m", "pytest", "-qs", "--tb=short", "-p", "no:cacheprovider"),
        f"--confcutdir={HERE}",  # the look for a GPU would start CUDA
        *(item.nodeid for item in items),
    ]
    environment = {
        **{name: text for name, text in os.environ.items() if not name.endswith("ALLOC_CONF")},
        "SLUICE": "",
        "SLUICE_TORCH_RESULTS": str(results),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "OMP_NUM_THREADS": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        **{name: text.format(scratch=scratch) for name, text in options.get("env", {}).items()},
    }
    done = subprocess.run(
        command,
        cwd=items[0].config.rootpath,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=600,
        check=False,
    )
    return done, [json.loads(line) for line in results.read_text().splitlines()]


@pytest.fixture(scope="session")
def processes(request, tmp_path_factory):
    groups = {}
    for item in filter(process_of, request.session.items):
        groups.setdefault(process_of(item), []).append(item)
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        yield {
            name: pool.submit(run_together, items, tmp_path_factory.mktemp("torch"))
            for name, items in groups.items()
        }


@pytest.fixture(autouse=True)
def _on_sluice(request):
    if not process_of(request.node):
        return
    if not RESULTS:
        request.node.process = request.getfixturevalue("processes")[process_of(request.node)]
    elif options_of(request.node).get("install", True):
        from proof import start_afresh

        start_afresh()


def pytest_runtest_logreport(report):
    if RESULTS and (report.when == "call" or not report.passed):
        with open(RESULTS, "a") as results:
            results.write(json.dumps([report.nodeid, report.longreprtext]) + "\n")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if RESULTS or not process_of(pyfuncitem):
        return None
    done, results = pyfuncitem.process.result()
    options = options_of(pyfuncitem)
    outcomes = [failure for test, failure in results if test == pyfuncitem.nodeid]
    if any(outcomes):
        pytest.fail("\n".join(outcomes), pytrace=False)
    has_crashed = done.returncode != 0 and not any(failure for _, failure in results)
    if has_crashed or len(outcomes) != options.get("ranks", 1):
        pytest.fail(f"exit status {done.returncode}\n{done.stdout}", pytrace=False)
    if "says" in options:
        text, times = options["says"]
        assert done.stdout.count(text) == times, done.stdout
    return True
