"""Runs sluice-bench, the process that holds one allocator and measures it on request."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

Figures = dict[str, Any]

ANSWER_TIMEOUT_S = 60.0
MESSAGE_LIMIT = 1000


class BenchError(Exception):
    """A measurement could not be taken. The text says why."""


def printable(text: str) -> str:
    """Escapes what a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def one_line(output: str) -> str:
    """Condenses what a failed program wrote."""
    return printable(" ".join(output.split())[:MESSAGE_LIMIT])


class Process:
    """One run of the program."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._errors: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 (closed by finish)
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, env=environment, stdin=pipe, stdout=pipe, stderr=self._errors
        )
        self._timed_out = False

    def exchange(self, request: str, timeout_s: float) -> bytes:
        """Returns the answer, which lacks its newline if the process ended first."""
        assert self._child.stdin and self._child.stdout
        watchdog = threading.Timer(timeout_s, self._give_up)
        watchdog.start()
        try:
            with suppress(BrokenPipeError):
                os.write(self._child.stdin.fileno(), os.fsencode(request) + b"\n")
            return self._child.stdout.readline()
        finally:
            watchdog.cancel()

    def finish(self, timeout_s: float) -> None:
        """Waits for the exit, so that the card is empty again, and raises unless it was clean."""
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


class Worker:
    """Gives each request an allocator as good as new, in as few processes as that allows."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        timeout_s: float = ANSWER_TIMEOUT_S,
    ) -> None:
        self._command = command
        self._environment = environment
        self._timeout_s = timeout_s
        self._process: Process | None = None

    def ask(self, request: str) -> Figures:
        if self._process is None:
            self._process = Process(self._command, self._environment)
        answer = self._process.exchange(request, self._timeout_s)
        if not answer.endswith(b"\n"):
            self.close()
            raise BenchError("the process ended without an answer")
        figures: Figures = json.loads(answer)
        if not figures.pop("reusable"):
            self.close()
        return figures

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.finish(self._timeout_s)
