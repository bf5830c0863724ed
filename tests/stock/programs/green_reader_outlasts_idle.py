"""A freed tensor grows idle while a green context's stream, which never allocates, has yet to read
it. Its pages must stay until then."""

import sys
import time

import torch
from staging import BLOCK, delay, expect, new_stream, passed
from torch.cuda.green_contexts import GreenContext

if sluice := sys.modules.get("sluice"):
    sluice.install(idle="250ms")

tensor = torch.full((BLOCK,), 5, dtype=torch.uint8, device="cuda")
seen = torch.zeros(1, dtype=torch.uint8, device="cuda")
torch.cuda.synchronize()

green = GreenContext.create(16, 0)
green.set_context()
reader = torch.cuda.ExternalStream(new_stream())
with torch.cuda.stream(reader):
    torch.add(tensor[BLOCK // 2 :][:1], 0, out=seen)  # a first launch may wait for the device
    reader.synchronize()
    delay(reader.cuda_stream, 2)
    torch.add(tensor[BLOCK // 2 :][:1], 1, out=seen)
green.pop_context()

del tensor
time.sleep(1.5)
reader.synchronize()
expect(seen.item(), 6)
passed()
