"""A pytest that runs whichever of its tests it is asked for.

Usage: worker.py SOCKET FRAMEWORK stock|sluice PYTEST_ARGUMENT...

It first sends the names of its tests. It then answers each name with an outcome and a text.
"""

import gc
import importlib
import inspect
import os
import sys
from multiprocessing.connection import Connection

import pytest


def is_on_sluice(framework):
    module = importlib.import_module(framework)
    array = module.empty(1024, device="cuda") if framework == "torch" else module.empty(1024)
    return "sluice" in sys.modules and sys.modules["sluice"].stats().in_use >= array.nbytes


def uses_managed_memory(item):
    return "managed" in (item.nodeid + inspect.getsource(item.function)).lower()


class Server:
    def __init__(self, connection, framework, side):
        self.connection, self.framework, self.side = connection, framework, side
        self.reports = []

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def outcome(self):
        for outcome in ("failed", "skipped"):
            if reports := [report for report in self.reports if report.outcome == outcome]:
                return outcome, "\n".join(each.longreprtext + each.capstderr for each in reports)
        return "passed", ""

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            raise pytest.UsageError("the tests could not be collected")
        if is_on_sluice(self.framework) != (self.side == "sluice"):
            raise pytest.UsageError(f"{self.framework} is not on {self.side}")
        items = {
            item.nodeid.replace(item.nodeid.partition("::")[0], item.path.name, 1): item
            for item in session.items
            if not uses_managed_memory(item) and not item.get_closest_marker("multi_gpu")
        }
        self.connection.send(list(items))
        for name in iter(self.connection.recv, None):
            self.reports.clear()
            # Tests come in any order, and some count memory that another's garbage would hold.
            gc.collect()
            if self.framework == "torch":  # test_cycles leaves it on, and later tests read it
                sys.modules["torch"].cuda.memory._record_memory_history(None)
            session.config.hook.pytest_runtest_protocol(item=items[name], nextitem=None)
            self.connection.send(self.outcome())
        return True


def main(socket, framework, side, *arguments):
    os.set_inheritable(int(socket), False)
    server = Server(Connection(int(socket)), framework, side)
    del sys.argv[1:]  # PyTorch's test library reads them
    return pytest.main(list(arguments), plugins=[server])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
