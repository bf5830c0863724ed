"""The route that `sluice doctor` foretells for PyTorch, whose files here are only names."""

import json
import sys

import pytest


@pytest.fixture
def machine(tmp_path):
    """It has Python, PyTorch's version and CUDA's headers, but no compiler."""
    packages = tmp_path / "packages"
    for name in ("cuda_runtime_api.h", "crt/host_defines.h"):
        header = packages / "nvidia/cu13/include" / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.touch()
    (packages / "torch-2.11.0.dist-info").mkdir()
    (packages / "torch-2.11.0.dist-info/METADATA").write_text("Name: torch\nVersion: 2.11.0\n")
    (packages / "torch").mkdir()
    (packages / "torch/__init__.py").write_text("raise SystemExit('imported')")
    describe(tmp_path, "2.11.0+cu130", "13.0")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(sys.executable)
    return tmp_path


def describe(machine, version, cuda):
    text = f"__version__ = {version!r}\ncuda = {cuda!r}\ngit_version = 'abc'\n"
    (machine / "packages/torch/version.py").write_text(text)


@pytest.fixture
def examine(sluice, machine):
    """Gives PyTorch's route, and the problems that name it."""

    def run(**variables):
        variables = {
            "SLUICE": "driver=sim",
            "SLUICE_SIM": "devices=0",
            "PATH": str(machine / "bin"),
            "PYTHONPATH": str(machine / "packages"),
            "XDG_CACHE_HOME": str(machine / "cache"),
            "CXX": "",
            **variables,
        }
        found = json.loads(sluice("doctor", "--json", env=variables, cwd=machine).stdout)
        (route,) = (each["route"] for each in found["frameworks"] if each["name"] == "pytorch")
        return route, [each for each in found["problems"] if "PyTorch" in each["problem"]]

    return run


def test_no_compiler_is_a_problem(examine):
    route, (problem,) = examine()
    assert route == "its cudaMallocAsync back end"
    assert "no adapter, as there is no C++ compiler" in problem["problem"]
    assert problem["fix"] == "install g++, or set CXX"


def test_a_compiler_is_enough_and_is_not_run(examine, machine):
    compiler = machine / "bin/g++"
    compiler.write_text("#!/bin/sh\n: > ran\n")
    compiler.chmod(0o755)
    assert examine() == ("the adapter, which its first use will compile", [])
    assert not (machine / "ran").exists()


def test_a_release_that_is_too_old(examine, machine):
    describe(machine, "2.7.1+cu126", "12.6")
    _, (problem,) = examine()
    assert "needs PyTorch 2.8 or later" in problem["problem"]


def test_a_build_without_cuda_is_left_alone(examine, machine):
    describe(machine, "2.11.0+cpu", None)
    assert examine() == (None, [])


def test_a_pytorch_that_is_turned_away_has_only_that_problem(examine):
    route, (problem,) = examine(PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    assert route is None
    assert "left alone" in problem["problem"]


def test_a_python_that_cannot_load_the_package(examine, machine):
    pretend = "import sys; sys.version_info = (3, 9, 0)"
    (machine / "packages/sitecustomize.py").write_text(pretend)
    route, (problem,) = examine()
    assert route == "its cudaMallocAsync back end"
    assert "CPython 3.10" in problem["fix"]


def test_the_users_text_stays_text(examine):
    _, (problem,) = examine(CXX="a\x1b[2Jb")
    assert "a\\x1b[2Jb, was not found" in problem["problem"]


def test_the_users_files_neither_run_nor_confuse_it(examine, machine):
    for name in ("sluice", "_sluice", "platform"):
        (machine / f"{name}.py").write_text("open('ran', 'w')")
    (machine / "packages/sitecustomize.py").write_text("print('welcome')")
    _, (problem,) = examine()
    assert "no C++ compiler" in problem["problem"]
    assert not (machine / "ran").exists()
