"""The ways onto Sluice, each with a forker that runs programs on it."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("SLUICE_BUILD", HERE.parents[1] / "build")).resolve()
TIMEOUT_SECONDS = 90  # the first programs wait for PyTorch's adapter to compile


@dataclass(frozen=True)
class Route:
    name: str
    backend: str  # PyTorch's allocator there
    launcher: bool = False
    install: bool = False

    @property
    def is_fallback(self):
        return self.backend == "cudaMallocAsync"


STOCK = Route("stock", "native")
LAUNCHER = Route("launcher", "sluice", launcher=True)
INSTALL = Route("install", "sluice", install=True)
FALLBACKS = (
    Route("launcher-fallback", "cudaMallocAsync", launcher=True),
    Route("install-fallback", "cudaMallocAsync", install=True),
)
ROUTES = (STOCK, LAUNCHER, INSTALL, *FALLBACKS)


@dataclass
class Outcome:
    failure: str  # or "" for a pass
    result: dict  # the program's line
    counters: dict  # Sluice's, or none on stock
    output: str

    @property
    def excerpt(self):
        """The first error comes before the stack frames, which are long and may be many."""
        lines = [line[:300] for line in self.output.splitlines() if not line.startswith("frame #")]
        if len(lines) > 120:
            lines[80:-40] = [f"... {len(lines) - 120} lines left out ..."]
        return "\n".join(lines)


def last_line_with(key, output):
    for line in reversed(output.splitlines()):
        with contextlib.suppress(ValueError):
            if line.startswith("{") and key in (parsed := json.loads(line)):
                return parsed
    return {}


def failure_of(route, limit, result, report):
    """A pass counts only if the route and the limit were really in force."""
    if not report:
        return "it crashed, or ran out of time"
    if report["status"] or result.get("ok") is not True:
        return "it failed"
    if "skipped" in result:
        return "it skipped its check"
    if report["backend"] and report["backend"] != route.backend:
        return f"PyTorch's allocator was {report['backend']}"
    counters = report["counters"] or {}
    if bool(counters.get("allocations")) != (route != STOCK):
        return f"Sluice served {counters.get('allocations', 0)} blocks"
    if limit and not counters["peak_held"] <= counters["limit"] <= limit:
        return f"Sluice held {counters['peak_held']} bytes under a limit of {counters['limit']}"
    return ""


class Forker:
    def __init__(self, route, modules, folder):
        self._route = route
        self._socket = f"{folder}/{route.name}"
        environment = {
            name: value
            for name, value in os.environ.items()
            if name != "SLUICE" and not name.endswith("ALLOC_CONF")
        }
        environment["OMP_NUM_THREADS"] = environment["OPENBLAS_NUM_THREADS"] = "1"
        if route.install:
            paths = [f"{BUILD}/python", environment.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if route.is_fallback:
            environment.update(CXX="/nonexistent", XDG_CACHE_HOME=f"{folder}/cache")
        command = [
            *([BUILD / "bin/sluice", "run", "--"] if route.launcher else []),
            *(sys.executable, "-B", "-Xfaulthandler", HERE / "forker.py", self._socket),
            *(["--install"] if route.install else []),
            *modules,
        ]
        self._process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def await_ready(self):
        if "ready\n" not in iter(self._process.stdout.readline, ""):
            raise RuntimeError(f"the forker for {self._route.name} did not start")

    def run(self, argv, limit=None):
        job = {"argv": [str(word) for word in argv], "limit": limit, "timeout": TIMEOUT_SECONDS}
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self._socket)
            connection.sendall(json.dumps(job).encode() + b"\n")
            output = connection.makefile(errors="replace").read()
        result, report = (
            last_line_with("ok", output),
            last_line_with("report", output).get("report"),
        )
        failure = failure_of(self._route, limit, result, report)
        return Outcome(failure, result, (report and report["counters"]) or {}, output)

    def close(self):
        self._process.communicate()


@contextlib.contextmanager
def forkers_for(routes, modules):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        forkers = {
            route: stack.enter_context(contextlib.closing(Forker(route, modules, folder)))
            for route in routes
        }
        for forker in forkers.values():
            forker.await_ready()
        yield forkers
