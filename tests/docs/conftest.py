"""A simulated machine, and a folder with the files that the pages name."""

import gzip
import os
import pickle
import sys
from pathlib import Path

import pytest
from built import BUILD
from manual import written_in

SNAPSHOT = {
    "segments": [],
    "device_traces": [[{"action": "alloc", "addr": 1 << 30, "size": 5 << 20, "stream": 0}]],
}


@pytest.fixture
def simulated(tmp_path):
    """The simulator is libcuda.so.1 here, so a block may set $SLUICE as it likes."""
    return {
        "PATH": f"{BUILD}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{BUILD}/sim/13.0",
        "PYTHONPATH": f"{BUILD}/python",
        "PYTHONDONTWRITEBYTECODE": "1",
        "SLUICE": f"control='{tmp_path}/control'",
        "SLUICE_SIM": "devices=2",
    }


@pytest.fixture
def folder(tmp_path):
    trace = written_in("csv")["traces.format"].encode()
    (tmp_path / "trace.csv").write_bytes(trace)
    (tmp_path / "trace.csv.gz").write_bytes(gzip.compress(trace))
    (tmp_path / "snapshot.pickle").write_bytes(pickle.dumps(SNAPSHOT))
    return tmp_path
