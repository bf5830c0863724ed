"""TensorFlow's variables keep their meaning, whether the shell sets them or the script."""

import pytest
from environments import NEWEST
from running import CARD, MIB, ProgramError, wait_until

PREALLOC = "TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC"


@pytest.fixture
def start_late(start, version):
    """Sets the variables as late as TensorFlow allows: after it has listed the GPUs."""

    def run(flags=(), **variables):
        program = start(version, flags)
        assert program("len(tf().config.list_physical_devices('GPU'))") == 1
        program(f"setenv(**{variables})")
        return program

    return run


def held_when_idle(program):
    program(f"upload('a', {8 * MIB})")
    assert program.mib_in_use() == 8
    program("drop('a')")
    wait_until(lambda: program.mib_in_use() == 0)
    program("pass_seconds(20)")
    return program("held()")


def check_cap(program, cap):
    assert program(f"reserve('a', {cap - MIB})") == "GPU:0"
    assert program.tag()["limit"] == cap
    assert program.devices()[0]["limit"] is None
    with pytest.raises(ProgramError, match=r"^ResourceExhaustedError"):
        program(f"reserve('b', {2 * MIB})")


def check_left_alone(program, assignment):
    assert program(f"upload('a', {8 * MIB})") == "GPU:0"
    assert program("is_intact('a')")
    assert program("held()") > CARD // 2
    assert sum(device["allocations"] for device in program.devices().values()) == 0
    assert f"TensorFlow is left alone: {assignment}" in program.finish()


def test_a_share_caps_tensorflow(start, version):
    check_cap(start(version, TF_MEMORY_ALLOCATION="0.25"), CARD // 4)


def test_a_late_number_of_mib_caps_tensorflow(start_late):
    check_cap(start_late(TF_MEMORY_ALLOCATION="512"), 512 * MIB)


def test_late_preallocation_and_determinism_are_granted(start_late):
    program = start_late(["--log=info"], **{PREALLOC: str(512 * MIB)}, TF_DETERMINISTIC_OPS="1")
    assert held_when_idle(program) == 512 * MIB
    assert "TF_DETERMINISTIC_OPS gives deterministic=true" in program.log()


def test_the_whole_pool_is_preallocated_for_minus_one(start, version):
    assert CARD // 2 < held_when_idle(start(version, **{PREALLOC: "-1"})) < CARD


def test_the_whole_pool_is_what_a_share_leaves(start, version):
    program = start(version, **{PREALLOC: "-1"}, TF_MEMORY_ALLOCATION="0.25")
    assert held_when_idle(program) == CARD // 4
    assert program.tag()["failures"] == 0


def test_growth_turned_off_late_takes_the_whole_pool(start_late):
    assert CARD // 2 < held_when_idle(start_late(TF_FORCE_GPU_ALLOW_GROWTH="false")) < CARD


def test_sluices_own_settings_win(start):
    program = start(
        NEWEST,
        ["--prealloc=64MiB", "--deterministic=false", "--log=info"],
        TF_FORCE_GPU_ALLOW_GROWTH="false",
        TF_DETERMINISTIC_ALLOCATOR="true",
    )
    assert held_when_idle(program) == 64 * MIB
    assert "deterministic=true" not in program.log()


def test_another_allocator_is_left_alone(start, version):
    check_left_alone(start(version, TF_GPU_ALLOCATOR="bfc"), "TF_GPU_ALLOCATOR='bfc'")


def test_another_allocator_chosen_late_is_left_alone(start_late):
    check_left_alone(start_late(TF_GPU_ALLOCATOR="bfc"), "TF_GPU_ALLOCATOR='bfc'")


def test_a_request_for_unified_memory_is_left_alone(start):
    check_left_alone(start(NEWEST, TF_FORCE_UNIFIED_MEMORY="1"), "TF_FORCE_UNIFIED_MEMORY='1'")


def test_the_async_allocator_chosen_late_is_served(start_late):
    """TensorFlow's own out-of-memory message tells users to set this."""
    program = start_late(TF_GPU_ALLOCATOR="cuda_malloc_async")
    assert program(f"upload('a', {8 * MIB})") == "GPU:0"
    assert program.mib_in_use() == 8
