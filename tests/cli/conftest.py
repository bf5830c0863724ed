"""Runs the built `sluice` program, which $SLUICE_BIN names."""

import os
import subprocess
from pathlib import Path

import pytest

# What the program, the driver and the sanitizers need; nothing else of the caller's gets through.
KEPT_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")


@pytest.fixture(scope="session")
def sluice_bin():
    path = Path(os.environ.get("SLUICE_BIN", Path(__file__).parents[2] / "build/bin/sluice"))
    assert path.is_file(), f"{path} is missing: run make, or set SLUICE_BIN"
    return path.resolve()


@pytest.fixture(scope="session")
def clean_environment():
    return {
        name: value
        for name, value in os.environ.items()
        if name in KEPT_VARIABLES or name.endswith("SAN_OPTIONS")
    }


@pytest.fixture(scope="session")
def sluice(sluice_bin, clean_environment):
    """sluice(*arguments, env={}, input=None, ...) gives a CompletedProcess with text output.

    `env` is added to a clean environment, `input` is text or bytes, and other keywords go to
    subprocess.run. Output that is not UTF-8, a crash or a sanitizer's report fails the test.
    """

    def run(*arguments, env=None, input=None, **keywords):
        if input is not None:
            keywords["input"] = input.encode() if isinstance(input, str) else input
        else:
            keywords.setdefault("stdin", subprocess.DEVNULL)
        keywords.setdefault("stdout", subprocess.PIPE)
        keywords.setdefault("stderr", subprocess.PIPE)
        keywords.setdefault("timeout", 300)
        result = subprocess.run(
            [sluice_bin, *(a if isinstance(a, bytes) else str(a) for a in arguments)],
            env={**clean_environment, **(env or {})},
            check=False,
            **keywords,
        )
        result.stdout = (result.stdout or b"").decode()
        result.stderr = (result.stderr or b"").decode()
        assert result.returncode in (0, 1, 2), result.stderr
        assert "Sanitizer" not in result.stderr, result.stderr
        assert ": runtime error: " not in result.stderr, result.stderr
        return result

    return run
