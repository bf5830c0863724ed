"""The launcher's command line, and the paths that it passes on."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from built import BUILD


def sluice(*arguments, prefix=BUILD, cwd=None, **environment):
    return subprocess.run(
        [prefix / "bin/sluice", *arguments],
        env={"PATH": os.environ["PATH"], **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


@pytest.mark.parametrize("before", [[], ["--"], ["--summary"], ["--check"], ["--limit", "1G"]])
def test_what_follows_the_program_is_its_own(before):
    result = sluice("run", *before, "printf", "%s;", "--help", "--limit", "--", "")
    assert (result.returncode, result.stdout, result.stderr) == (0, "--help;--limit;--;;", "")


def test_help_before_the_program_is_the_launchers():
    assert sluice("run", "-h", "true").stdout.startswith("Usage: sluice run [FLAGS] [SETTINGS] --")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["limit=1G", "--"], "did you mean '--limit'?"),
        (["--policy", "fixed"], "policy=fixed needs a limit"),
        (["--trace", "/nowhere/t.csv"], "cannot write in '/nowhere/'"),
        (["--driver", "/nowhere/libcuda.so"], "cannot find '/nowhere/libcuda.so'"),
    ],
)
def test_refusals(arguments, message):
    result = sluice("run", *arguments, "echo", "started")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_trace_stays_where_the_launcher_was_started(tmp_path):
    folder = tmp_path / "100% a,b"
    folder.mkdir()
    inner = f"cd / && {BUILD}/bin/sluice config --json"
    result = sluice("run", "sh", "-c", inner, cwd=folder, SLUICE="trace=%p.csv")
    assert json.loads(result.stdout)["trace"]["value"] == f"{tmp_path}/100%% a,b/%p.csv"


ALLOCATE = """
import ctypes, os
os.chdir("/")
cuda, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuMemAllocAsync(ctypes.byref(block), ctypes.c_size_t(1024), None)
"""


def expect_to_be_served(driver, **keywords):
    flags = ["--summary", "--control=false", "--driver", driver]
    result = sluice("run", *flags, sys.executable, "-IS", "-c", ALLOCATE, **keywords)
    assert "served 1 allocation," in result.stderr


def test_a_relative_driver_is_found_after_a_change_of_folder():
    expect_to_be_served("11.2/libcuda.so.1", cwd=BUILD / "sim")


def test_the_users_own_dlsym_may_come_first():
    expect_to_be_served("sim", LD_PRELOAD=str(BUILD / "tests/preload/libwrapper.so"))


@pytest.mark.parametrize(
    ("first", "verdict"),
    [("", "every capture is seen"), (BUILD / "tests/preload/libwrapper.so", "may go unseen")],
)
def test_context_fences_need_the_library_to_come_first(first, verdict):
    flags = ["--log=info", "--control=false", "--driver=sim"]
    result = sluice("run", *flags, sys.executable, "-IS", "-c", ALLOCATE, LD_PRELOAD=str(first))
    assert verdict in result.stderr


def test_no_driver_call_is_found_where_there_is_no_driver():
    code = "import ctypes; print(hasattr(ctypes.CDLL(None), 'cuInit'))"
    assert sluice("run", sys.executable, "-IS", "-c", code).stdout == "False\n"


def test_dlsym_gives_every_stand_in_that_a_link_would():
    library = BUILD / "lib/libsluice_preload.so"
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    names = [name for name in listing.split() if name.startswith("cu")]
    code = """
import ctypes, sys
libraries = [ctypes.CDLL(name) for name in ("libcuda.so.1", "libsluice_preload.so")]
addresses = lambda name: {ctypes.cast(each[name], ctypes.c_void_p).value for each in libraries}
print([name for name in sys.argv[1:] if len(addresses(name)) != 1])
"""
    newest = BUILD / "tests/preload/future/libcuda.so.1"
    result = sluice("run", "--driver", newest, sys.executable, "-IS", "-c", code, *names)
    assert len(names) > 40
    assert (result.stdout, result.stderr) == ("[]\n", "")


def copy_to(prefix):
    for file in [BUILD / "bin/sluice", *BUILD.glob("lib/libsluice*")]:
        (prefix / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, prefix / file.parent.name)
    return prefix


def test_it_can_be_installed_under_a_space(tmp_path):
    result = sluice("run", "cat", "/proc/self/maps", prefix=copy_to(tmp_path / "my tools"))
    assert result.stderr == ""
    assert f"{tmp_path}/my tools/lib/libsluice_preload.so" in result.stdout


def test_a_colon_in_its_path_is_refused(tmp_path):
    result = sluice("run", "true", prefix=copy_to(tmp_path / "a:b"))
    assert result.returncode == 2
    assert "no colon" in result.stderr


def test_the_documented_switches_are_those_that_are_set():
    page = (Path(__file__).parents[2] / "docs/run.md").read_text()
    section = page.partition("## What the launcher sets")[2].partition("\n## ")[0]
    lines = sluice("run", "--summary", "--serve", "all", "env").stdout.splitlines()
    names = {line.partition("=")[0] for line in lines} - {"PATH"}
    assert len(names) >= 10
    assert [name for name in names if f"`{name}" not in section] == []
