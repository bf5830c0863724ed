"""The layer check catches each kind of violation, and passes what is allowed."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_layers.py"
HEADERS = [
    "include/sluice.h",
    "src/base/size.h",
    "src/driver/cuda_abi.h",
    "src/driver/driver.h",
    "src/pool/pool.h",
    "cli/options.h",
    "sim/sluice_sim.h",
]


def check(root, source, line):
    for name, text in [*((header, "") for header in HEADERS), (source, f"/* */\n{line}\n")]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, SCRIPT, root]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/pool/a.c", '#include "pool.h"'),
        ("src/pool/a.c", '#include "driver/driver.h"'),
        ("src/base/a.c", '#include "sluice.h"'),
        ("src/base/a.c", "#include <stdio.h>"),
        ("cli/replay/a.c", '#include "base/size.h"'),
        ("sim/a.c", '#include "driver/cuda_abi.h"'),
        ("tests/unit/a.c", '#include "pool/pool.h"'),
    ],
)
def test_allowed(tmp_path, source, line):
    assert check(tmp_path, source, line) == (0, "")


@pytest.mark.parametrize(
    ("source", "line", "header"),
    [
        ("src/base/a.c", '#include "pool/pool.h"', "src/pool/pool.h"),
        ("src/heap/a.h", "  # include <driver/cuda_abi.h>", "src/driver/cuda_abi.h"),
        ("src/base/a.c", '#include "../pool/pool.h"', "src/pool/pool.h"),
        ("src/api/a.c", '#include "sluice_sim.h"', "sim/sluice_sim.h"),
        ("src/api/a.c", '#include "options.h"', "cli/options.h"),
        ("cli/a.c", '#include "driver/driver.h"', "src/driver/driver.h"),
        ("bench/a.cpp", '#include "pool/pool.h"', "src/pool/pool.h"),
        ("sim/a.c", '#include "base/size.h"', "src/base/size.h"),
        ("include/a.h", '#include "base/size.h"', "src/base/size.h"),
        ("examples/a.c", '#include "base/size.h"', "src/base/size.h"),
    ],
)
def test_violation(tmp_path, source, line, header):
    assert check(tmp_path, source, line) == (1, f"{source}:2: may not include {header}\n")


def test_a_new_folder_needs_a_place_in_the_order(tmp_path):
    assert check(tmp_path, "src/extra/a.c", "") == (1, "src/extra/a.c: is in no layer\n")
