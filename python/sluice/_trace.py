"""Traces."""

from __future__ import annotations

import os
from pathlib import Path

from . import _native


class trace:
    """Logs the live blocks, and every allocation and free, until `close` or the end of a `with`.

    In `path`, %p is the process id and %r its rank. A file with anything in it is never
    overwritten; the attribute `path` is the file that is being written.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        _native.trace_start(path)
        self.path = Path(_native.trace_flush() or path)
        self._is_open = True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            _native.trace_stop()

    def __enter__(self) -> trace:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
