"""sluice-limits, on traces whose least memory is plain to see."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def limits(tmp_path):
    trace = tmp_path / "one.csv"
    trace.write_text(f"Action,Pointer,Size\nallocate,1,{64 << 20}\nfree,1,\n")

    def run(*arguments):
        program = Path(os.environ["SLUICE_BUILD"], "bin/sluice-limits")
        command = [program, "--until", "3", *arguments, trace]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("arguments", "least"), [([], 64), (["--scale", "2.5"], 160), (["--peak", "1GiB"], 1024)]
)
def test_sizes_are_scaled(limits, arguments, least):
    done = limits(*arguments)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"| one.csv | {least} | 1.000 | |\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--scale", "0"], "not a factor above 0"),
        (["--scale", "inf"], "more than the card"),
        (["--scale", "2", "--peak", "1GiB"], "not both"),
        (["--until", "1"], "not a whole number from 2"),
        (["--card", "32MiB"], "fits under no limit that the card allows"),
    ],
)
def test_trouble_is_named(limits, arguments, cause):
    done = limits(*arguments)
    assert done.returncode == 2
    assert cause in done.stderr
