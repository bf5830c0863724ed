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
    if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
        os.environ.pop("LC_CTYPE", None)
    os.execv(COMMAND, ["sluice", *sys.argv[1:]])


if __name__ == "__main__":
    main()
