"""Prints the tables of saved runs as one, with one table of targets. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from tables import render
from worker import Figures


def saved_run(path: str) -> Figures:
    try:
        run: Figures = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path!r}: {error}") from error
    if not isinstance(run, dict) or "machine" not in run:
        raise argparse.ArgumentTypeError(f"{path!r} was not written by the benchmark's --json")
    return run


def merge(runs: Sequence[Figures]) -> Figures:
    """A later run's part replaces an earlier one's whole, so peers are always of the same run."""
    if len({(run["simulated"], run["settings"]) for run in runs}) > 1:
        raise ValueError("the runs differ in $SLUICE, or only some of them were simulated")
    merged = {key: part for run in runs for key, part in run.items() if part != {}}
    machines = [run["machine"] for run in runs]
    merged["machine"] = {
        **machines[0],
        "name": " and ".join(dict.fromkeys(machine["name"] for machine in machines)),
        "libraries": {name: v for machine in machines for name, v in machine["libraries"].items()},
    }
    merged["failures"] = [failure for run in runs for failure in run["failures"]]
    return merged


def read_runs(parser: argparse.ArgumentParser) -> Figures:
    parser.add_argument("runs", type=saved_run, nargs="+", metavar="JSON", help="from --json")
    try:
        return merge(parser.parse_args().runs)
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    print(render(read_runs(argparse.ArgumentParser(description=__doc__))))
