"""Compares Sluice with PyTorch's, CUDA's and RMM's allocators. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from allocators import ALLOCATORS, LAUNCHER, PER_THREAD, ROUTES, TRACED, Allocator
from arrays import ARRAYS
from command import Log, check_options, common_parser, conclude, describe_run, names_from
from measure import COSTLY_JOBS, Bench, split_varied, trace_name
from worker import BenchError, Figures

TRACES = {trace_name(p): p for p in sorted(Path(__file__).parent.glob("traces/*.csv.gz"))}
HELD_OUT = sorted(Path(__file__).parent.glob("traces/held_out/*.csv.gz"))
PARTS = ("replay", "varied", "routes", "pairs", "scaling", "costs")
ROUTE_NAMES = [route.name for route in ROUTES] + [array.name for array in ARRAYS]
LIVE_COUNTS = [1_000, 10_000, 100_000, 1_000_000]


def trace_path(text: str) -> Path:
    path = TRACES.get(text, Path(text))
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is no file, nor one of {', '.join(TRACES)}")
    if "\n" in str(path.absolute()):
        raise argparse.ArgumentTypeError(f"the path of {text!r} has a line break in it")
    return path.absolute()


def make_parser() -> argparse.ArgumentParser:
    names = [allocator.name for allocator in ALLOCATORS]
    parser = common_parser(__doc__)
    add = parser.add_argument
    add("--simulate", action="store_true", help="run Sluice alone, on the simulated driver")
    add("--only", type=names_from(names), metavar="A,B", help=f"of {', '.join(names)}")
    add("--routes", type=names_from(ROUTE_NAMES), metavar="A,B", help=", ".join(ROUTE_NAMES))
    add("--live", type=int, nargs="+", metavar="N", help="numbers of live blocks, for scaling")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--traces", type=trace_path, nargs="+", metavar="TRACE", help="names or files")
    held_out = "the traces that no rule was tuned on"
    add("--held-out", dest="traces", action="store_const", const=HELD_OUT, help=held_out)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--parts", type=names_from(PARTS), metavar="A,B", help=f"of {', '.join(PARTS)}")
    add("--least", action="store_true", help="search for the least memory instead")
    parser.set_defaults(traces=list(TRACES.values()), live=LIVE_COUNTS, parts=PARTS)
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args()
    check_options(parser, options)
    if len({trace_name(path) for path in options.traces}) < len(options.traces):
        parser.error("two traces have the same name")
    if options.simulate and not all(a.is_sluice for a in chosen_allocators(options)):
        parser.error("only Sluice runs on the simulated driver")
    return options


def chosen_allocators(options: argparse.Namespace) -> list[Allocator]:
    if options.only:
        return [allocator for allocator in ALLOCATORS if allocator.name in options.only]
    chosen = [a for a in ALLOCATORS if a.is_sluice or not options.simulate]
    return [a for a in chosen if not a.is_variant] if options.least else chosen


def replays(bench: Bench, options: argparse.Namespace) -> Figures:
    parts: Figures = {"replay": {}, "varied": {}}
    for allocator in chosen_allocators(options):
        vary = "varied" in options.parts and not allocator.is_variant
        cells = parts["replay"][allocator.name] = bench.replay(allocator, options.traces, vary)
        if vary:
            parts["varied"][allocator.name] = split_varied(cells)
    return parts


def routes(bench: Bench, options: argparse.Namespace) -> Figures:
    names = options.routes or (
        [LAUNCHER.name, PER_THREAD.name] if options.simulate else ROUTE_NAMES
    )
    return {
        "routes": {r.name: bench.route(r, options.traces) for r in ROUTES if r.name in names},
        "arrays": {array.name: bench.array(array) for array in ARRAYS if array.name in names},
    }


def measure(options: argparse.Namespace) -> Figures:
    allocators = chosen_allocators(options)
    parts = {"least"} if options.least else set(options.parts)
    simulated = options.simulate or parts <= {"scaling", "costs"}
    log = Log()
    results = describe_run(options.build, simulated, log)
    bench = Bench(options.build, simulated, log)
    if not simulated:
        results["machine"]["libraries"] = bench.build_shims(allocators)
    if "least" in parts:
        results["least"] = {a.name: bench.least(a, options.traces) for a in allocators}
    if parts & {"replay", "varied"}:
        results.update(replays(bench, options))
    if "routes" in parts:
        results.update(routes(bench, options))
    if "pairs" in parts:
        threaded = [a for a in allocators if a.shows_time and a is not TRACED]
        results["pairs"] = {a.name: bench.pairs(a) for a in threaded}
    if "scaling" in parts:
        results["scaling"] = bench.scaling(options.live)
    if "costs" in parts:
        results["costs"] = bench.costs(COSTLY_JOBS)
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
    return conclude(results, options.json)


if __name__ == "__main__":
    sys.exit(main())
