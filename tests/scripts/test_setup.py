"""Set-up installs what is missing and nothing else, on a made-up machine of shell scripts."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/setup"
CMAKE = '[ -e "$PATH/zlib" ] || { echo Could NOT find ZLIB; exit 1; }'
MANAGER = 'echo "${0##*/} $*" >>"$PATH/calls"; case $* in *zlib*) : >"$PATH/zlib" ;; esac'


def set_up(folder, user=0, need="build", **programs):
    for tool in ("cat", "dirname", "env", "grep", "mktemp", "rm"):
        (folder / tool).symlink_to(shutil.which(tool))
    for name, body in {"cc": "", "cmake": CMAKE, "id": f"echo {user}", **programs}.items():
        path = folder / name.replace("_", "-")
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
    (folder / "calls").touch()
    result = subprocess.run(
        [SCRIPT, need], env={"PATH": str(folder)}, capture_output=True, text=True, check=False
    )
    return result, (folder / "calls").read_text().splitlines()


def test_nothing_is_installed_if_nothing_is_missing(tmp_path):
    result, calls = set_up(tmp_path, apt_get=MANAGER, zlib="")
    assert (result.returncode, result.stderr, calls) == (0, "", [])


@pytest.mark.parametrize(
    ("manager", "package"), [("apt_get", "zlib1g-dev"), ("dnf", "zlib-devel"), ("pacman", "zlib")]
)
def test_only_the_missing_package_is_installed(tmp_path, manager, package):
    result, calls = set_up(tmp_path, **{manager: MANAGER})
    assert result.returncode == 0
    assert [call.split()[-1] for call in calls if "update" not in call] == [package]


def test_a_user_goes_through_sudo(tmp_path):
    result, calls = set_up(tmp_path, user=1000, dnf="exit 1", sudo=MANAGER)
    assert (result.returncode, calls) == (0, ["sudo dnf install -y zlib-devel"])


def test_a_user_without_sudo_is_told_what_to_run(tmp_path):
    result, calls = set_up(tmp_path, user=1000, dnf=MANAGER)
    assert (result.returncode, calls) == (1, [])
    assert "run this as root: dnf install -y zlib-devel" in result.stderr


def test_a_broken_toolchain_is_not_taken_for_a_missing_library(tmp_path):
    result, calls = set_up(tmp_path, dnf=MANAGER, cmake="echo the compiler is broken; exit 1")
    assert (result.returncode, calls) == (1, [])
    assert "the compiler is broken" in result.stderr


PYTHON = 'echo "$PATH"'  # where its headers would be


@pytest.mark.parametrize(
    ("manager", "package"), [("apt_get", "python3-dev"), ("dnf", "python3-devel")]
)
def test_a_python_without_headers_gets_them(tmp_path, manager, package):
    installs = {manager: f'{MANAGER}; : >"$PATH/Python.h"'}
    result, calls = set_up(tmp_path, need="python-headers", python3=PYTHON, **installs)
    assert (result.returncode, calls[-1].split()[-1]) == (0, package)
    assert "skipped" not in result.stderr


def test_a_python_with_headers_is_left_alone(tmp_path):
    (tmp_path / "Python.h").touch()
    result, calls = set_up(tmp_path, need="python-headers", python3=PYTHON, dnf=MANAGER)
    assert (result.returncode, result.stderr, calls) == (0, "", [])


def test_headers_that_cannot_be_had_do_not_stop_the_other_tests(tmp_path):
    result, _ = set_up(tmp_path, user=1000, need="python-headers", python3=PYTHON, dnf=MANAGER)
    assert result.returncode == 0
    assert "Python.h is missing, so tests that use it are skipped" in result.stderr
