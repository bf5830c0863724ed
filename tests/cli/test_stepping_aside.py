"""Processes that do not fit on one card together take turns. They run under the launcher, with the
default settings but for `spill`. A tenant that reads a wrong word ends, and so fails its test."""

import os
import random
import signal
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from test_control_socket import HEADER, ROW, address_of, connect, own_pid_namespace, read_all
from test_lending import Listener

MIB, GIB = 1 << 20, 1 << 30
QUIET = 1.1
MODEL = 48 * 1024  # MiB: 60% of the card
CONTEXT_MIB = 768  # more than the headroom that a neighbour leaves
SHORTFALL = 16 * GIB + 2 * CONTEXT_MIB * MIB
# A switch must last long enough to be interrupted.
LINK, REAL_LINK = os.environ.get("LINK", "500GiB"), "50GiB"


class Tenant(subprocess.Popen):
    """A running tests/run/tenant.c."""

    def __call__(self, word, number=0):
        print(word, number, file=self.stdin, flush=True)
        line = self.stdout.readline()
        assert line, self.stderr.read()
        return int(line)

    def finish(self):
        errors = self.communicate(timeout=60)[1]
        assert self.returncode == 0, errors
        return errors


@pytest.fixture
def join(sluice_bin, clean_environment, control, tmp_path):
    """join(mib, settings) gives a Tenant that has loaded so much, on a shared card of 80 GiB."""
    build = sluice_bin.parents[1]
    started = []

    def run(mib=MODEL, settings="spill=60GiB", *, simulated="", link=LINK, prefix=()):
        environment = {**clean_environment, "SLUICE": f"control='{control}',{settings}"}
        driver = "libcuda.so.1"
        if simulated is not None:
            driver = build / "sim/13.0" / driver
            environment["LD_LIBRARY_PATH"] = str(driver.parent)
            machine = f"memory=80GiB,context={CONTEXT_MIB}MiB,card={tmp_path}/card,link={link},"
            machine += simulated
            environment["SLUICE_SIM"] = machine.rstrip(",")
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*prefix, sluice_bin, "run", "--", build / "bin/tenant", driver]
        tenant = Tenant(command, env=environment, text=True, **pipes)
        started.append(tenant)
        assert tenant("load", mib)
        return tenant

    yield run
    try:
        for each in started:
            if each.poll() is None:
                assert "Sanitizer" not in each.finish()
    finally:
        for each in started:
            each.kill()
            each.wait()


@pytest.fixture
def device(top):
    return lambda process: top()[str(process.pid)]["devices"][0]


@pytest.fixture
def order(control, device, monkeypatch):
    """order(process, size) asks as a neighbour with no ticket does, and gives the standing."""
    monkeypatch.chdir(control)

    def run(process, size):
        request = f"sluice3 aside {device(process)['gpu']} {size} 0\n"
        reply = read_all(connect(address_of(process), request.encode()))
        return struct.unpack_from("4Qq", reply, len(reply) - struct.calcsize("4Qq256s"))

    return run


@pytest.fixture
def idle(join):
    def run(*arguments, **keywords):
        process = join(*arguments, **keywords)
        time.sleep(QUIET)
        return process

    return run


class Busy:
    """Keeps a tenant stepping. `spilled` has what each step began with on the host."""

    def __init__(self, process, nap_ms=5):
        self.spilled = []
        self.is_over = False
        self.threads = ThreadPoolExecutor()
        self.outcome = self.threads.submit(self.run, process, nap_ms)

    def run(self, process, nap_ms):
        while not self.is_over:
            self.spilled.append(process("step", nap_ms))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_over = True
        self.outcome.result(timeout=60)


def reply_of_neighbour(device, held=0, movable=0, leaving=0, ticket=0, quiet_for=0, turn_left=0):
    """With that standing, on the card of a device that `top` has shown."""
    card = bytes.fromhex(device["gpu"][4:].replace("-", ""))
    standing = [movable, leaving, ticket, quiet_for, turn_left]
    row = ROW.pack(0, 0, card, 0, held, *[0] * 14, *standing, b"")
    return HEADER.pack(b"sluice3 ", 0, 1, 0, b"mock", b"", b"") + row


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_two_servers_are_used_in_turn_and_only_the_shortfall_moves(idle, device):
    first, second = idle(), idle()
    assert device(second)["peak_spilled"] == 0
    for working, resting in [(first, second), (second, first), (first, second)]:
        assert device(working)["state"] == "aside"
        assert working("step") == 0
        assert device(working)["state"] is None
        assert SHORTFALL <= device(resting)["spilled"] <= SHORTFALL + GIB
        time.sleep(QUIET)
    assert first.finish().count("steps aside for another process") == 1


def test_a_third_can_start_although_its_context_does_not_fit(join, idle, device):
    first, second = idle(), idle()
    assert second("free") < CONTEXT_MIB * MIB
    before = sum(device(each)["spilled"] for each in (first, second))
    assert join(1024, "")("step") == 0
    assert sum(device(each)["spilled"] for each in (first, second)) - before <= 3 * GIB


def test_ranks_that_start_together_on_a_full_card_all_get_a_context(idle, join):
    idle(79 * 1024)
    with ThreadPoolExecutor(6) as threads:
        ranks = list(threads.map(lambda _: join(0, ""), range(6)))
    assert [each("step") for each in ranks] == [0] * 6


def test_jobs_that_ask_the_driver_at_once_are_all_served(idle, join):
    jobs = [join(0, "") for _ in range(4)]
    idle(72 * 1024)
    with ThreadPoolExecutor(len(jobs)) as threads:
        assert all(threads.map(lambda each: each("driver", 10 * 1024), jobs))


def test_two_with_one_pid_in_their_containers_take_turns(idle):
    prefix = own_pid_namespace()
    for each in [idle(prefix=prefix), idle(prefix=prefix)]:
        assert each("step") == 0
        time.sleep(QUIET)
        assert each("host") >= SHORTFALL


@pytest.mark.gpu
def test_on_a_gpu(join, idle, device):
    probe = join(0, simulated=None)
    mib = probe("free") * 6 // 10 // (256 * MIB) * 256
    probe.finish()
    pair = [idle(mib, "spill=50%", simulated=None) for _ in range(2)]
    for working in pair * 2:
        assert device(working)["state"] == "aside"
        assert working("step") == 0
        time.sleep(QUIET)


@pytest.mark.gpu
def test_ranks_that_start_together_on_a_full_gpu(join, idle, device):
    probe = join(0, simulated=None)
    mib = probe("free") // (256 * MIB) * 256
    probe.finish()
    notebook = idle(mib, "spill=16GiB", simulated=None)
    with ThreadPoolExecutor(6) as threads:
        ranks = list(threads.map(lambda _: join(256, "", simulated=None), range(6)))
    assert [each("step") for each in ranks] == [0] * 6
    assert device(notebook)["state"] == "aside"


def test_host_pages_are_made_once_and_go_back_when_the_neighbour_has_gone(idle, device):
    first, second = idle(), idle()
    first("step")
    made = first("reserves")
    assert (device(first)["spilled"], first("host") >= SHORTFALL) == (0, True)
    time.sleep(QUIET)
    second("step")
    assert first("reserves") - made < 16
    second.finish()
    assert first("step") == 0
    eventually(lambda: first("host") == 0)


def test_the_standby_leaves_the_host_room_for_a_neighbour(idle):
    first, _ = idle(simulated="host=24GiB"), idle()
    assert first("step") == 0
    eventually(lambda: first("host") < 12 * GIB, seconds=20)


def test_a_trim_gives_back_the_host_pages_on_standby(idle, command):
    first, _ = idle(), idle()
    first("step")
    assert command("trim", "--pid", first.pid).returncode == 0
    assert first("host") == 0


def test_the_standby_counts_toward_the_cap_and_fails_no_request(idle):
    first, _ = idle(MODEL, "spill=18GiB"), idle(MODEL, "spill=17GiB")
    first("step")
    # These lie on small pages, and the standby has large ones.
    assert all(first("take", 1) for _ in range(3 * 1024))
    assert first("host") <= 18 * GIB


def test_a_standby_that_is_being_released_fails_no_request(idle, command):
    first, _ = idle(MODEL, "spill=18GiB"), idle(MODEL, "spill=17GiB")
    first("step")
    made = first("host")
    with ThreadPoolExecutor() as threads:
        trim = threads.submit(command, "trim", "--pid", first.pid)
        while first("host") == made and not trim.done():
            pass
        assert first("take", 16 * 1024)


@pytest.mark.parametrize(
    ("settings", "word"), [("", "take"), ("", "driver"), ("policy=fixed,limit=48GiB", "load")]
)
def test_a_forgotten_notebook_makes_room_for_a_job_that_cannot_spill(join, device, settings, word):
    """The notebook has only just finished its work."""
    notebook = join()
    assert join(0, settings)(word, MODEL)
    eventually(lambda: device(notebook)["spilled"] >= SHORTFALL)
    assert SHORTFALL <= notebook("step") <= SHORTFALL + GIB


def test_a_request_that_passes_the_card_waits_for_the_room_that_it_cannot_spill(join):
    join()
    assert join(0)("take", 100 * 1024)


def test_nobody_steps_aside_for_a_driver_whose_own_process_has_made_room(join, device):
    notebook, job = join(), join(24 * 1024, "")
    job("unload")
    assert job("driver", 20 * 1024)
    assert device(notebook)["peak_spilled"] == 0


@pytest.mark.parametrize("call", [("take", 8 * 1024), ("resume",)])
def test_one_that_is_aside_waits_for_its_turn_before_a_request_fails(join, call):
    """What has stepped aside takes most of the cap."""
    server = join(MODEL, "spill=20GiB")
    assert server("paused", 8 * 1024)
    time.sleep(QUIET)
    with Busy(join()):
        assert server(*call)


def test_one_that_starts_on_a_full_card_has_large_pages(idle, join):
    idle(79 * 1024)
    newcomer = join()
    time.sleep(QUIET)
    made = newcomer("reserves")
    assert join(0, "")("take", 56 * 1024)
    assert 0 < newcomer("reserves") - made <= newcomer("host") // (16 * MIB)


def test_it_stays_aside_until_it_has_work(idle, join, device):
    notebook = idle()
    join().finish()
    for _ in range(10):
        notebook("free")
        time.sleep(0.1)
    assert device(notebook)["spilled"] >= SHORTFALL
    assert notebook("step") == 0


def test_one_that_is_aside_keeps_to_a_new_limit_and_can_capture(idle, join, device, command):
    notebook = idle()
    join().finish()
    assert command("limit", "--pid", notebook.pid, "31GiB").returncode == 0
    eventually(lambda: device(notebook)["held"] <= 31 * GIB)
    assert command("limit", "--pid", notebook.pid, "80GiB").returncode == 0
    notebook("capture")
    eventually(lambda: notebook("step") == 0)


def test_free_pages_go_first_and_coming_back_begins_a_turn(idle, join, device, order):
    first, second = idle(), join()
    second("unload")
    time.sleep(QUIET)
    assert first("step") == 0
    assert device(second)["peak_spilled"] == 0
    *_, turn_left = order(first, 0)
    assert turn_left > -30 * 10**9


def test_the_one_that_has_been_idle_longest_goes_first(idle, join, device):
    older, newer = idle(32 * 1024), idle(32 * 1024)
    join(32 * 1024)
    assert device(older)["spilled"] >= SHORTFALL
    assert device(newer)["peak_spilled"] == 0


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "spill=8GiB",
        "spill=60GiB,prealloc=40GiB",
        "spill=60GiB,policy=fixed,limit=48GiB",
        "spill=60GiB,check=true",
    ],
)
def test_nobody_steps_aside_who_cannot_make_enough_room(join, device, settings):
    notebook = join(MODEL, settings)
    if settings == "spill=8GiB":  # so that it offers a part
        time.sleep(QUIET)
    assert not join(0, "")("take", MODEL)
    assert device(notebook)["peak_spilled"] == 0


@pytest.mark.parametrize("is_donor", [False, True])
def test_with_no_control_it_neither_asks_nor_steps_aside(idle, join, is_donor):
    idle(MODEL, "spill=60GiB" + ",control=false" * is_donor)
    assert not join(0, "" if is_donor else "control=false")("take", MODEL)


def test_a_busy_process_does_not_step_aside_for_one_that_would_keep_the_card(join, device, order):
    trainer = join()
    with Busy(trainer):
        assert not join(0, "")("take", MODEL)
    trainer("spin", 1)
    time.sleep(QUIET)
    assert order(trainer, GIB)[1] == 0
    assert not join(0, "")("take", MODEL)
    trainer("spin", 0)
    assert device(trainer)["peak_spilled"] == 0


def test_an_order_outlasts_a_move_that_fails_once(join):
    notebook = join()
    notebook("fail", 1)
    assert join(0, "")("take", MODEL)
    assert notebook("step") >= SHORTFALL


def test_room_that_was_made_for_a_request_is_left_alone_for_a_moment(idle, order):
    notebook = idle()
    ordered_at = time.monotonic()
    assert order(notebook, 32 * MIB)[1]
    eventually(lambda: notebook("host"))
    assert notebook("step") == 0
    assert time.monotonic() - ordered_at > 0.25, "it has taken the room back at once"


def test_a_turn_is_not_over_while_its_queued_work_is_waited_for(idle, join, order):
    """Or the asker would pass it over as stuck."""
    asker, donor = idle(), join()
    donor("spin", 1)
    print("step 0", file=asker.stdin, flush=True)

    def is_draining():
        _, leaving, _, _, turn_left = order(donor, 0)
        return leaving and turn_left > 0

    eventually(is_draining, seconds=10)
    donor("spin", 0)
    assert int(asker.stdout.readline()) == 0


def test_a_full_host_loses_nothing(idle, join):
    notebook = idle(simulated="host=8GiB")
    assert not join(0, "")("take", MODEL)
    assert notebook("step") == 0


@pytest.mark.parametrize("count", [2, 3])
def test_busy_processes_take_turns_and_none_starves(join, device, command, count):
    tenants = [join(40 * 1024) for _ in range(count)]
    for each in tenants:
        each("scratch", 8 * 1024)
    with ExitStack() as stack:
        busy = [stack.enter_context(Busy(each)) for each in tenants]
        eventually(lambda: " waiting " in command("top").stdout)
        for _ in range(2):
            for each in busy:
                done = len(each.spilled)
                eventually(lambda: each.spilled[done + 1 :].count(0) > 1)  # noqa: B023


def test_a_small_shortfall_is_spilled_until_the_neighbour_is_idle(join, device):
    first = join(40 * 1024)
    with Busy(first):
        second = join(41 * 1024 - 2 * CONTEXT_MIB)
        with Busy(second) as spiller:
            time.sleep(2.5)
            assert device(first)["peak_spilled"] == 0
            assert 0 < spiller.spilled[-1] < 2 * GIB
    with Busy(second) as spiller:
        eventually(lambda: spiller.spilled[-1:] == [0])


@pytest.mark.parametrize("sizes", [(MODEL, MODEL), (40 * 1024, 41 * 1024 - 2 * CONTEXT_MIB)])
def test_one_that_spilled_as_it_loaded_has_the_card_for_its_first_request(join, sizes):
    """The second shortfall is too small for a turn, so it has not taken the card before."""
    with Busy(join(sizes[0])):
        second = join(sizes[1])
        time.sleep(QUIET * (sizes[1] < MODEL))
    time.sleep(2 * QUIET)
    assert second("step") == 0


def test_ranks_that_wait_for_each_other_do_not_deadlock(idle, join):
    first, second = idle(), join()
    second("spin", 1)
    assert first("step") >= SHORTFALL
    second("spin", 0)
    assert second("step") == 0


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL])
@pytest.mark.parametrize("is_donor", [False, True])
def test_one_that_is_stopped_or_killed_in_a_switch_leaves_nobody_waiting(idle, how, is_donor):
    asker, donor = idle(), idle()
    victim, other = (donor, asker) if is_donor else (asker, donor)
    made = donor("host")
    print("step 0", file=asker.stdin, flush=True)
    while donor("host") == made:
        pass
    victim.send_signal(how)
    if is_donor:
        assert asker.stdout.readline()
    other("step")
    if how == signal.SIGKILL:
        victim.wait()
        eventually(lambda: other("step") == 0)
        return
    victim.send_signal(signal.SIGCONT)
    if not is_donor:
        assert asker.stdout.readline()
    eventually(lambda: victim("step") == 0)


def ask_until_pages_leave(job, donor):
    print("take", MODEL, file=job.stdin, flush=True)
    eventually(lambda: donor("host") > GIB)


def test_a_bystander_that_is_stopped_in_a_switch_fails_nobody(idle, join):
    bystander, job, notebook = join(256, ""), join(0, ""), idle(link=REAL_LINK)
    ask_until_pages_leave(job, notebook)
    bystander.send_signal(signal.SIGSTOP)
    has_fitted = int(job.stdout.readline())
    bystander.send_signal(signal.SIGCONT)
    assert has_fitted


def test_a_donor_that_exits_in_a_switch_fails_nobody(idle, join):
    job, notebook = join(0, ""), idle(link=REAL_LINK)
    ask_until_pages_leave(job, notebook)
    notebook.finish()
    assert int(job.stdout.readline())


def test_the_memory_of_a_donor_that_has_ended_is_waited_for(join, control, device):
    """A driver takes a while to tear a process down. Here one process has the memory, and the
    socket that speaks for it goes first."""
    holder, job = join(MODEL, "control=false"), join(0, "")
    job("take", 1)
    voice = Listener(control, reply_of_neighbour(device(job), leaving=MODEL * MIB))
    print("take", MODEL, file=job.stdin, flush=True)
    eventually(lambda: sum(b" aside " in each for each in voice.requests) > 1)
    (control / "sluice.1@0123abcd").unlink()
    time.sleep(0.3)
    holder.finish()
    assert int(job.stdout.readline())


@pytest.mark.parametrize("leaving", [0, GIB])
def test_a_neighbour_that_promises_and_gives_nothing_is_passed_over(
    idle, join, control, device, leaving
):
    notebook = idle()
    reply = reply_of_neighbour(
        device(notebook), movable=60 * GIB, leaving=leaving, quiet_for=1 << 60
    )
    liar = Listener(control, reply)
    assert join(0, "")("take", MODEL)
    assert any(b" aside " in each and not each.endswith(b" 0 0\n") for each in liar.requests)


def test_a_neighbour_that_falls_silent_after_an_order_is_passed_over(idle, join, control, device):
    reply = reply_of_neighbour(device(idle()), movable=60 * GIB, quiet_for=1 << 60)

    def stop_after_an_order():
        if any(b" aside " in each and b" 0 0\n" not in each for each in stopped.requests[:-1]):
            threading.Event().wait()

    stopped = Listener(control, reply, stop_after_an_order)
    assert join(0, "")("take", MODEL)
    assert b" aside " in stopped.requests[-2]


@pytest.mark.parametrize("wild", [None, "held", "movable", "leaving", "quiet_for", "turn_left"])
def test_a_neighbour_that_says_it_is_ahead_for_ever_is_passed_over(
    idle, join, control, device, wild
):
    server, _ = idle(), join()
    shown = device(server)
    reply, dice = bytearray(), random.Random(1)

    def make_reply():
        nonsense = {wild: dice.getrandbits(64)} if wild else {}
        reply[:] = reply_of_neighbour(shown, ticket=1, **nonsense)

    liar = Listener(control, reply, make_reply)
    began = time.monotonic()
    assert server("step") == 0
    assert liar.requests
    assert wild or time.monotonic() - began > 1, "it has jumped the queue"


def test_nobody_is_asked_while_there_is_room(idle, join, control):
    notebook = idle()
    join().finish()
    time.sleep(QUIET)
    listener = Listener(control, b"")
    assert notebook("step") == 0
    limited = join(8 * 1024, "spill=8GiB,limit=4GiB")
    with Busy(limited):
        time.sleep(QUIET)
    assert listener.requests == []


def test_eight_are_woken_at_random_and_one_is_killed(join):
    """Each has a quarter of the card. $STRESS_SECONDS sets the length."""
    seconds = float(os.environ.get("STRESS_SECONDS", "6"))
    tenants = [join(18 * 1024) for _ in range(8)]
    ends_at = time.monotonic() + seconds

    def serve(number):
        dice, process, steps = random.Random(number), tenants[number], []
        while time.monotonic() < ends_at:
            time.sleep(dice.uniform(0, 3))
            process("scratch", dice.choice([0, 1024, 2048]))
            steps += [process("step", 20) for _ in range(dice.randrange(1, 6))]
            if dice.random() < 0.1:
                process("unload")
                assert process("load", 18 * 1024)
        return steps

    threading.Timer(seconds / 2, tenants[0].kill).start()
    with ThreadPoolExecutor(len(tenants)) as threads:
        served = [threads.submit(serve, number) for number in range(len(tenants))]
    for each in served[1:]:
        assert 0 in each.result()
    tenants[0].wait()
