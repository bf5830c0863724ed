"""The control socket, when the process or the client at its other end misbehaves."""

import contextlib
import json
import os
import re
import resource
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

MIB = 1 << 20
NOBODY = 65534
REPORT = b"sluice3 report\n"
HEADER = struct.Struct("8sIIQ64s64s768s")
ROW = struct.Struct("II16s21Q256s")


@pytest.fixture(autouse=True)
def in_the_control_directory(control, monkeypatch):
    monkeypatch.chdir(control)


def address_of(child):
    """Its socket file or, if it has none, its abstract socket."""
    for path in Path().glob(f"sluice.{child.pid}@*"):
        return path.name
    names = Path("/proc/net/unix").read_text(errors="replace").split()
    return next(("\0" + n[1:] for n in names if n.startswith(f"@sluice.{child.pid}@")), None)


def connect(address, request=b""):
    client = socket.socket(socket.AF_UNIX)
    client.connect(address)
    client.settimeout(30)
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        client.sendall(request)
    return client


def read_all(client):
    received = b""
    with client, contextlib.suppress(ConnectionResetError):
        while more := client.recv(65536):
            received += more
    return received


def stop(child):
    child.send_signal(signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)


def answers(top, child):
    return top()[str(child.pid)]["error"] is None


def as_user(uid, action):
    """Whether `action` is true in a child of that user."""
    if os.geteuid() != 0:
        pytest.skip("only root can be another user")
    pid = os.fork()
    if pid == 0:
        status = 2
        try:
            os.setuid(uid)
            status = 0 if action() else 1
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, 1)
    return status == 0


def test_by_default_it_has_no_file(start, sluice, top):
    child = start("control=true")
    assert os.listdir() == []
    assert sluice("trim", "--pid", child.pid).returncode == 0
    with connect(address_of(child)):
        assert top("true")[str(child.pid)]["devices"][0]["in_use"] == 512
    child.kill()
    child.wait()
    assert address_of(child) is None


def test_it_can_be_turned_off(start):
    assert address_of(start("control=false")) is None


def test_a_socket_that_cannot_be_opened_is_a_warning(start, control):
    child = start(f"control={control}/no/such")
    assert "cannot open the control socket in" in child.finish()


def test_the_directory_is_made(start, top, control):
    child = start(f"control={control}/new")
    assert str(child.pid) in top(control / "new")


def test_no_litter_is_left(start, top):
    start().finish()
    assert os.listdir() == []
    for clean_up in [top, lambda: start().finish()]:
        child = start()
        child.kill()
        child.wait()
        assert len(os.listdir()) == 1
        assert not clean_up()
        assert os.listdir() == []


def test_other_files_are_left_alone(start, top):
    Path("sluice.1@0123abcd").write_text("not a socket")
    with socket.socket(socket.AF_UNIX) as unrelated:
        unrelated.bind("other.sock")
    start().finish()
    assert top() == {}
    assert sorted(os.listdir()) == ["other.sock", "sluice.1@0123abcd"]


def test_a_forked_child_neither_removes_nor_keeps_the_socket(start, top):
    child = start()
    assert child("fork_and_exit()") == 0
    assert answers(top, child)
    child("fork()")
    child.kill()
    child.wait()
    assert top() == {}
    child.stdin.close()


def test_stopped_processes_are_reported_and_do_not_obey_late(start, command, top):
    stopped, running = [start(), start()], start()
    for child in stopped:
        stop(child)
    connect(address_of(stopped[0]), b"sluice3 limit 4MiB\n").close()
    shown = top()
    metrics = command("top", "--prometheus").stdout
    for child in stopped:
        child.send_signal(signal.SIGCONT)
    assert shown[str(running.pid)]["error"] is None
    for child in stopped:
        assert "not answering" in shown[str(child.pid)]["error"]
        assert f'sluice_up{{pid="{child.pid}"}} 0' in metrics
        assert top()[str(child.pid)]["devices"][0]["limit"] is None


def test_a_stuck_client_is_dropped(start, top):
    child = start()
    stuck = [connect(address_of(child), request) for request in (b"", b"sluice3 rep")]
    assert answers(top, child)
    assert [read_all(client) for client in stuck] == [b"", b""]


def test_a_slow_client_is_served_but_not_for_ever(start):
    address = address_of(start())
    client = connect(address)
    for byte in REPORT:
        client.send(bytes([byte]))
        time.sleep(0.01)
    assert HEADER.unpack_from(read_all(client))[:3] == (b"sluice3 ", 0, 2)
    with connect(address) as client, pytest.raises(ConnectionError):
        for _ in range(300):
            client.send(b"s")
            time.sleep(0.1)


@pytest.mark.parametrize(
    ("request_bytes", "message"),
    [
        pytest.param(b"x" * MIB, b"longer than 4096 bytes", id="oversized"),
        (b"sluice1 report\n", b"another version"),
        (b"sluice9 report\n", b"another version"),
        (b"sluice3 limit 1G,log=off\n", b"limit: '1G,log=off'"),
    ],
)
def test_a_bad_request_is_refused(start, top, request_bytes, message):
    child = start()
    assert message in read_all(connect(address_of(child), request_bytes))
    assert answers(top, child)


def test_clients_that_vanish_or_never_read_do_no_harm(start, top):
    child = start()
    child("__import__('signal').signal(13, 0)")  # SIGPIPE kills, as in a C program
    child("[lib.sluice_set_tag_limit(0, b'%d' % i, c_size_t(1)) for i in range(1000)]")
    for request in [b"", REPORT, b"sluice3 trim\n"] * 10:
        connect(address_of(child), request).close()
    with connect(address_of(child), REPORT) as halfway:
        assert halfway.recv(1) == b"s"
    with connect(address_of(child), REPORT):
        assert len(top()[str(child.pid)]["devices"][0]["tags"]) == 1001


def test_idle_connections_lock_nobody_out(start, top):
    child = start()
    descriptors = len(os.listdir(f"/proc/{child.pid}/fd"))
    with contextlib.ExitStack() as flood:
        for _ in range(200):
            flood.enter_context(connect(address_of(child)))
        assert answers(top, child)
        assert len(os.listdir(f"/proc/{child.pid}/fd")) <= descriptors + 17


def test_a_trim_waits_for_pending_frees_while_others_are_served(start):
    child = start()
    block = child(f"alloc({64 * MIB})")
    child(f"enter_context(), driver.sluice_sim_hold(None), free({block})")
    trim = connect(address_of(child), b"sluice3 trim\n")
    assert read_all(connect(address_of(child), REPORT))
    child("driver.sluice_sim_go_all()")
    assert ROW.unpack_from(read_all(trim), HEADER.size)[13] == 64 * MIB


def test_it_sleeps_while_no_client_is_connected(start, top, library_environment):
    sanitizers_own = int("tsan" in library_environment.get("LD_PRELOAD", ""))
    child = start()
    assert answers(top, child)

    def switches():
        tasks = sorted(Path(f"/proc/{child.pid}/task").glob("*/status"))
        return [re.findall(r"ctxt_switches:\s*(\d+)", task.read_text()) for task in tasks]

    def threads_that_woke():
        before = switches()
        assert len(before) >= 2 and all(before)
        time.sleep(1.5)
        return sum(a != b for a, b in zip(before, switches()))

    # The pool takes a few ticks to see that it has nothing to give back.
    assert any(threads_that_woke() <= sanitizers_own for _ in range(5))


def test_another_user_is_refused(start, top):
    child = start("control=true")
    address = address_of(child)
    assert as_user(0, lambda: read_all(connect(address, REPORT)))
    assert not as_user(NOBODY, lambda: read_all(connect(address, b"sluice3 limit 4MiB\n")))
    assert top("true")[str(child.pid)]["devices"][0]["limit"] is None


def test_another_user_does_not_even_ask(start, sluice_bin, clean_environment):
    if os.geteuid() != 0:
        pytest.skip("only root can be another user")
    child = start("control=true")
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        for file in [sluice_bin, *sluice_bin.parents[1].glob("lib/libsluice.so.*")]:
            shutil.copy(file, public)
        shown = subprocess.check_output(
            [f"{public}/sluice", "top", "--json"],
            env={**clean_environment, "LD_LIBRARY_PATH": public, "ASAN_OPTIONS": "detect_leaks=0"},
            user=NOBODY,
        )
    assert child.pid not in [process["pid"] for process in json.loads(shown)["processes"]]


def test_it_serves_again_after_running_out_of_descriptors(start):
    child = start()
    allowed = resource.prlimit(child.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(child.pid, resource.RLIMIT_NOFILE, (3, allowed[1]))
    client = connect(address_of(child), REPORT)
    time.sleep(0.2)
    resource.prlimit(child.pid, resource.RLIMIT_NOFILE, allowed)
    assert read_all(client).startswith(b"sluice3 ")


def test_a_file_is_private_and_does_not_rest_on_its_mode(start, control):
    address = address_of(start())
    assert os.stat(address).st_mode & 0o777 == 0o600
    os.chmod(address, 0o666)
    control.chmod(0o755)
    assert not as_user(NOBODY, lambda: read_all(connect(address, REPORT)))


def test_root_and_the_owner_reach_a_process(start, top):
    child = start("control=true")
    address = address_of(child)
    assert not as_user(NOBODY, lambda: read_all(connect(address, REPORT)))
    child(f"os.setuid({NOBODY})")
    assert as_user(NOBODY, lambda: read_all(connect(address, REPORT)))
    assert top("true")[str(child.pid)]["error"] is None


def own_pid_namespace():
    """What to put before a command. It skips the test if the machine does not allow it."""
    prefix = [shutil.which("unshare") or "false", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*prefix, "true"], check=False).returncode != 0:
        pytest.skip("cannot make a pid namespace")
    return prefix


def test_processes_with_one_pid_in_other_namespaces(start, command, top, sluice_bin, control):
    prefix = own_pid_namespace()
    children = [start(prefix=prefix), start(prefix=prefix)]
    assert [child("os.getpid()") for child in children] == [1, 1]
    outside = list(top())
    assert len(outside) == 2
    assert command("trim", "--pid", outside[0]).stdout.count("released") == 1

    def sidecar(*arguments):
        arguments = [*prefix, sluice_bin, *arguments, "--control", control]
        return subprocess.run(arguments, capture_output=True, text=True, check=False)

    ids = [name.removeprefix("sluice.") for name in os.listdir()]
    assert all(f'sluice_up{{pid="{id}"}} 1' in sidecar("top", "--prometheus").stdout for id in ids)
    assert sidecar("limit", "--pid", "1", "8MiB").returncode == 1
    assert sidecar("limit", "--pid", ids[0], "8MiB").returncode == 0
    assert {process["devices"][0]["limit"] for process in top().values()} == {None, 8 * MIB}


@contextlib.contextmanager
def impostor(reply):
    """Listens under the name of process 1. Yields a list that receives the request."""
    requests = []

    def serve():
        with server.accept()[0] as client, contextlib.suppress(ConnectionError):
            requests.append(client.recv(4096))
            client.sendall(reply)

    with socket.socket(socket.AF_UNIX) as server:
        server.bind("sluice.1@0123abcd")
        server.listen()
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield requests
        thread.join(30)


def reply_of(*rows, count=None, status=0, command=b"x", message=b""):
    header = HEADER.pack(b"sluice3 ", status, count or len(rows), 0, command, b"", message)
    return header + b"".join(
        ROW.pack(0, tag is not None, b"", *[1] * 21, tag or b"") for tag in rows
    )


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (b"", "closed the connection"),
        (b"sluice1 ", "another version"),
        (reply_of(None, count=2), "closed the connection"),
        (reply_of(count=2**32 - 1), "malformed"),
        (reply_of(count=16384), "closed the connection"),
        (reply_of(count=16385), "the limit of 16384"),
        (reply_of(status=1), "malformed"),
        (reply_of(command=b"x" * 64), "malformed"),
        (reply_of(None, b"x" * 256), "malformed"),
        (reply_of(None, b"twice", b"twice"), "malformed"),
        (reply_of(b"no device"), "malformed"),
        (reply_of(status=1, message=b"\x1b[2J"), r"'\x1b[2J'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_spoils_only_its_own_entry(start, top, reply, error):
    child = start()
    with impostor(reply):
        shown = top()
    assert error in shown[str(os.getpid())]["error"]
    assert shown[str(child.pid)]["error"] is None


@pytest.mark.parametrize("flags", [(), ("--json",), ("--prometheus",)])
def test_a_command_name_stays_text(command, flags):
    with impostor(reply_of(None, command=b"na\x1b[2J\n\xffme")):
        output = command("top", *flags).stdout
    assert "[2J" in output
    assert output.replace("\n", "").isprintable()


def test_a_name_cannot_claim_another_pid(command):
    with impostor(reply_of(None)) as requests:
        assert command("trim", "--pid", 1).returncode == 1
    assert requests == [b""]
