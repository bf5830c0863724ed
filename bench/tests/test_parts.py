"""What a simulated run does not reach: the peers' columns, long searches, and workers that die."""

import os
import sys
from contextlib import closing

import pytest
import tables
from allocators import ALLOCATORS
from measure import GALLOP_STEPS, least_step
from metrics import WARM_NS
from targets import TARGETS, verdict
from worker import BenchError, Worker


def test_every_answer_is_found_and_small_ones_cheaply():
    for answer in range(1, GALLOP_STEPS[-1] + 1):
        tried = []

        def fits(step, answer=answer, tried=tried):
            tried.append(step)
            return step >= answer

        assert least_step(fits) == answer
        assert len(tried) <= (3 if answer <= 4 else 15)


def test_it_gives_up():
    assert least_step(lambda step: False) is None


def cell(cold_ns, warm_ns):
    return {"cold_ns": cold_ns, "warm_ns": warm_ns, "events": 10}


def rows(table):
    lines = [line.strip("|").split("|") for line in table.splitlines()[4:]]
    return {first.strip(): [text.strip() for text in rest] for first, *rest in lines}


PART = {
    "sluice": {"a": cell(100, 100), "b": cell(100, 400)},
    "torch": {"a": cell(50, 200), "b": cell(50, 3200)},
    "cuda-async": {"a": cell(1, 10), "b": {"error": "no pools"}},
}
SHOWN = [allocator for allocator in ALLOCATORS if allocator.name in PART]


def test_summaries_are_of_all_traces_or_none():
    shown = rows(tables.by_trace(WARM_NS, PART, SHOWN, ""))
    assert shown["a"] == ["10", "20", "1"]
    assert shown["**Geometric mean**"] == ["20", "80", "failed"]
    assert shown["**Worst**"] == ["40", "320", "failed"]


def test_speed_is_the_peers_time_over_ours():
    (table,) = tables.speedups(PART, SHOWN)
    assert rows(table)["Sluice, warm"] == ["4.00 (2.00)", "failed"]
    assert rows(table)["Sluice, first pass"] == ["0.50 (0.50)", "failed"]


def test_pairs():
    rates = {"sluice": 6000, "torch": 500}
    part = {name: {"8": {"pairs": pairs, "ns": 10**6}} for name, pairs in rates.items()}
    assert rows(tables.pairs_table(part, ""))["8"] == ["6.00", "0.50 (Sluice 12.0x)"]


def outcome(title, results):
    (target,) = (target for target in TARGETS if target.title == title)
    return verdict(target, results)


@pytest.mark.parametrize(
    ("torch_ns", "expected"),
    [
        ((800, 8000), ["12.65", "met", "a 8.00"]),
        ((200, 3200), ["4.00", "**missed**", "a 2.00, b 8.00"]),
        ((999.9, 3999.6), ["9.999", "**missed**", "a 9.999, b 9.999"]),
    ],
)
def test_a_target_names_the_traces_that_miss(torch_ns, expected):
    part = {**PART, "torch": {"a": cell(1, torch_ns[0]), "b": cell(1, torch_ns[1])}}
    assert outcome("Warm: times as fast as PyTorch", {"replay": part}) == expected


def test_a_peer_that_failed_or_did_not_run_is_not_beaten():
    for title in (
        "Warm: times as fast as cudaMallocAsync",
        "Warm: times as fast as the best peer, worst trace",
        "Least memory / peak in use",
    ):
        assert outcome(title, {"replay": PART})[1] == "not measured"


def test_least_memory_is_held_against_the_best_peer_of_each_trace():
    def cells(*least):
        return {name: {"least_memory": n, "peak_in_use": 1000} for name, n in zip("ab", least)}

    part = {allocator.name: cells(1100, 1100) for allocator in ALLOCATORS}
    part |= {"sluice": cells(1010, 1010), "torch": cells(1006, 1200), "rmm-pool": cells(1200, 1002)}
    title = "Least memory: behind the best peer, worst trace"
    assert outcome(title, {"least": part}) == ["0.008", "**missed**", "b 0.008"]


def test_a_name_stays_text():
    assert r"| a\|\x1b[2J |" in tables.table("", ["a|\x1b[2J", "b"], [])


SCRIPT = """
import os, sys, time
print("ready", flush=True)
for line in sys.stdin:
    if line == "hang\\n":
        time.sleep(60)
    if line == "crash\\n":
        os.kill(os.getpid(), 9)
    print('{"pid": %d, "reusable": %s}' % (os.getpid(), line.strip()), flush=True)
"""
COMMAND = [sys.executable, "-c", SCRIPT]


@pytest.fixture
def worker():
    with closing(Worker(COMMAND, os.environ)) as started:
        yield started


def test_a_process_is_kept_only_while_it_is_as_good_as_new(worker):
    first, second, third = (worker.ask(reusable)["pid"] for reusable in ["true", "false", "true"])
    assert first == second
    assert second != third


def test_a_batch_serves_that_many_requests_and_all_of_it_ends():
    with closing(Worker(COMMAND, os.environ, batch=2)) as worker:
        first, second = (worker.ask("false")["pid"] for _ in range(2))
        assert first != second
        os.kill(first, 0)
        third = worker.ask("false")["pid"]
    for pid in (first, second, third):
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_crash_is_reported_and_survived(worker):
    with pytest.raises(BenchError, match="Killed"):
        worker.ask("crash")
    assert "pid" in worker.ask("true")


def test_a_hang_is_cut_short():
    with pytest.raises(BenchError, match=r"no answer within 0\.2 s"):
        Worker(COMMAND, os.environ, timeout_s=0.2).ask("hang")
