"""Starts real TensorFlow on the simulated driver. `make tensorflow-test` sets up what it needs."""

import os
from pathlib import Path

import pytest
from environments import NEWEST, python_of
from running import CARD, Running


@pytest.fixture(scope="session")
def installed():
    if "SLUICE_TENSORFLOW" not in os.environ:
        pytest.skip("run by make tensorflow-test")
    return Path(os.environ["SLUICE_TENSORFLOW"]).resolve()


@pytest.fixture(params=["2.5", "2.8", NEWEST])
def version(request):
    """2.6 keeps its own allocator, and has tests of its own."""
    return request.param


@pytest.fixture
def launch(installed, build, tmp_path):
    """launch(command, flags=(), driver="13.0", devices=1, **variables) gives a Running.

    `flags` are those of `sluice run`, or None for no launcher. The simulator owns the clock.
    Whatever is still running at the end of the test must exit cleanly.
    """
    started = []

    def run(command, flags=(), *, driver="13.0", devices=1, **variables):
        stand_ins = build / "tests/tensorflow"
        sluice = build / "bin/sluice"
        folder = tmp_path / str(len(started))
        folder.mkdir()
        environment = {
            "PATH": os.defpath,
            "HOME": folder,
            "LD_LIBRARY_PATH": f"{stand_ins / driver}:{stand_ins / 'toolkit'}",
            "SLUICE": f"control='{folder}'",
            "SLUICE_SIM": f"memory={CARD}B,devices={devices},clock=manual",
            **variables,
        }
        launcher = [] if flags is None else [sluice, "run", *flags, "--"]
        started.append(Running([*launcher, *command], environment, folder, sluice))
        return started[-1]

    yield run
    try:
        for running in started:
            print(running.log())
            if running.process.poll() is None:
                running.finish()
    finally:
        for running in started:
            running.process.kill()
            running.process.wait()


@pytest.fixture
def start(launch, installed):
    """start(version, ...) launches program.py in that TensorFlow's Python."""
    program = Path(__file__).with_name("program.py")
    return lambda version, *rest, **keywords: launch(
        [python_of(installed, version), program], *rest, **keywords
    )
