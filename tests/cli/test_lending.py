"""Processes on one card give each other their free pages. They have the default settings."""

import os
import random
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

MIB, GIB = 1 << 20, 1 << 30
DEFAULTS = "idle=10s,headroom=256MiB,log=off"


@pytest.fixture
def join(start, tmp_path):
    """As `start`, on the test's shared card of 80 GiB."""

    def run(settings="", *, simulated="", **keywords):
        card = f"memory=80GiB,card={tmp_path}/card,{simulated}".rstrip(",")
        return start(f"{DEFAULTS},{settings}", simulated=card, **keywords)

    return run


@pytest.fixture
def launcher(sluice_bin, library_environment):
    if "LD_PRELOAD" in library_environment:
        pytest.skip("a sanitized launcher does not start Python")
    return ["env", f"LD_LIBRARY_PATH={sluice_bin.parents[1]}/sim/13.0", sluice_bin, "run", "--"]


@pytest.fixture
def held(top):
    return lambda process: top()[str(process.pid)]["devices"][0]["held"]


def with_free_pages(process, size=50 * GIB):
    process(f"free(alloc({size}))")
    return process


def last_error(process):
    return process("lib.sluice_last_error().decode()")


def expect_more_steps(trainer):
    done = trainer("len(steps)")
    while trainer("len(steps)") < done + 2 and trainer("all(steps)"):
        time.sleep(0.05)
    assert trainer("all(steps)")


class Listener:
    """Stands among the neighbours, notes what it is asked, and always says the same."""

    def __init__(self, control, reply, on_request=lambda: None):
        self.requests = []
        self.on_request = on_request
        self.server = socket.socket(socket.AF_UNIX)
        folder = os.open(control, os.O_RDONLY)
        self.server.bind(f"/proc/self/fd/{folder}/sluice.1@0123abcd")
        os.close(folder)
        self.server.listen()
        threading.Thread(target=self.serve, args=[reply], daemon=True).start()

    def serve(self, reply):
        while True:
            with self.server.accept()[0] as client:
                if request := client.recv(4096):
                    self.requests.append(request)
                    self.on_request()
                    client.send(reply, socket.MSG_NOSIGNAL)


@pytest.mark.parametrize("backend", ["vmm", "plain"])
def test_what_one_has_just_freed_serves_the_other(join, backend):
    lender, asker = join(f"backend={backend}"), join(f"backend={backend}")
    with_free_pages(lender)
    assert asker(f"alloc({50 * GIB})")


@pytest.mark.gpu
def test_on_a_gpu(start):
    first, second = (start(DEFAULTS, simulated="") for _ in range(2))
    first("enter_context()")
    size = first("card_free()") * 6 // 10
    for _ in range(2):
        with_free_pages(first, size)
        block = second(f"alloc({size})")
        assert block
        second(f"free({block})")
        first, second = second, first


def test_only_about_the_shortfall_is_given(join, held):
    lender, asker = with_free_pages(join()), join()
    assert asker(f"alloc({40 * GIB})")
    assert 39 * GIB < held(lender) < 40 * GIB


def test_several_make_up_the_shortfall_together(join):
    for _ in range(3):
        with_free_pages(join(), 25 * GIB)
    assert join()(f"alloc({75 * GIB})")


def test_it_asks_before_it_spills(join, top):
    with_free_pages(join())
    asker = join("spill=30GiB")
    assert asker(f"alloc({50 * GIB})")
    assert top()[str(asker.pid)]["devices"][0]["peak_spilled"] == 0


def test_a_resume_asks(join):
    asker = join()
    asker(f"alloc({50 * GIB}, b'model')")
    assert asker("lib.sluice_pause(b'model', 1)") == 0
    with_free_pages(join())
    assert asker("lib.sluice_resume(b'model')") == 0


def test_a_reservation_asks_at_first_use_and_when_it_grows(join, held):
    with_free_pages(join(), 70 * GIB)
    asker = join("policy=fixed,limit=20GiB")
    assert asker("lib.sluice_configure(b'limit=60GiB')") == 0
    assert held(asker) == 60 * GIB


def test_the_drivers_own_allocation_asks(join, launcher):
    with_free_pages(join())
    asker = join(prefix=launcher)
    asker("enter_context()")
    assert asker(f"driver_alloc({50 * GIB})") == 0


def test_a_reservation_asks_although_the_card_claims_to_have_room(join):
    with_free_pages(join(), 70 * GIB)
    asker = join("policy=fixed,limit=1GiB,headroom=0")
    asker(f"driver.sluice_sim_overstate_free(0, c_uint64({20 * GIB}))")
    assert asker("lib.sluice_configure(b'limit=20GiB')") == 0


def test_so_does_the_drivers_own_allocation(join, launcher):
    with_free_pages(join(), 70 * GIB)
    asker = join(prefix=launcher)
    asker(f"enter_context(), driver.sluice_sim_overstate_free(0, c_uint64({20 * GIB}))")
    assert asker(f"driver_alloc({20 * GIB})") == 0


@pytest.mark.parametrize("route", ["library", "launcher", "launcher, with its own context"])
def test_a_process_can_start_on_a_card_that_is_full_of_free_pages(join, route, request):
    machine = "context=600MiB"
    lender = with_free_pages(join(simulated=machine), 79 * GIB)
    assert lender("enter_context() or card_free()") < 600 * MIB
    if route == "library":
        asker = join(simulated=machine)
    else:
        retain = "ctypes.CDLL(None).cuDevicePrimaryCtxRetain(byref(c_void_p()), 0)"
        create = "ctypes.CDLL(None).cuCtxCreate_v2(byref(c_void_p()), 0, 0)"
        start = f"ctypes.CDLL(None).cuInit(0) == {retain if route == 'launcher' else create} == 0"
        asker = join(simulated=machine, prefix=request.getfixturevalue("launcher"), first_use=start)
    assert asker(f"alloc({70 * GIB})")


def test_a_context_fails_beside_live_blocks_and_can_be_made_later(join):
    holder = join(simulated="context=600MiB")
    block = holder(f"alloc({79 * GIB})")
    asker = join(simulated="context=600MiB", first_use="True")
    assert not asker("lib.sluice_alloc(byref(c_void_p()), c_size_t(512), 0, None) == 0")
    assert "cuDevicePrimaryCtxRetain" in last_error(asker)
    holder(f"free({block})")
    assert asker(f"alloc({GIB})")


@pytest.mark.parametrize(
    ("settings", "call"),
    [
        ("", f"alloc({50 * GIB})"),
        ("", "lib.sluice_resume(b'model') == 0"),
        ("policy=fixed,limit=1GiB", "lib.sluice_configure(b'limit=50GiB') == 0"),
    ],
)
def test_room_that_comes_during_the_asking_is_used(join, control, settings, call):
    asker = join(settings)
    if "resume" in call:
        asker(f"alloc({50 * GIB}, b'model'), check(lib.sluice_pause(b'model', 1))")
    holder = join("control=false")
    holder(f"alloc({50 * GIB})")
    Listener(control, b"", lambda: (holder.kill(), holder.wait()))
    assert asker(call)


def test_the_card_is_known_under_another_number(join):
    def seeing(cards):
        return join(simulated="devices=2", prefix=["env", f"CUDA_VISIBLE_DEVICES={cards}"])

    lender = with_free_pages(seeing("0,1"))
    lender(f"free(alloc({50 * GIB}, device=1))")
    assert seeing("1")(f"alloc({50 * GIB})")
    assert lender("driver.sluice_sim_calls(b'cuMemRelease')")
    lender("enter_context()")
    assert lender("card_free()") < 30 * GIB


@pytest.mark.parametrize("settings", ["policy=fixed,limit=50GiB", "prealloc=50GiB"])
def test_a_reservation_is_never_lent_and_the_report_says_whose_it_is(join, held, settings):
    lender, asker = with_free_pages(join(settings), 40 * GIB), join()
    assert not asker(f"alloc({50 * GIB})")
    assert held(lender) == 50 * GIB
    report = last_error(asker)
    figures = "with 512 B live, 50.00 GiB reserved and 0 B spilled"
    assert f"50.00 GiB  in process {lender.pid}, 'monitored.py', {figures}" in report
    assert report.endswith(f"see `sluice trim --pid {lender.pid}`.")


def test_a_reserved_segment_is_not_lent_beside_other_segments(join, held):
    asker = join()
    lender = join("backend=plain,prealloc=20GiB", first_use=f"alloc({30 * GIB})")
    assert not asker(f"alloc({40 * GIB})")
    assert held(lender) == 50 * GIB


def test_the_report_names_who_uses_the_most_first(join):
    small, large, asker = join(), join(), join()
    small(f"alloc({10 * GIB})")
    large(f"alloc({50 * GIB})")
    assert not asker(f"alloc({30 * GIB})")
    report = last_error(asker)
    assert report.index(f"process {large.pid},") < report.index(f"process {small.pid},")
    assert f"Process {large.pid} holds that much" in report


@pytest.mark.parametrize("is_lender", [False, True])
def test_with_no_control_it_neither_asks_nor_answers(join, is_lender):
    with_free_pages(join("control=false" if is_lender else ""))
    assert not join("" if is_lender else "control=false")(f"alloc({50 * GIB})")


def test_pages_are_given_only_once_their_work_has_finished(join, held):
    lender, asker = join(), join()
    block = lender(f"alloc({50 * GIB})")
    lender("enter_context(), driver.sluice_sim_hold(None)")
    lender(f"fill({block}, {50 * GIB}, 1), free({block})")
    assert not asker(f"alloc({50 * GIB})")
    assert held(lender) > 50 * GIB
    lender("driver.sluice_sim_go_all()")
    assert asker(f"alloc({50 * GIB})")


@pytest.mark.parametrize("rest", [0.02, 0.7])
def test_a_running_loop_keeps_what_it_needs_in_every_step(join, rest):
    trainer, asker = join(), join()
    trainer(f"loop({50 * GIB}, {rest})")
    time.sleep(1 + 2 * rest)
    for _ in range(3):
        assert not asker(f"alloc({50 * GIB})")
    expect_more_steps(trainer)


@pytest.mark.parametrize(
    ("settings", "work", "rest"), [("", 0.6, 0.1), ("idle=never,headroom=0", 0.02, 0.7)]
)
def test_so_does_one_whose_rests_no_tick_has_seen(join, settings, work, rest):
    trainer, asker = join(settings), join()
    trainer(f"loop({50 * GIB}, {rest}, work={work})")
    while trainer("len(steps)") < 2:
        time.sleep(0.01)
    while trainer("len(steps) < 4 and all(steps)"):
        assert not asker(f"alloc({50 * GIB})")
    assert trainer("all(steps)")


def test_a_running_loop_does_not_hold_up_every_request(join):
    trainer, asker = join(), join()
    trainer(f"loop({50 * GIB}, 0.7)")
    time.sleep(2.4)
    # A wait lasts for a good part of a step.
    before = trainer("len(steps)")
    assert asker(f"[alloc({50 * GIB}) for _ in range(40)]") == [None] * 40
    assert trainer("len(steps)") - before < 10


def test_a_small_loop_keeps_the_whole_pages_of_its_peak(join):
    trainer, asker = join(), join()
    trainer(f"loop({100 * MIB}, 0.1)")
    time.sleep(1)
    releases = "driver.sluice_sim_calls(b'cuMemRelease')"
    before = trainer(releases)
    asker(f"alloc({50 * GIB})")
    for _ in range(10):
        assert not asker(f"alloc({30 * GIB - 64 * MIB})")
    assert trainer(releases) == before


def test_a_loop_that_has_waited_for_long_work_is_not_taken_for_quiet(join):
    """Its next step begins a moment after the neighbour has asked."""
    trainer, asker = join(), join()
    for _ in range(2):
        with_free_pages(trainer)
        time.sleep(0.9)
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(asker, f"alloc({50 * GIB})")
        assert trainer(f"time.sleep(0.1) or alloc({50 * GIB})")
    assert not asked.result()


def test_a_running_loop_lends_its_slack(join, held):
    trainer, asker = join("slack=100%"), join()
    trainer(f"loop({20 * GIB}, 0.02, [b'one', b'other'])")
    time.sleep(1)
    assert held(trainer) > 39 * GIB
    assert asker(f"alloc({55 * GIB})")
    expect_more_steps(trainer)


def test_a_frameworks_blocks_are_lent_outside_the_launcher(join):
    lender = join()
    lender(f"free(alloc_as_framework({50 * GIB}))")
    assert join()(f"alloc({50 * GIB})")


def test_a_server_between_requests_lends_what_it_has_reused(join):
    server, asker = join(), join()
    for _ in range(2):
        with_free_pages(server)
        time.sleep(1.2)
    with_free_pages(server)
    assert asker(f"alloc({50 * GIB})")


def test_a_busy_process_lends_what_it_has_stopped_using(join):
    server, asker = join(), join()
    model = server(f"alloc({50 * GIB}, b'model')")
    server(f"loop({GIB}, 0.02), free({model})")
    assert asker(f"alloc({50 * GIB})")
    assert server("all(steps)")


def test_two_that_ask_each_other_at_once_both_get_an_answer(join):
    both = [join(simulated="devices=2") for _ in range(2)]
    for device, each in enumerate(both):
        each(f"free(alloc({50 * GIB}, device={device}))")
    with ThreadPoolExecutor() as threads:
        asks = [
            threads.submit(each, f"alloc({50 * GIB}, device={1 - device})")
            for device, each in enumerate(both)
        ]
    assert all(each.result() for each in asks)


def test_a_stopped_neighbour_is_waited_for_once_and_lends_when_it_goes_on(join, held):
    stopped, sound = with_free_pages(join(), 35 * GIB), with_free_pages(join(), 35 * GIB)
    asker = join()
    stopped.send_signal(signal.SIGSTOP)
    os.waitpid(stopped.pid, os.WUNTRACED)
    assert asker(f"alloc({40 * GIB})")
    # Waiting each time would take two minutes and a half.
    began = time.monotonic()
    assert asker(f"[alloc({30 * GIB}) for _ in range(100)]") == [None] * 100
    assert time.monotonic() - began < 30
    stopped.send_signal(signal.SIGCONT)
    time.sleep(1.1)
    assert asker(f"alloc({30 * GIB})")
    assert held(sound) + held(stopped) < 10 * GIB


@pytest.mark.parametrize("reply", [b"", b"sluice1 " + bytes(900), b"sluice3 " + b"\xff" * 2000])
def test_an_older_or_senseless_neighbour_does_no_harm(join, control, reply):
    with_free_pages(join())
    asker = join()
    listener = Listener(control, reply)
    assert asker(f"alloc({50 * GIB})")
    assert not asker(f"alloc({30 * GIB})")
    assert listener.requests[0].startswith(b"sluice3 lend GPU-")


def test_nobody_is_asked_unless_it_could_help(join, control):
    roomy, limited = join(), join("limit=10GiB")
    listener = Listener(control, b"")
    assert roomy(f"alloc({60 * GIB})")
    assert not limited(f"alloc({8 * GIB}) and alloc({8 * GIB})")
    assert "limit" in last_error(limited)
    assert listener.requests == []
    assert not roomy(f"alloc({30 * GIB})")
    assert listener.requests == [b"sluice3 report\n"]


def test_root_takes_nothing_from_another_user(join, control):
    if os.geteuid() != 0:
        pytest.skip("only root can be another user")
    asker = join()
    join()(f"alloc({50 * GIB})")
    os.chmod(control, 0o777)
    folder = os.open(control, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"/proc/self/fd/{folder}/sluice.1@0123abcd")
        os.close(folder)
        os.seteuid(65534)
        try:
            server.listen()
        finally:
            os.seteuid(0)
        assert not asker(f"alloc({50 * GIB})")
        with server.accept()[0] as client:
            assert client.recv(4096) == b""


@pytest.mark.parametrize("seed", [1, 2])
def test_random_processes_never_fail_while_their_live_blocks_fit(join, seed):
    """Each takes up to half the card and keeps its free pages. Some are killed as they lend."""
    dice = random.Random(seed)
    blocks = {}

    def enter():
        process = join()
        process("enter_context()")
        blocks[process] = []

    for _ in range(4):
        enter()
    for word in range(1, 61):
        process, victim = dice.sample(list(blocks), 2)
        size = dice.randrange(1, 40 * 1024) * MIB
        while size + sum(each[1] for own in blocks.values() for each in own) > 76 * GIB:
            owner = dice.choice([each for each, own in blocks.items() if own])
            block, length, written = blocks[owner].pop(dice.randrange(len(blocks[owner])))
            assert owner(f"last_word({block}, {length})") == written
            owner(f"free({block})")
        killer = threading.Timer(dice.uniform(0, 0.06), victim.kill)
        if word % 15 == 0:
            killer.start()
        block = process(f"alloc({size})")
        assert block, last_error(process)
        process(f"fill({block}, {size}, {word})")
        blocks[process].append((block, size, word))
        if word % 15 == 0:
            victim.wait()
            del blocks[victim]
            enter()


@pytest.mark.parametrize(
    ("words", "script"),
    [
        (["-u", "-X", "utf8", "-Wignore", "{folder}/monitored.py"], "monitored.py"),
        (["-Bm", "monitored"], "monitored"),
        (["-mmonitored"], "monitored"),
        (["-c", "__import__('runpy').run_module('monitored',run_name='__main__')"], None),
    ],
)
def test_top_tells_python_jobs_apart(start, top, command, words, script):
    folder = os.path.dirname(__file__)
    python = [sys.executable, *(word.format(folder=folder) for word in words)]
    # The last two of the fixture's words are the program's own.
    swap = "import os, sys; os.execv(sys.argv[1], sys.argv[1:-5] + sys.argv[-2:])"
    child = start(prefix=["env", f"PYTHONPATH={folder}", sys.executable, "-c", swap, *python])
    assert top()[str(child.pid)]["script"] == script
    assert f"{child.pid} {script or 'python'}" in command("top").stdout
