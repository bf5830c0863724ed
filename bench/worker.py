"""Runs sluice-bench, the process that holds one allocator and measures it on request."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any

Figures = dict[str, Any]

ANSWER_TIMEOUT_S = 60.0
MESSAGE_LIMIT = 2000


class BenchError(Exception):
    """A measurement could not be taken. The text says why."""


def printable(text: str) -> str:
    """Escapes what a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def one_line(output: str) -> str:
    """Condenses what a failed program wrote."""
    text = " ".join(output.split())
    if len(text) > MESSAGE_LIMIT:  # a compiler names the cause first, and Python last
        text = f"{text[: MESSAGE_LIMIT // 2]} ... {text[-MESSAGE_LIMIT // 2 :]}"
    return printable(text)


class Process:
    """One run of a program that answers each line of its input with one of output."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._errors: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 (closed by finish)
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, env=environment, stdin=pipe, stdout=pipe, stderr=self._errors
        )
        self._timed_out = False

    def send(self, request: str) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):  # receive will say why
            os.write(self._child.stdin.fileno(), os.fsencode(request) + b"\n")

    def receive(self, timeout_s: float) -> bytes:
        """Returns the next line, or raises with the reason why the process ended."""
        assert self._child.stdout
        watchdog = threading.Timer(timeout_s, self._give_up)
        watchdog.start()
        try:
            line = self._child.stdout.readline()
        finally:
            watchdog.cancel()
        if not line.endswith(b"\n"):
            self.finish(timeout_s)
            raise BenchError("the process ended without an answer")
        return line

    def finish(self, timeout_s: float) -> None:
        """Waits for the exit, so that the card is empty again, and raises unless it was clean."""
        if self._errors.closed:
            return
        try:
            self._child.communicate(timeout=timeout_s)
        except subprocess.TimeoutExpired:
            self._give_up()
            self._child.communicate()
        with self._errors:
            self._errors.seek(0)
            message = one_line(self._errors.read().decode(errors="replace"))
        status = self._child.returncode
        if self._timed_out:
            raise BenchError(f"no answer within {timeout_s:g} s")
        if status < 0:
            raise BenchError(f"{signal.strsignal(-status)}. {message}".strip())
        if status > 0:
            raise BenchError(message or f"exit status {status}")

    def _give_up(self) -> None:
        self._timed_out = True
        self._child.kill()


def finish_all(processes: Sequence[Process], timeout_s: float) -> None:
    """Ends them side by side, and then raises if one did not end cleanly."""
    with ThreadPoolExecutor(len(processes) or 1) as threads:
        endings = [threads.submit(process.finish, timeout_s) for process in processes]
    for ending in endings:
        ending.result()


class Worker:
    """Gives each request an allocator as good as new, in as few processes as that allows.

    Making and ending a CUDA context takes longer than most measurements, so `batch` processes start
    side by side and end side by side, though never while one of them measures.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        batch: int = 1,
        timeout_s: float = ANSWER_TIMEOUT_S,
    ) -> None:
        self._command = command
        self._environment = environment
        self._batch = batch
        self._timeout_s = timeout_s
        self._fresh: list[Process] = []
        self._spent: list[Process] = []

    def ask(self, request: str) -> Figures:
        if not self._fresh:
            self.close()
            self._start_batch()
        process = self._fresh.pop()
        process.send(request)
        figures: Figures = json.loads(process.receive(self._timeout_s))
        (self._fresh if figures.pop("reusable") else self._spent).append(process)
        return figures

    def close(self) -> None:
        processes = self._fresh + self._spent
        self._fresh, self._spent = [], []
        finish_all(processes, self._timeout_s)

    def _start_batch(self) -> None:
        failure = BenchError("no process was started")
        for process in [Process(self._command, self._environment) for _ in range(self._batch)]:
            try:
                process.receive(self._timeout_s)
                self._fresh.append(process)
            except BenchError as error:
                failure = error
        if not self._fresh:
            raise failure
