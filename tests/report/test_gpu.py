"""Real snapshots of stock PyTorch, replayed on the simulator."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest
from pages import figures, headline

pytestmark = pytest.mark.gpu

STOCK = {k: v for k, v in os.environ.items() if not k.startswith(("SLUICE", "PYTORCH"))}

RECORD = """
import json, sys, torch
from torch import nn

torch.manual_seed(1)
model = nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 1024)).cuda()
optimizer = torch.optim.Adam(model.parameters())
older = torch.empty(3_000_001, device="cuda")
torch.cuda.reset_peak_memory_stats()
torch.cuda.memory._record_memory_history()
del older
for step in range(24):
    rows = 500 + step * 1777 % 4000
    model(torch.randn(rows, 1024, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step == 12:
        torch.cuda.empty_cache()
torch.cuda.memory._dump_snapshot(sys.argv[1])
print(json.dumps(torch.cuda.memory_stats()))
"""


def test_a_snapshot_replays_to_pytorchs_own_peaks(sluice, tmp_path):
    if not importlib.util.find_spec("torch"):
        pytest.skip("no PyTorch")
    recorders = {
        tmp_path / f"{expandable}.pickle": subprocess.Popen(
            [sys.executable, "-c", RECORD, tmp_path / f"{expandable}.pickle"],
            env={**STOCK, "PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{expandable}"},
            stdout=subprocess.PIPE,
        )
        for expandable in (False, True)
    }
    for path, recorder in recorders.items():
        stats = json.loads(recorder.communicate()[0])
        result = sluice("replay", path, "--simulate", "8GiB", "--least", "--json")
        assert (result.returncode, result.stderr) == (0, "")
        replayed = json.loads(result.stdout)
        assert replayed["peak_in_use"] == stats["requested_bytes.all.peak"]
        assert replayed["recorded_peak_held"] == stats["reserved_bytes.all.peak"]
        page = sluice("report", path, "-o", "-").stdout
        assert figures(page)["Peak in use"] == replayed["peak_in_use"]
        assert headline(page).endswith("its use is not growing.")
