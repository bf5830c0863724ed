"""A freed tensor grows idle while a context from cuCtxCreate has yet to read it. Its pages must
stay until then, and under the launcher go back afterwards."""

import os
import sys
import time

import torch
from staging import BLOCK, OwnContext, delay, expect, passed

if sluice := sys.modules.get("sluice"):
    sluice.install(idle="250ms")

tensor = torch.full((BLOCK,), 5, dtype=torch.uint8, device="cuda")
torch.cuda.synchronize()

reader = OwnContext()
with reader:
    delay(reader.stream, 2)
reader.read_later(tensor.data_ptr() + BLOCK // 2)
del tensor
time.sleep(1.5)
expect(reader.byte_read(), 5)

if "libsluice_preload" in os.environ.get("LD_PRELOAD", ""):
    deadline = time.monotonic() + 30
    while sluice.stats().held >= BLOCK and time.monotonic() < deadline:
        time.sleep(0.05)
    assert sluice.stats().held < BLOCK, "the idle pages were kept"

reader.detach()
expect(torch.full((BLOCK,), 3, dtype=torch.uint8, device="cuda")[-1].item(), 3)
torch.cuda.empty_cache()
passed()
