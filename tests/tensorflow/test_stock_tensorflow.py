"""What TensorFlow does without Sluice, which the other tests are a contrast to."""

import signal

import pytest
from running import CARD, MIB, ProgramEnded, ProgramError


def test_it_takes_most_of_the_card_for_one_tensor(start, version):
    program = start(version, None)
    assert program("version()").startswith(f"{version}.")
    assert program(f"upload('a', {MIB})") == "GPU:0"
    assert program("is_intact('a')")
    assert program("held()") > CARD // 2
    assert program.devices() == {}


def test_its_async_allocator_aborts_on_driver_11_0(start, version):
    program = start(version, None, driver="11.0", TF_GPU_ALLOCATOR="cuda_malloc_async")
    cause = "Failed to get device attribute" if version == "2.5" else "update your CUDA driver"
    with pytest.raises(ProgramEnded, match=cause):
        program(f"upload('a', {MIB})")
    assert program.process.wait() == -signal.SIGABRT


def test_the_async_allocator_of_2_5_fails_on_a_new_driver_too(start):
    program = start("2.5", None, TF_GPU_ALLOCATOR="cuda_malloc_async")
    with pytest.raises(ProgramError, match="No allocator statistics"):
        program(f"upload('a', {MIB})")


@pytest.mark.parametrize("allocator", ["cuda_malloc", "cuda_malloc_async"])
def test_2_6_crashes_with_any_other_allocator(start, allocator):
    program = start("2.6", None, TF_GPU_ALLOCATOR=allocator)
    with pytest.raises(ProgramEnded):
        program(f"upload('a', {MIB})")
    assert program.process.wait() == -signal.SIGSEGV


def test_the_async_allocator_of_2_8_aborts_in_a_second_session(start):
    program = start("2.8", None, TF_GPU_ALLOCATOR="cuda_malloc_async")
    assert program("echo_in_a_session([1, 2])") == [1, 2]
    with pytest.raises(ProgramEnded, match="set the stream twice"):
        program("echo_in_a_session([1, 2])")
