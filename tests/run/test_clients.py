"""Whole programs that know nothing of Sluice."""

import re
import signal

import pytest

DRIVERS = ["11.0", "11.2", "13.0"]
FRAMES = 40


@pytest.fixture
def tensorflow(build):
    return build / "tests/run/tensorflow_client", str(FRAMES)


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("gpus", [1, 2])
def test_tensorflows_calls_are_served_even_after_shutdown(launch, tensorflow, driver, gpus):
    machine = f"memory=64MiB,devices={gpus}"
    result = launch(*tensorflow, "late", flags="--summary", driver=driver, machine=machine)
    assert (result.returncode, result.stdout) == (0, f"{FRAMES} frames on {gpus} GPUs\n"), result
    served = re.findall(r"device (\d): served (\d+) allocations", result.stderr)
    assert served == [(str(gpu), str(2 * FRAMES + 1)) for gpu in range(gpus)]
    assert len(result.stderr.splitlines()) == gpus


@pytest.mark.parametrize("flags", ["--limit 46MiB", "--limit 50MiB --policy fixed"])
def test_tensorflows_frames_fit_with_little_room(launch, tensorflow, flags):
    result = launch(*tensorflow, "late", flags=flags, driver="11.0")
    assert (result.returncode, result.stderr) == (0, "")


def test_without_sluice_tensorflow_aborts_on_an_old_driver(execute, tensorflow):
    result = execute(*tensorflow, driver="11.0")
    assert result.returncode == -signal.SIGABRT
    assert "the driver is too old" in result.stderr


@pytest.mark.parametrize("driver", ["11.2", "13.0"])
def test_the_client_itself_is_sound(execute, tensorflow, driver):
    result = execute(*tensorflow, driver=driver, machine="devices=2")
    assert (result.returncode, result.stderr) == (0, "")


def test_sluice_off_leaves_the_program_to_the_driver(launch, tensorflow):
    result = launch(*tensorflow, driver="11.0", env={"SLUICE": "off"})
    assert "the driver is too old" in result.stderr


def test_the_launcher_can_supply_the_simulated_driver(launch, tensorflow):
    result = launch(*tensorflow, "late", flags="--driver sim --summary", driver=None)
    assert result.returncode == 0, result.stderr
    assert f"served {2 * FRAMES + 1} allocations" in result.stderr


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_model_server_gets_its_memory_back(launch, build, driver):
    server = build / "tests/run/model_server"
    result = launch(server, driver=driver, machine="memory=1GiB,clock=manual")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "20 models came and went\n"
