"""One test's processes, and the folder and environment that keep them apart from all others."""

import contextlib
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from built import BUILD, COMMAND, ROOT

HERE = Path(__file__).resolve().parent
PATIENCE = 120  # seconds
SIMULATED_CARD = 4 << 30

RAY_ON_LOOPBACK = {
    # Despite its name, this is what makes Ray keep 127.0.0.1 on Linux. Without it, Ray replaces
    # that address with the one that leads to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # `ray start` would still report that the statistics are off.
    "RAY_USAGE_STATS_REPORT_URL": "",
    # Ray asks a metadata server about any TPU that it detects.
    "RAY_OVERRIDE_RESOURCES": '{"TPU": 0}',
}


def launcher(*flags):
    return [COMMAND, "run", *flags, "--"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(path, writer):
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        assert writer.poll() is None
        assert time.monotonic() < deadline, f"{path} did not appear"
        time.sleep(0.05)


def processes_in(session):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, its_session = status.read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                found.append(int(status.parent.name))
    return found


class Driver:
    """Calls the methods of the Cluster in a driver program."""

    def __init__(self, connection, process):
        self.connection, self.process = connection, process

    def ask(self, request):
        self.connection.send(request)
        assert self.connection.poll(PATIENCE), f"no answer to {request}"
        return self.connection.recv()

    def __getattr__(self, method):
        return lambda *arguments, **keywords: self.ask((method, arguments, keywords))

    def finish(self):
        self.connection.send(None)
        return self.process.wait(PATIENCE)


class Site:
    def __init__(self, folder, packages, is_simulated):
        self.folder, self.packages, self.is_simulated = folder, packages, is_simulated
        self.processes, self.drivers = [], []
        # With no such file, Ray asks the clouds' metadata servers where it runs, even if its usage
        # statistics are off.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        inherited = ("PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
        self.environment = {
            **{name: os.environ[name] for name in inherited if name in os.environ},
            **RAY_ON_LOOPBACK,
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": f"{HERE}:{packages}",
            # `sluice top` then sees this test's processes, and no others.
            "SLUICE": f"control={folder}/control",
        }
        if is_simulated:
            self.environment.pop("CUDA_VISIBLE_DEVICES", None)
            self.environment["LD_LIBRARY_PATH"] = str(BUILD / "lib/sluice/sim")
            self.environment["SLUICE_SIM"] = f"memory={SIMULATED_CARD}B,devices=2"
            self.add_to_path(ROOT / "tests/python/stand_ins")
        elif "PYTHONPATH" in os.environ:
            self.add_to_path(os.environ["PYTHONPATH"])

    def add_to_path(self, folder):
        self.environment["PYTHONPATH"] += f":{folder}"

    def install_the_package(self):
        """Otherwise only a Python under the launcher can import it."""
        self.add_to_path(BUILD / "python")

    def settings(self, text):
        return {"SLUICE": f"{self.environment['SLUICE']},{text}"}

    def script(self, name):
        """The first line of an installed script names a Python that another machine may lack."""
        return [sys.executable, self.packages / "bin" / name]

    def start(self, *command, **keywords):
        process = subprocess.Popen(
            command,
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            **keywords,
        )
        self.processes.append(process)
        return process

    def drive(self, program, under=(), **options):
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            command = [*under, sys.executable, HERE / program, str(theirs.fileno())]
            driver = Driver(ours, self.start(*command, pass_fds=[theirs.fileno()]))
        assert driver.ask(options) == "ready"
        self.drivers.append(driver)
        return driver

    def top(self):
        """The one device of each process that `sluice top` lists, by pid."""
        command = [COMMAND, "top", "--json", "--control", self.folder / "control"]
        devices = {}
        for process in json.loads(subprocess.check_output(command))["processes"]:
            (devices[process["pid"]],) = process["devices"]
        return devices

    def wait_until_none_is_listed(self):
        """Ray ends a task's worker a moment after it has given the result."""
        deadline = time.monotonic() + PATIENCE
        while self.top():
            assert time.monotonic() < deadline, self.top()
            time.sleep(0.05)

    def close(self):
        """`ray stop` would end every Ray on the machine, so this goes by the sessions it began."""
        try:
            statuses = [driver.finish() for driver in self.drivers]
        finally:
            for process in self.processes:
                while left := processes_in(process.pid):
                    for pid in left:
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
                    time.sleep(0.05)
                process.wait()
        assert not any(statuses)
