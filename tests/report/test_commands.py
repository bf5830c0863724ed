"""What every command does alike. The commands are read from `sluice --help`."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess

import pytest

# It has a row that is skipped, so there is something to say on standard error.
TRACE = "Action,Pointer,Size\nfree,2,8\nallocate,1,8\n"


@pytest.fixture(scope="module")
def commands(sluice):
    listed = sluice("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return [line.split()[0] for line in listed.splitlines()]


@pytest.fixture
def uses(start, control, tmp_path, commands):
    """A real use of each command."""
    (tmp_path / "t.csv").write_text(TRACE)
    target = ["--pid", str(start().pid), "--control", str(control)]
    known = {
        "run": ["--summary", "--", "echo", "{}"],
        "replay": [str(tmp_path / "t.csv"), "--simulate", "1GiB"],
        "report": [str(tmp_path / "t.csv"), "-o", "-"],
        "top": ["--control", str(control)],
        "trim": target,
        "limit": [*target, "1GiB"],
        "doctor": ["--driver", "./absent.so"],
        "config": ["--policy", "fixed"],
    }
    return {name: known[name] for name in commands}


def test_help_has_an_example_of_the_commands_own_flags(sluice, commands):
    assert {"replay", "report", "doctor", "top"} <= set(commands)
    for name in commands:
        result = sluice(name, "--help")
        assert (result.returncode, result.stderr) == (0, ""), name
        text, _, example = result.stdout.partition("\nExample:\n")
        assert text.startswith(f"Usage: sluice {name}")
        assert f"sluice {name}" in example
        arguments = shlex.split(example.partition(f"sluice {name}")[2].partition(" -- ")[0])
        assert all(word in text for word in arguments if word.startswith("-")), name


def test_bad_usage_goes_to_standard_error_alone(sluice, commands):
    for name in commands:
        result = sluice(name, "--no-such-flag")
        assert (result.returncode, result.stdout) == (2, ""), name
        assert result.stderr.startswith(f"sluice {name}: unknown flag")


def test_a_pipe_gets_the_answer_and_nothing_else(sluice, uses):
    for name, arguments in uses.items():
        output = sluice(name, *arguments).stdout
        assert output, name
        assert not re.search(r"[\x1b\r]|^sluice( \w+)?:", output, re.M), name
        if "  --json\n" in sluice(name, "--help").stdout:
            assert json.loads(sluice(name, "--json", *arguments).stdout), name


def on_a_terminal(command, environment):
    """The first screen: a command that keeps redrawing is stopped."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # how a terminal says that it was closed
        while output.count(b"\x1b[H") < 2 and (data := os.read(ours, 65536)):
            output += data
    process.kill()
    process.wait()
    os.close(ours)
    return output


def test_no_color_is_honoured_on_a_terminal(sluice_bin, clean_environment, uses):
    environment = {**clean_environment, "NO_COLOR": "1", "TERM": "xterm-256color"}
    for name, arguments in uses.items():
        for given in arguments, ["--help"], ["--no-such-flag"]:
            output = on_a_terminal([sluice_bin, name, *given], environment)
            assert output, name
            assert not re.search(rb"\x1b\[[\d;]*m", output), name
