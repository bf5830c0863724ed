"""The comparison itself, on a made-up suite, with a stand-in for CuPy on the simulator."""

import compare
import pytest
from built import BUILD, COMMAND, ROOT
from running import Side, WorkerError
from suites import Suite

SUITE = Suite("made_up", "cupy", ".", "test_made_up.py", 1)
TESTS = """
import os, sys, time, pytest
def test_passes(): pass
def test_fails_everywhere(): assert False
def test_fails(): assert "sluice" not in sys.modules, "the cause"
def test_crashes():
    if "sluice" in sys.modules: os._exit(9)
def test_hangs():
    if "sluice" in sys.modules: time.sleep(600)
def test_skips():
    if "sluice" in sys.modules: pytest.skip()
def test_record_stream(): pass
def test_fixed_cuda_assert_async(): pass
@pytest.mark.multi_gpu
def test_on_two_cards(): pass
def test_unified(): "cudaMallocManaged"
"""
# What the worker asks of CuPy, to see which side it is on.
CONFTEST = """
import cupy, types
cupy.empty = lambda size: types.SimpleNamespace(nbytes=size, data=cupy.allocate(size))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name, text in {SUITE.target: TESTS, "conftest.py": CONFTEST, "pyproject.toml": ""}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/python/stand_ins"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "sim/13.0"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run_side(name, launcher, wanted=bool, timeout=120):
        side = Side(name, launcher, tmp_path, timeout, wanted, {})
        return side.run([SUITE], 1, tmp_path / "results")

    return run_side


def named(*names):
    return [f"test_made_up.py::test_{name}" for name in names]


def test_every_kind_of_loss_fails_unless_it_is_listed(run, capsys):
    stock = run("stock", [])
    assert list(stock) == named(
        "passes", "fails_everywhere", "fails", "crashes", "hangs", "skips", "record_stream"
    )
    launcher = [COMMAND, "run", "--"]
    sluice = run("sluice", launcher, lambda test: "hangs" not in test and "every" not in test)
    sluice |= run("sluice", launcher, lambda test: "hangs" in test, timeout=0.5)
    lost = named("crashes", "fails", "hangs", "skips")
    assert compare.lost_tests(stock, sluice, bool) == lost
    assert compare.report(stock, sluice, bool, set(lost)) == 0
    assert compare.report(stock, sluice, bool, set()) == 1
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("the cause", "exit status 9", "no answer in 0.5 s"))


def test_a_side_that_is_not_on_sluice_is_refused(run):
    with pytest.raises(WorkerError, match="cupy is not on sluice"):
        run("sluice", [])


def test_comparing_nothing_is_a_failure():
    assert compare.report({}, {}, bool, set()) == 1


def test_every_row_of_the_list_is_read():
    assert len(compare.listed_tests()) == compare.PAGE.read_text().count(".py::") > 0
