"""Runs the suites on one side, stock or Sluice, in many processes."""

import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from suites import LEFT_OUT, NEED_THE_CARD, SLOWEST, function_of

WORKER = Path(__file__).with_name("worker.py")
SECONDS_TO_START = 180  # the first may have to compile the PyTorch adapter


class WorkerError(Exception):
    """A worker has crashed or hung. The text ends with its last output."""


class Worker:
    def __init__(self, suite, side):
        self.connection, theirs = multiprocessing.Pipe()
        self.output = tempfile.TemporaryFile()  # noqa: SIM115 (kill() closes it)
        folder = side.folder / suite.folder
        self.process = subprocess.Popen(
            [
                *side.launcher,
                *(sys.executable, WORKER, str(theirs.fileno()), suite.framework, side.name),
                *("-q", "--tb=short", "-p", "no:cacheprovider", "-c", "pyproject.toml"),
                *("-o", f"faulthandler_timeout={side.timeout * 0.9}", suite.target),
            ],
            cwd=folder,
            env={
                **os.environ,
                "OMP_NUM_THREADS": "1",
                "OPENBLAS_NUM_THREADS": "1",
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
                "TORCH_EXTENSIONS_DIR": str(folder / "extensions"),
            },
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()
        self.tests = self.receive(SECONDS_TO_START)

    def receive(self, seconds):
        # A test's child may keep the socket open after the worker has died.
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(EOFError, ConnectionError):
                if self.connection.poll(0.1):
                    return self.connection.recv()
        raise self.failure(seconds)

    def run(self, test, seconds):
        with contextlib.suppress(ConnectionError):
            self.connection.send(test)
        return self.receive(seconds)

    def finish(self, seconds):
        with contextlib.suppress(ConnectionError, subprocess.TimeoutExpired):
            self.connection.send(None)
            self.process.wait(seconds)
        if self.process.poll() != 0:
            raise self.failure(seconds)
        self.kill()

    def failure(self, seconds):
        status = self.process.poll()
        cause = f"no answer in {seconds} s" if status is None else f"exit status {status}"
        return WorkerError(f"{cause}\n{self.kill()}")

    def kill(self):
        """Ends it and its children, and gives the end of their output."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        with self.connection, self.output:
            self.output.seek(0)
            return self.output.read()[-8000:].decode(errors="replace")


class Side:
    """`wanted` says which tests to run, and `seconds` how long they took before, if known."""

    def __init__(self, name, launcher, folder, timeout, wanted, seconds):
        self.name, self.launcher, self.folder, self.timeout = name, launcher, folder, timeout
        self.wanted, self.seconds = wanted, seconds
        self.lock = threading.Lock()  # guards the rest
        self.waiting = {}  # by suite, from when its first worker has started
        self.results = {}
        self.log = None

    def run(self, suites, jobs, path):
        """Gives the results by test. They reach `path` only if the run is not cut short."""
        slots = [suite for suite in suites for _ in range(max(1, round(suite.share * jobs)))]
        partial = path.with_suffix(".partial")
        with partial.open("w") as self.log:
            with ThreadPoolExecutor(len(slots)) as pool:
                list(pool.map(lambda suite: self.drain(suite, alone=False), slots))
            for suite in suites:
                self.drain(suite, alone=True)
        partial.replace(path)
        return self.results

    def enqueue(self, suite, tests):
        tests = [test for test in tests if function_of(test) not in LEFT_OUT and self.wanted(test)]
        tests.sort(key=lambda test: (function_of(test) != SLOWEST, -self.seconds.get(test, 0)))
        with self.lock:
            self.waiting.setdefault(suite, tests)

    def due(self, suite, alone):
        tests = self.waiting[suite]
        return [test for test in tests if function_of(test).startswith(NEED_THE_CARD) == alone]

    def take(self, suite, alone):
        with self.lock:
            tests = self.due(suite, alone)
            if tests:
                self.waiting[suite].remove(tests[0])
            return tests[0] if tests else None

    def drain(self, suite, alone):
        """A failure may leave its process in any state, so the next test gets a new one."""
        while True:
            with self.lock:
                if suite in self.waiting and not self.due(suite, alone):
                    return
            worker = Worker(suite, self)
            self.enqueue(suite, worker.tests)
            while test := self.take(suite, alone):
                if not self.survives(worker, test):
                    break
            else:
                try:
                    worker.finish(self.timeout)
                except WorkerError as error:
                    self.record(f"{suite.name}::at_exit", "failed", str(error), 0)

    def survives(self, worker, test):
        start = time.monotonic()
        try:
            outcome, text = worker.run(test, self.timeout)
            if outcome == "failed":
                worker.kill()
        except WorkerError as error:
            outcome, text = "failed", str(error)
        self.record(test, outcome, text, time.monotonic() - start)
        return outcome != "failed"

    def record(self, test, outcome, text, seconds):
        result = {"test": test, "outcome": outcome, "seconds": round(seconds, 2), "text": text}
        with self.lock:
            self.results[test] = result
            print(json.dumps(result), file=self.log, flush=True)
