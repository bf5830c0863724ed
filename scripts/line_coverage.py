"""Measures the line coverage of src/ with gcov, over all the tests that need no GPU."""

import argparse
import itertools
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LEAST_PERCENT = 95

# For each file, whether each of its lines with code has run.
Coverage = dict[str, dict[int, bool]]


def build_instrumented(build: Path, jobs: str) -> None:
    only_src = "^" + re.sub(r"[^\w/]", ".", str(ROOT / "src")) + "/"
    options = [
        "-DCMAKE_BUILD_TYPE=Debug",
        f"-DCMAKE_C_FLAGS=--coverage -fprofile-update=atomic -fprofile-filter-files={only_src}",
        "-DCMAKE_CXX_FLAGS=--coverage",
        f"-DCMAKE_PROJECT_INCLUDE={ROOT / 'scripts/coverage_at_exit.cmake'}",
    ]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build, "-j", jobs], check=True)


def read_counts(build: Path) -> Coverage:
    """A file may be compiled several times, and a line counts if it ran in any of them."""
    command = ["gcov", "--json-format", "--stdout", *map(str, build.rglob("*.gcno"))]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    covered: Coverage = defaultdict(dict)
    for report in output.splitlines():
        for source in json.loads(report)["files"]:
            path = Path(source["file"]).resolve()
            for line in source["lines"] if ROOT / "src" in path.parents else []:
                lines = covered[str(path.relative_to(ROOT))]
                number = line["line_number"]
                lines[number] = lines.get(number, False) or line["count"] > 0
    return covered


def missed_ranges(lines: dict[int, bool]) -> str:
    ranges: list[str] = []
    for has_run, group in itertools.groupby(sorted(lines), lines.get):
        first, *others = group
        if not has_run:
            ranges.append(f"{first}-{others[-1]}" if others else str(first))
    return " ".join(ranges)


def report(covered: Coverage) -> float:
    for name, lines in sorted(covered.items()):
        print(f"{sum(lines.values()) / len(lines):7.1%}  {name:30} {missed_ranges(lines)}".rstrip())
    run = sum(sum(lines.values()) for lines in covered.values())
    total = sum(len(lines) for lines in covered.values())
    print(f"{run / total:7.1%}  in total: {run} of {total} lines")
    return 100 * run / total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder for this use alone")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    build, jobs = arguments.build.resolve(), str(arguments.jobs)

    build_instrumented(build, jobs)
    for old_counts in build.rglob("*.gcda"):
        old_counts.unlink()
    command = ["ctest", "--output-on-failure", "-LE", "gpu", "-j", jobs]
    tests_failed = subprocess.run(command, cwd=build, check=False).returncode != 0
    is_short = report(read_counts(build)) < LEAST_PERCENT
    if is_short:
        print(f"coverage: under {LEAST_PERCENT}%", file=sys.stderr)
    if tests_failed:
        print("coverage: some tests failed", file=sys.stderr)
    return int(is_short or tests_failed)


if __name__ == "__main__":
    sys.exit(main())
