"""The check that a release's binaries are portable."""

import importlib.util
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/dist.py"
spec = importlib.util.spec_from_file_location("dist", SCRIPT)
dist = importlib.util.module_from_spec(spec)
spec.loader.exec_module(dist)


def problems(folder, source, *flags):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "lib.so", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return dist.problems_under(folder)


def test_an_old_call_and_a_relative_path_pass(tmp_path):
    source = "int getpid(void); int f(void) { return getpid(); }"
    assert problems(tmp_path, source, "-Wl,-rpath,$ORIGIN/../lib") == []


@pytest.mark.parametrize(
    ("call", "flags", "problem"),
    [
        ("getentropy", [], "needs GLIBC_2.25"),
        ("zlibVersion", ["-lz"], "needs libz.so.1"),
        ("getpid", ["-Wl,-rpath,/opt"], "cannot be moved: it looks for libraries in /opt"),
    ],
)
def test_what_an_old_or_bare_system_lacks_is_named(tmp_path, call, flags, problem):
    source = f"int {call}(void); int f(void) {{ return {call}(); }}"
    assert problems(tmp_path, source, *flags) == [f"lib.so {problem}"]


def test_an_empty_release_does_not_pass(tmp_path):
    assert dist.problems_under(tmp_path) == ["there is no binary"]
