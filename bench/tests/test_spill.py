"""The arithmetic of the benchmark of spilling, on a job whose times are known."""

import pytest
import spill
from command import Log
from metrics import GIB

MILLISECOND = 1_000_000


class KnownJob:
    """It peaks at 20 GiB. A step takes 100 ms, and 30 more for each GiB beyond the limit, but the
    first four under a limit take twice that. Offloading a byte by hand saves half of one."""

    def begin(self, _job, limit=None, offloaded=0):
        self.beyond, self.offloaded, self.taken = (
            max(20 * GIB - (limit or 1 << 50), 0),
            offloaded,
            0,
        )

    def ask(self, *_request):
        return {}

    def steps(self, count):
        return [self.step() for _ in range(count)]

    def step(self):
        self.taken += 1
        slowness = 2 if self.beyond and self.taken <= 4 else 1
        return {
            "ns": slowness * (100 + 30 * self.beyond / GIB) * MILLISECOND,
            "peak_in_use": 20 * GIB - self.offloaded // 2,
            "spilled": self.beyond,
            "live_moves": min(self.taken, 6),
            "pages_moved": 7 * self.taken,
        }


def test_a_row_has_the_jobs_figures():
    cells = spill.measure_cells({"moves": KnownJob(), "newest": KnownJob()}, "encoder", Log())
    rows = list(spill.table_of({"encoder": cells}))
    assert rows[2] == "| encoder | 10% | 1.60 | 3.20 |  | 2.00 | 30 | 5 | 7 | 7 |"
    assert len({row.count("|") for row in rows}) == 1


def test_a_late_slow_step_counts_in_the_ratio():
    job = KnownJob()
    job.begin("encoder", limit=18 * GIB)
    steps = job.steps(20)
    steps[11]["ns"] += 400 * MILLISECOND
    found = spill.summarize(steps, spill.Fitting(100 * MILLISECOND, 20 * GIB), 10)
    assert (found["ratio"], found["ms_a_gib"], found["steady_from"]) == (2.0, 50, 13)


def test_offloading_that_does_not_reach_the_limit_gives_no_time():
    cells = spill.measure_cells({"by_hand": KnownJob()}, "encoder", Log())
    assert "ratio" not in cells[25]["by_hand"]
    assert "| none |" in list(spill.table_of({"encoder": cells}))[3]


@pytest.mark.parametrize(
    ("holds", "first"), [([1, 1], 1), ([1, 0, 1, 1], 3), ([1, 1, 0], None), ([0], None)]
)
def test_a_relapse_counts(holds, first):
    assert spill.first_step_from_which(holds) == first


class KnownProcess:
    """A step is 100 launches, each of which takes `ns`."""

    def __init__(self, ns, has_gate):
        self.ns, self.has_gate, self.launches = ns, has_gate, 0

    def begin(self, _job):
        pass

    def steps(self, count):
        return [self.ask("step") for _ in range(count)]

    def ask(self, request, *_arguments):
        self.launches += 100 * (request == "step" and self.has_gate)
        return {"ns": self.ns * (100 if request == "step" else 1), "launches": self.launches}


def test_one_slow_process_is_not_taken_for_the_gates_cost():
    pairs = [(KnownProcess(980, False), KnownProcess(ns, True)) for ns in (1960, 1000, 1000)]
    found = spill.measure_gate(pairs)
    assert found["pairs"] == [0.5, 0.98, 0.98]
    assert (found["ratio"], found["ns_a_launch"]) == (0.98, 20)
    assert (found["launches"], found["launches_without_spill"]) == (100, 0)
