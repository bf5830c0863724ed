"""TensorFlow from `sluice.install()` alone, with no launcher."""

import pytest
from environments import NEWEST, WITH_INSTALL
from running import MIB, ProgramError

BEFORE_THE_CALL = {
    "nothing": "None",
    "import": "version()",
    "listing": "len(tf().config.list_physical_devices('GPU'))",
}


@pytest.fixture(params=WITH_INSTALL)
def version(request):
    return request.param


@pytest.fixture
def start_with_package(start, build):
    return lambda flags=None, version=NEWEST, **rest: start(
        version, flags, PYTHONPATH=build / "python", **rest
    )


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


@pytest.mark.parametrize("use", ["echo_in_a_session([1])", "tf().test.is_gpu_available()"])
def test_install_is_refused_after_a_session_alone(start_with_package, version, use):
    program = start_with_package(version=version)
    assert program(use)
    with pytest.raises(ProgramError, match=r"TensorFlow.*install"):
        program("install()")


def test_install_is_in_time_after_a_session_on_the_cpu(start_with_package, version):
    program = start_with_package(version=version)
    config = "tf().compat.v1.ConfigProto(device_count={'GPU': 0})"
    program(f"tf().compat.v1.Session(config={config}).close()")
    program("install()")
    program(f"upload('a', {8 * MIB})")
    assert program.mib_in_use() == 8


def test_sessions_come_and_go_after_install(start_with_package, version):
    program = start_with_package(version=version)
    program("install()")
    assert program("tf().test.is_gpu_available()")
    for values in ([1, 2], [3, 4]):
        assert program(f"echo_in_a_session({values})") == values
    assert program.tag()["allocations"] >= 2


def test_install_under_the_launcher_changes_the_one_pool(start_with_package):
    program = start_with_package(["--limit", "1GiB"])
    program(f"upload('a', {8 * MIB})")
    program("install(limit='256MiB')")
    program(f"upload('b', {24 * MIB})")
    assert program.devices()[0]["limit"] == 256 * MIB
    assert program("sys.modules['sluice'].stats(0).in_use") == program.tag()["in_use"]
    assert program.mib_in_use() == 32
