"""`make gpu-test` passes only if tests ran, and all of them passed."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/gpu-test"


@pytest.mark.parametrize(
    ("statuses", "passes"), [([0, 0], True), ([0, 77], False), ([0, 1], False), ([], False)]
)
def test_verdict(tmp_path, statuses, passes):
    (tmp_path / "CTestTestfile.cmake").write_text(
        "".join(
            f'add_test(t{i} sh -c "exit {status}")\n'
            f"set_tests_properties(t{i} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)\n"
            for i, status in enumerate(statuses)
        )
    )
    result = subprocess.run([SCRIPT, tmp_path], capture_output=True, check=False)
    assert (result.returncode == 0) == passes
