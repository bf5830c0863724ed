"""Runs PyTorch's and CuPy's own tests on stock and on Sluice, and lists what passes only on stock.

It fails unless docs/framework-tests.md lists each such test as asserting stock's own placement.
"""

import argparse
import collections
import json
import os
import re
import sys
import time
from pathlib import Path

from running import Side, WorkerError
from suites import SUITES

PAGE = Path(__file__).resolve().parents[2] / "docs/framework-tests.md"


def listed_tests():
    return set(re.findall(r"^\| `(\S+\.py::\S+)` \| \S.* \|$", PAGE.read_text(), re.MULTILINE))


def passes(results, test):
    return results.get(test, {}).get("outcome") == "passed"


def lost_tests(stock, sluice, wanted):
    """A test that Sluice skipped or never reached is lost, and so is a clean exit."""
    lost = [test for test in filter(wanted, stock) if passes(stock, test)]
    lost = [test for test in lost if not passes(sluice, test)]
    return sorted([*lost, *(test for test in sluice if test not in stock)])


def report(stock, sluice, wanted, listed):
    """Prints the comparison, and gives the exit status."""
    lost = lost_tests(stock, sluice, wanted)
    unlisted = [test for test in lost if test not in listed]
    for test in unlisted:
        print(f"---- {test}\n{sluice.get(test, {}).get('text', 'It did not run.')}\n")
    compared = [test for test in filter(wanted, stock) if passes(stock, test)]
    for file, count in sorted(
        collections.Counter(each.split("::")[0] for each in compared).items()
    ):
        missing = sum(test.startswith(f"{file}::") for test in lost)
        print(f"{file}: {count} pass on stock, {missing} lost")
    for test in lost:
        print(f"{'listed' if test in listed else 'LOST'}: {test}")
    for test in sorted(listed):
        if passes(sluice, test):
            print(f"listed, but passes: {test}")
    print(f"{len(compared)} pass on stock; {len(lost)} are lost, {len(unlisted)} of them unlisted")
    return 0 if compared and not unlisted else 1


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what fetch.py has filled")
    parser.add_argument("--sluice", type=Path, help="the command; without it only stock runs")
    parser.add_argument("--results", type=Path, help="where stock.jsonl and sluice.jsonl go")
    parser.add_argument("--reuse-stock", action="store_true", help="read stock.jsonl instead")
    parser.add_argument("--only", default="", help="a regular expression for the tests' names")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each test")
    return parser.parse_args()


def main():
    options = parse_arguments()
    folder = options.folder.resolve()
    results = options.results or folder
    wanted = re.compile(options.only).search

    def run(name, launcher, wanted, seconds):
        start = time.monotonic()
        side = Side(name, launcher, folder, options.timeout, wanted, seconds)
        outcomes = side.run(SUITES, options.jobs, results / f"{name}.jsonl")
        counts = collections.Counter(each["outcome"] for each in outcomes.values())
        print(f"{name}: {dict(counts)} in {time.monotonic() - start:.0f} s", flush=True)

    def read(name):
        lines = (results / f"{name}.jsonl").read_text().splitlines()
        return {result["test"]: result for result in map(json.loads, lines)}

    if not options.reuse_stock:
        run("stock", [], wanted, {})
    if not options.sluice:
        return 0
    stock = read("stock")
    run(
        "sluice",
        [options.sluice.resolve(), "run", "--"],
        lambda test: wanted(test) and passes(stock, test),
        {test: result["seconds"] for test, result in stock.items()},
    )
    return report(stock, read("sluice"), wanted, listed_tests())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except WorkerError as error:
        sys.exit(f"compare: a suite could not start: {error}")
