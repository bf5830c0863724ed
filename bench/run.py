"""Compares Sluice with PyTorch's allocators and cudaMallocAsync. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from allocators import ALLOCATORS, Allocator, program_in
from measure import Bench, trace_name
from tables import render
from worker import BenchError, Figures, printable

TRACES = {trace_name(p): p for p in sorted(Path(__file__).parent.glob("traces/*.csv.gz"))}
PARTS = ("replay", "pairs", "scaling")
LIVE_COUNTS = [1_000, 10_000, 100_000, 1_000_000]


def names_from(known: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip().lower() for name in text.split(",")]
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return names

    return parse


def trace_path(text: str) -> Path:
    path = TRACES.get(text, Path(text))
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is no file, nor one of {', '.join(TRACES)}")
    if "\n" in str(path.absolute()):
        raise argparse.ArgumentTypeError(f"the path of {text!r} has a line break in it")
    return path.absolute()


def make_parser() -> argparse.ArgumentParser:
    names = [allocator.name for allocator in ALLOCATORS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="CMake's build folder")
    add("--simulate", action="store_true", help="run Sluice alone, on the simulated driver")
    add("--only", type=names_from(names), metavar="A,B", help=f"of {', '.join(names)}")
    add("--traces", type=trace_path, nargs="+", metavar="TRACE", help="names or files")
    add("--live", type=int, nargs="+", metavar="N", help="numbers of live blocks, for scaling")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--parts", type=names_from(PARTS), metavar="A,B", help=f"of {', '.join(PARTS)}")
    add("--least", action="store_true", help="search for the least memory instead")
    parser.set_defaults(traces=list(TRACES.values()), live=LIVE_COUNTS, parts=PARTS)
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args()
    options.build = options.build.absolute()
    if not program_in(options.build).is_file():
        parser.error(printable(f"{program_in(options.build)} is missing; build the project first"))
    if len({trace_name(path) for path in options.traces}) < len(options.traces):
        parser.error("two traces have the same name")
    if options.simulate and not all(a.is_sluice for a in chosen_allocators(options)):
        parser.error("only Sluice runs on the simulated driver")
    if options.json:
        try:
            options.json.open("a").close()  # now, not after minutes of measuring
        except OSError as error:
            parser.error(f"--json: {error}")
    return options


def chosen_allocators(options: argparse.Namespace) -> list[Allocator]:
    if options.only:
        return [allocator for allocator in ALLOCATORS if allocator.name in options.only]
    chosen = [a for a in ALLOCATORS if a.is_sluice or not options.simulate]
    return [a for a in chosen if a.shows_memory and a.shows_time] if options.least else chosen


def measure(options: argparse.Namespace) -> Figures:
    allocators = chosen_allocators(options)
    parts = ["least"] if options.least else options.parts
    simulated = options.simulate or set(parts) == {"scaling"}
    bench = Bench(options.build, simulated)
    results: Figures = {
        "simulated": simulated,
        "settings": os.environ.get("SLUICE", ""),
        "machine": bench.describe_machine(allocators),
        "failures": bench.failures,
    }
    if "least" in parts:
        results["least"] = {a.name: bench.least(a, options.traces) for a in allocators}
    if "replay" in parts:
        results["replay"] = {a.name: bench.replay(a, options.traces) for a in allocators}
    if "pairs" in parts:
        results["pairs"] = {a.name: bench.pairs(a) for a in allocators if a.shows_time}
    if "scaling" in parts:
        results["scaling"] = bench.scaling(options.live)
    return results


def main() -> int:
    options = parse_arguments()
    try:
        results = measure(options)
    except BenchError as error:
        print(f"cannot start: {error}", file=sys.stderr)
        if not options.simulate:
            print("With no GPU, --simulate runs Sluice alone.", file=sys.stderr)
        return 1
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    print(render(results))
    return 1 if results["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
