"""Without Python's headers, the suites that need the package are skipped, and visibly."""

import subprocess

from built import ROOT


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


def test_one_skip_stands_for_the_suites_that_need_the_package(tmp_path):
    run("cmake", ROOT, "-DPython3_EXECUTABLE=/bin/false", cwd=tmp_path)
    listed = run("ctest", "-N", "-R", "python|^docs|^torch", cwd=tmp_path).splitlines()
    assert [line.split()[-1] for line in listed if " #" in line] == ["python.not_built"]
    assert "python.not_built (Skipped)" in run("ctest", "-R", "python.not_built", cwd=tmp_path)
