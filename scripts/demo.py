"""Replays a trace with 5% of memory to spare, with and without moving pages."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any

MIB = 1 << 20
GIB = 1 << 30
SPARE_PERCENT = 5


def replay(program: str, trace: str, *flags: str) -> dict[str, Any]:
    """Status 1 says that the trace does not fit, which is a result like any other."""
    environment = {name: value for name, value in os.environ.items() if name != "SLUICE"}
    command = [program, "replay", trace, "--json", *flags]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode not in (0, 1) or not result.stdout:
        sys.exit(f"demo: {' '.join(command)} ended with {result.returncode}:\n{result.stderr}")
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def outcome(report: dict[str, Any]) -> str:
    if not report["fits"]:
        return f"does not fit, at line {report['failed_line']:,} of the trace: {report['error']}"
    return (
        f"fits: held at most {report['peak_held'] / GIB:.2f} GiB, "
        f"moved {report['pages_moved']:,} pages"
    )


def main(program: str, trace: str) -> int:
    roomy = replay(program, trace)
    peak = roomy["peak_in_use"]
    # Memory comes in pages of 2 MiB.
    size = peak * (100 + SPARE_PERCENT) // 100 // (2 * MIB) * (2 * MIB)
    size_text = f"{size // MIB}MiB"
    if roomy["simulated"]:
        card = "simulated, since there is no GPU; it has"
        flags = ["--simulate", size_text]
    else:
        card = f"{roomy['card']}, limited to"
        flags = ["--limit", size_text, "--headroom", "0"]

    print(f"\nTrace: {roomy['events']:,} calls, with {peak / GIB:.2f} GiB in use at the peak.")
    print(f"Card:  {card} {size / GIB:.2f} GiB, which is {SPARE_PERCENT}% more.")
    fits = {}
    for backend, nature in (("vmm", "moves free pages"), ("plain", "cannot move pages")):
        arguments = [*flags, "--backend", backend]
        print(f"\n$ {program} replay {trace} {' '.join(arguments)}", flush=True)
        report = replay(program, trace, *arguments)
        print(f"{backend}, which {nature}, {outcome(report)}")
        fits[backend] = report["fits"]
    return 0 if fits["vmm"] else 1


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: demo.py SLUICE_PROGRAM TRACE")
    sys.exit(main(sys.argv[1], sys.argv[2]))
