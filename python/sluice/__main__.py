"""The `sluice` command of a wheel: it becomes the real one, which lies in the package."""

import os
import signal
import sys
from pathlib import Path

from ._paths import COMMAND


def main() -> None:
    # Undo what starting Python did, or a program under `sluice run` would inherit it.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    given = Path("/proc/self/environ").read_bytes().split(b"\0")  # Python may have set LC_CTYPE
    environment = dict(entry.split(b"=", 1) for entry in given if entry.find(b"=") > 0)
    os.execve(COMMAND, ["sluice", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
