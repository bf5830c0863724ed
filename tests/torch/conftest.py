"""PyTorch chooses its allocator once, so each GPU test runs in a pytest of its own, side by side.

`@pytest.mark.process(...)` describes that process:
  env: variables to add; launcher: a command to put before Python's arguments, where "sluice" is
  the built one; install: False to leave sluice.install() and its proof to the test; slow: start
  it first; check: a function of the process's output, for the parent to call.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("SLUICE_BUILD", Path(__file__).parents[2] / "build")).resolve()
IS_CHILD = "SLUICE_TORCH_TEST" in os.environ
SIDE_BY_SIDE = 10

sys.path.insert(0, str(BUILD / "python"))


def pytest_configure(config):
    config.addinivalue_line("markers", "process: how a PyTorch test's own process is started")


def options_of(item):
    marker = item.get_closest_marker("process")
    return marker.kwargs if marker else {}


def needs_a_process(item):
    return item.path.parent == Path(__file__).parent and item.get_closest_marker("gpu")


def run_in_a_process(item, scratch):
    options = options_of(item)
    launcher = options.get("launcher", [sys.executable])
    command = [
        *(str(BUILD / "bin/sluice") if word == "sluice" else word for word in launcher),
        *("-m", "pytest", "-qs", "--tb=short", "-p", "no:cacheprovider", item.nodeid),
    ]
    added = {name: text.format(scratch=scratch) for name, text in options.get("env", {}).items()}
    environment = {
        **{name: text for name, text in os.environ.items() if not name.endswith("ALLOC_CONF")},
        "SLUICE": "",
        "SLUICE_TORCH_TEST": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "OMP_NUM_THREADS": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "XDG_CACHE_HOME": str(BUILD / "cache"),
        **added,
    }
    return subprocess.run(
        command,
        cwd=item.config.rootpath,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=300,
        check=False,
    )


@pytest.fixture(scope="session")
def processes(request, tmp_path_factory):
    items = sorted(
        filter(needs_a_process, request.session.items),
        key=lambda item: not options_of(item).get("slow"),
    )
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        yield {
            item: pool.submit(run_in_a_process, item, tmp_path_factory.mktemp("torch"))
            for item in items
        }


@pytest.fixture(autouse=True)
def _on_sluice(request):
    if IS_CHILD and options_of(request.node).get("install", True):
        from proof import install_and_prove  # noqa: PLC0415 (the parent may have no torch)

        install_and_prove()
    elif not IS_CHILD and needs_a_process(request.node):
        request.node.process = request.getfixturevalue("processes")[request.node]


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if IS_CHILD or not needs_a_process(pyfuncitem):
        return None
    done = pyfuncitem.process.result()
    if done.returncode != 0 or "1 passed" not in done.stdout:
        pytest.fail(f"exit status {done.returncode}\n{done.stdout}", pytrace=False)
    if check := options_of(pyfuncitem).get("check"):
        check(done.stdout)
    return True
