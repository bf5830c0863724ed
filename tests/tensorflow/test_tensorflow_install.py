"""The newest TensorFlow from `sluice.install()` alone, with no launcher."""

import pytest
from environments import NEWEST
from running import MIB, ProgramError

BEFORE_THE_CALL = {
    "nothing": "None",
    "import": "version()",
    "listing": "len(tf().config.list_physical_devices('GPU'))",
}


@pytest.fixture
def start_with_package(start, build):
    return lambda flags=None, **rest: start(NEWEST, flags, PYTHONPATH=build / "python", **rest)


@pytest.mark.parametrize("driver", ["11.0", "13.0"])
@pytest.mark.parametrize("before", BEFORE_THE_CALL)
def test_install_serves_it(start_with_package, before, driver):
    program = start_with_package(driver=driver)
    program(BEFORE_THE_CALL[before])
    program("install(limit='256MiB')")
    assert program("'tensorflow' in sys.modules") == (before != "nothing")
    assert program(f"upload('a', {64 * MIB})") == "GPU:0"
    assert program("is_intact('a')")
    assert program.mib_in_use() == 64
    assert program("held()") == program.devices()[0]["held"]
    with pytest.raises(ProgramError, match=r"^ResourceExhaustedError"):
        program(f"reserve('b', {224 * MIB})")


def test_install_is_refused_once_tensorflow_has_its_own_allocator(start_with_package):
    program = start_with_package()
    program(f"upload('a', {MIB})")
    with pytest.raises(ProgramError, match=r"TensorFlow.*install"):
        program("install()")
    assert program("is_intact('a')")
    assert program.devices() == {}


def test_install_under_the_launcher_changes_the_one_pool(start_with_package):
    program = start_with_package(["--limit", "1GiB"])
    program(f"upload('a', {8 * MIB})")
    program("install(limit='256MiB')")
    program(f"upload('b', {24 * MIB})")
    assert program.devices()[0]["limit"] == 256 * MIB
    assert program("sys.modules['sluice'].stats(0).in_use") == program.tag()["in_use"]
    assert program.mib_in_use() == 32
