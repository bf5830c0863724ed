"""What all suites share: the build, skips without a GPU, and how CTest hears of any skip."""

import ctypes
import functools

import pytest
from built import BUILD, COMMAND


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def sluice_bin():
    assert COMMAND.is_file(), f"{COMMAND} is missing: run make, or set SLUICE_BUILD"
    return COMMAND


def pytest_addoption(parser):
    parser.addoption("--skip-status", type=int, help="exit status if all passed but for skips")


@functools.cache
def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no GPU")


def pytest_sessionfinish(session, exitstatus):
    status = session.config.getoption("--skip-status")
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if status and skipped and exitstatus == pytest.ExitCode.OK:
        session.exitstatus = status
