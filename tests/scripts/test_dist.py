"""The check that a release's binaries are portable."""

import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts"))

import adapters
import dist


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


def test_only_an_adapter_may_use_the_cpp_runtime_and_only_an_old_one(tmp_path):
    def calling(symbol):
        return f"void {symbol}(void); void f(void) {{ {symbol}(); }}"

    old, new = calling("_ZSt17__throw_bad_allocv"), calling("_ZNSt3pmr19new_delete_resourceEv")
    folder = tmp_path / "adapters"
    folder.mkdir()
    assert problems(folder, old, "-l:libstdc++.so.6") == []
    assert problems(folder, new, "-l:libstdc++.so.6") == ["lib.so needs GLIBCXX_3.4.26"]
    (folder / "lib.so").unlink()
    assert problems(tmp_path, old, "-l:libstdc++.so.6") == ["lib.so needs libstdc++.so.6"]


def test_every_release_that_the_adapter_claims_is_shipped():
    oldest, newest = adapters._build.OLDEST, adapters._build.NEWEST
    claimed = {f"{oldest[0]}.{minor}.0" for minor in range(oldest[1], newest[1] + 1)}
    assert claimed <= set(adapters.RELEASES)


def test_an_empty_release_does_not_pass(tmp_path):
    assert dist.problems_under(tmp_path) == ["there is no binary"]
