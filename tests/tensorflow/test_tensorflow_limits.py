"""The limits that a program sets through TensorFlow hold as on stock, which runs the same tests."""

import pytest
from environments import RELEASES, WITH_INSTALL
from running import CARD, MIB, ProgramError

each_route = pytest.mark.parametrize(
    ("version", "route"),
    [(version, route) for version in RELEASES for route in ("stock", "launcher")]
    + [(version, "install") for version in WITH_INSTALL],
)


@pytest.fixture
def program(start, build, version, route):
    if route == "launcher":
        return start(version)
    program = start(version, None, PYTHONPATH=build / "python")
    if route == "install":
        program("len(tf().config.list_physical_devices('GPU'))")
        program("install()")
    return program


def is_refused(program, request):
    try:
        program(request)
    except ProgramError as error:
        assert str(error).startswith("ResourceExhaustedError")
        return True
    return False


@each_route
def test_each_logical_device_has_its_own_limit(program, route):
    program("limit_to(64, 256, 128)")
    assert program(f"reserve('a', {24 * MIB}, 0)") == "GPU:0"
    assert is_refused(program, f"reserve('b', {41 * MIB}, 0)")
    assert program(f"upload('b', {96 * MIB}, 1)") == "GPU:1"
    assert program(f"reserve('c', {127 * MIB}, 2)") == "GPU:2"
    assert program("is_intact('b')")
    if route != "stock":
        assert 247 <= program.mib_in_use() <= 448

    # A request waits for what another thread is about to free.
    program("drop_later('a', 0.5)")
    assert program(f"reserve('d', {63 * MIB}, 0)") == "GPU:0"


@each_route
def test_a_fraction_limits_every_session(program, route):
    program(f"reserve_in_a_session({CARD // 8 - MIB}, per_process_gpu_memory_fraction=0.125)")
    assert is_refused(program, f"reserve_in_a_session({CARD // 8 + MIB})")
    if route != "stock":
        assert program.devices()[0]["held"] >= CARD // 8 - MIB


@each_route
def test_a_fraction_above_1_gets_unified_memory(program):
    """The simulator's unified memory is no larger than its card, so the default allocator, which
    asks for all of it, settles for most of the card."""
    program(f"reserve_in_a_session({MIB}, per_process_gpu_memory_fraction=2)")
    assert program("held()") > CARD // 2
    assert sum(device["allocations"] for device in program.devices().values()) == 0


@pytest.mark.parametrize("version", ["2.5", "2.8", "2.22"])
def test_with_no_limit_it_may_take_more_than_on_stock(start, version):
    program = start(version, ["--headroom=0"])
    assert program(f"reserve('a', {CARD - 64 * MIB})") == "GPU:0"


@pytest.mark.parametrize("version", ["2.5", "2.8", "2.22"])
def test_a_request_waits_for_a_free_under_sluices_limit_too(start, version):
    program = start(version, ["--limit=256MiB"])
    program(f"reserve('a', {192 * MIB})")
    program("drop_later('a', 0.5)")
    assert program(f"reserve('b', {192 * MIB})") == "GPU:0"
