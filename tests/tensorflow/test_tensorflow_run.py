"""Unmodified TensorFlow under `sluice run`."""

import re

import pytest
from running import MIB, ProgramError, wait_until

each_driver = pytest.mark.parametrize("driver", ["11.0", "13.0"])


@each_driver
def test_tensors_are_in_the_counters_until_they_are_dropped(start, version, driver):
    program = start(version, ["--summary"], driver=driver)
    assert program(f"upload('a', {8 * MIB})") == "GPU:0"
    assert program(f"upload('b', {24 * MIB})") == "GPU:0"
    assert program("[is_intact('a'), is_intact('b')]") == [True, True]
    assert program.mib_in_use() == 32
    device = program.devices()[0]
    assert device["bypassed_total"] == 0
    assert program("held()") == device["held"] < 64 * MIB

    program("drop('b')")
    wait_until(lambda: program.mib_in_use() == 8)
    assert program("is_intact('a')")

    # The other tensor is still live at exit.
    said = [line for line in program.finish().splitlines() if line.startswith("sluice")]
    assert len(said) == 1
    assert f"served {device['allocations']} allocations, peak 32.00 MiB in use" in said[0]


def test_2_5_has_its_own_cumemalloc_served_without_being_asked(start, version):
    program = start(version, ["--log=info"])
    program(f"upload('a', {MIB})")
    assert ("its cuMemAlloc is served" in program.log()) == (version == "2.5")
    assert program(f"allocate_directly({4 * MIB})") == 0
    assert (program.mib_in_use(), program.devices()[0]["bypassed"]) == (1, 4 * MIB)


def test_out_of_memory_is_the_usual_exception_after_the_report(start, version):
    program = start(version, ["--limit", "256MiB"])
    program(f"upload('a', {64 * MIB})")
    with pytest.raises(ProgramError, match=r"^ResourceExhaustedError: .*OOM when allocating"):
        program(f"reserve('b', {224 * MIB})")
    assert program.tag()["failures"] > 0
    log = program.log()
    report = re.search(r"^sluice: .*out of memory.*224\.00 MiB", log, re.MULTILINE)
    assert report.start() < re.search(r"cuMemAlloc\w* failed to allocate", log).start()

    assert program("is_intact('a')")
    program("drop('a')")
    wait_until(lambda: program.mib_in_use() == 0)
    assert program(f"reserve('b', {224 * MIB})") == "GPU:0"


def test_a_large_tensor_fits_in_the_holes_between_others(start, version):
    program = start(version, ["--limit", "256MiB"])
    program(f"[upload(str(i), {16 * MIB}) for i in range(15)]")
    program("[drop(str(i)) for i in range(1, 15, 2)]")
    wait_until(lambda: program.mib_in_use() == 128)
    assert program(f"upload('large', {96 * MIB})") == "GPU:0"
    assert program("all(map(is_intact, tensors))")
    assert program("held()") <= 256 * MIB


def test_memory_goes_back_when_idle(start, version):
    program = start(version)
    program(f"upload('a', {128 * MIB})")
    program("drop('a')")
    wait_until(lambda: program.mib_in_use() == 0)
    program("pass_seconds(5)")
    assert program("held()") >= 128 * MIB
    program("pass_seconds(10)")
    assert program("held()") == 2 * MIB  # the page of TensorFlow's scratch buffer


@each_driver
def test_a_tensor_moves_between_two_gpus(start, version, driver):
    program = start(version, driver=driver, devices=2)
    assert program(f"upload('a', {8 * MIB}, 0)") == "GPU:0"
    assert program(f"upload('b', {24 * MIB}, 1)") == "GPU:1"
    assert (program.mib_in_use(0), program.mib_in_use(1)) == (8, 24)
    assert program("[move('a', 1), move('b', 0)]") == ["GPU:1", "GPU:0"]
    assert program("[is_intact('a'), is_intact('b')]") == [True, True]
    wait_until(lambda: (program.mib_in_use(0), program.mib_in_use(1)) == (24, 8))


def test_tensorflows_own_statistics_agree(start, version):
    program = start(version)
    program(f"upload('a', {8 * MIB})")
    own = program("tf().config.experimental.get_memory_info('GPU:0')")
    assert own["current"] == program.tag()["in_use"]


def test_sessions_come_and_go_beside_eager_tensors(start, version):
    program = start(version)
    program(f"upload('a', {8 * MIB})")
    for values in ([1, 2], [3, 4]):
        before = program.tag()["allocations"]
        assert program(f"echo_in_a_session({values})") == values
        assert program.tag()["allocations"] > before
    assert program("is_intact('a')")


@each_driver
def test_2_6_grows_its_own_pool_out_of_sluices(start, driver):
    program = start("2.6", ["--limit", "256MiB"], driver=driver)
    assert program(f"upload('a', {8 * MIB})") == "GPU:0"
    assert program("is_intact('a')")
    assert program("echo_in_a_session([1, 2])") == [1, 2]
    assert 8 <= program.mib_in_use() < 64
    assert program("held()") == program.devices()[0]["held"]
