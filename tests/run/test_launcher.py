"""`sluice run` becomes the program, and changes nothing for it but its GPU memory."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

SHELL = 'read -r line; echo "$line" "$0" "$@" | tr a-z A-Z; (echo oops >&2); exit 7'
PYTHON = """
import ctypes, hashlib, multiprocessing, ssl, sys
print(input(), sys.argv[1:], hashlib.sha1(b"").hexdigest(), ctypes.CDLL(None).abs(-3))
sys.exit(7)
"""
NODE = """
const child = require("child_process").execSync("echo child").toString();
console.log(require("fs").readFileSync(0, "utf8"), process.argv.slice(1), child);
process.exitCode = 7;
"""


def outcome(result):
    return result.returncode, result.stdout, result.stderr


@pytest.fixture(scope="module")
def environment(launch):
    def read(**keywords):
        result = launch("env", "-0", **keywords)
        assert result.returncode == 0, result.stderr
        return dict(item.split("=", 1) for item in result.stdout.split("\0") if item)

    return read


@pytest.mark.parametrize(
    "program",
    [["bash", "-c", SHELL], [sys.executable, "-c", PYTHON], ["node", "-e", NODE]],
    ids=["bash", "python", "node"],
)
def test_a_program_without_cuda_is_unchanged(execute, launch, program):
    if not shutil.which(program[0]):
        pytest.skip(f"no {program[0]}")
    arguments = [*program, "a b", "", "--limit", "--", "é$HOME"]
    expected = execute(*arguments, input="typed\n")
    assert expected.returncode == 7, expected.stderr
    for driver in ("13.0", None):
        result = launch(*arguments, flags="--summary --limit 50%", input="typed\n", driver=driver)
        assert outcome(result) == outcome(expected)


def test_it_loads_no_driver_and_starts_no_thread(execute, launch):
    look = "grep -c -e libcuda -e _sim /proc/$$/maps; ls /proc/$$/task | wc -l; ls /proc/$$/fd"
    assert outcome(launch("bash", "-c", look)) == outcome(execute("bash", "-c", look))


def test_the_program_has_the_launchers_process_and_gets_its_signals(sluice_bin):
    code = "trap 'echo caught; exit 3' USR1; echo $$; read -r"
    arguments = [sluice_bin, "run", "--", "bash", "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        assert int(process.stdout.readline()) == process.pid
        process.send_signal(signal.SIGUSR1)
        assert process.communicate(timeout=60)[0] == "caught\n"
        assert process.returncode == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE])
def test_a_death_by_signal_is_the_programs(launch, number):
    assert launch("sh", "-c", f"kill -{int(number)} $$").returncode == -number


def test_signal_dispositions_and_open_files_are_inherited(execute, launch):
    def ignore_and_block():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    look = ["grep", "-E", "^Sig(Blk|Ign|Cgt)", "/proc/self/status"]
    expected = execute(*look, preexec_fn=ignore_and_block)
    assert outcome(launch(*look, preexec_fn=ignore_and_block)) == outcome(expected)

    reader, writer = os.pipe()
    assert launch("bash", "-c", f"echo hi >&{writer}", pass_fds=[writer]).returncode == 0
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == "hi\n"


def test_a_program_that_cannot_start_is_named(launch, tmp_path):
    (tmp_path / "plain").write_text("")
    for name, status in [("no-such-program", 127), (tmp_path / "plain", 126)]:
        result = launch(name)
        assert result.returncode == status
        assert str(name) in result.stderr


@pytest.mark.parametrize(
    ("flags", "env", "named"),
    [
        ("--limit 50", {}, "limit"),
        ("--limt 1GiB", {}, "limit"),
        ("--serve some", {}, "serve"),
        ("--policy fixed", {}, "limit"),
        ("--trace /no/such/folder/t.csv", {}, "/no/such/folder"),
        ("", {"SLUICE": "idle=soon"}, "idle"),
        ("", {"SLUICE": "polcy=fixed"}, "policy"),
    ],
)
def test_a_bad_setting_is_refused_before_the_program_starts(launch, flags, env, named):
    result = launch("echo", "started", flags=flags, env=env)
    assert (result.returncode, result.stdout) == (2, "")
    assert named in result.stderr


@pytest.mark.parametrize("arguments", [[], ["--"], ["--limit", "1GiB"]])
def test_a_program_is_required(execute, sluice_bin, arguments):
    result = execute(sluice_bin, "run", *arguments)
    assert result.returncode == 2
    assert "program" in result.stderr.lower()


def test_each_frameworks_switch_is_set(environment):
    variables = environment()
    assert variables["XLA_PYTHON_CLIENT_ALLOCATOR"] == "cuda_async"
    assert variables["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    assert variables["TF_GPU_ALLOCATOR"] == "cuda_malloc_async"
    assert variables["PYTORCH_CUDA_ALLOC_CONF"] == "backend:cudaMallocAsync"
    assert [(k, v) for k, v in variables.items() if k.startswith("DALI")] == [
        ("DALI_USE_CUDA_MALLOC_ASYNC", "1")
    ]


def test_the_users_other_options_are_kept(environment):
    given = {"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64", "PYTHONPATH": "/mine"}
    variables = environment(env=given)
    assert variables["PYTORCH_CUDA_ALLOC_CONF"] == "max_split_size_mb:64,backend:cudaMallocAsync"
    assert variables["PYTHONPATH"].split(":")[-1] == "/mine"


def test_sluice_off_changes_nothing(environment):
    assert set(environment(env={"SLUICE": "off"})) == {
        "PATH",
        "LD_LIBRARY_PATH",
        "SLUICE",
        "SLUICE_SIM",
    }


def test_launching_twice_is_launching_once(launch, sluice_bin):
    once = launch("env", flags="--limit 1GiB")
    twice = launch(sluice_bin, "run", "--", "env", flags="--limit 1GiB")
    assert sorted(twice.stdout.splitlines()) == sorted(once.stdout.splitlines())
    assert twice.stderr == ""


@pytest.mark.parametrize("separator", [":", " "])
def test_the_users_preloads_stay_and_rtld_next_answers_for_them(launch, build, separator):
    mine = separator.join(str(build / f"tests/run/interposer_{digit}.so") for digit in (1, 2))
    code = "import os; print(os.getpgrp(), os.getpgid(0), os.environ['LD_PRELOAD'], sep='\\n')"
    result = launch(sys.executable, "-ISc", code, env={"LD_PRELOAD": mine})
    interposed, group, preloads = result.stdout.splitlines()
    assert interposed == group + "21"
    assert mine in preloads
    assert "libsluice_preload.so" in preloads


def test_rtld_default_searches_the_callers_own_scope(launch, build):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).finds_itself())"
    assert launch(sys.executable, "-ISc", code, build / "tests/run/interposer_1.so").stdout == "1\n"


def test_children_are_served_under_the_same_settings(launch, build, sluice_bin):
    client = build / "tests/run/tensorflow_client"
    code = 'cd / && "$0" 1 && ("$0" 2) && "$1" config --json >&3'
    result = launch(
        *["bash", "-c", f"exec 3>&1 >/dev/null; {code}", client, sluice_bin],
        flags="--limit 100MiB --summary",
        driver="11.0",
        env={"SLUICE": "limit=1MiB,slack=0"},
    )
    assert "served 3 allocations" in result.stderr
    assert "served 5 allocations" in result.stderr
    settings = json.loads(result.stdout)
    assert (settings["limit"]["value"], settings["slack"]["value"]) == (100 << 20, "0%")
