"""A library captures through the driver, which under install() Sluice cannot see. Meanwhile another
thread's streams take turns with larger tensors, and then fall idle. The capture stays valid."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from staging import BLOCK, MIB, capture_by_the_driver, expect, fill, new_stream, passed

IDLE_SECONDS = 1

sluice = sys.modules.get("sluice")
if sluice:
    sluice.install(idle=f"{IDLE_SECONDS}s")
target = torch.zeros(BLOCK, dtype=torch.uint8, device="cuda")
target.aminmax()  # loads the kernel
streams = [torch.cuda.Stream(), torch.cuda.Stream()]
torch.cuda.synchronize()


def take_turns():
    read = []
    for turn in range(6):
        with torch.cuda.stream(streams[turn % 2]):
            tensor = torch.full((BLOCK + turn * 32 * MIB,), turn, dtype=torch.uint8, device="cuda")
            read.append([bound.item() for bound in tensor.aminmax()])
            del tensor
    return read


def await_idle_release():
    """Whether pages went back. They are due within a second of the idle time."""
    deadline = time.monotonic() + IDLE_SECONDS + 1.5
    while sluice and time.monotonic() < deadline:
        if sluice.stats().held < 2 * BLOCK:
            return True
        time.sleep(0.05)
    return False


captured = new_stream()
with ThreadPoolExecutor(1) as other_thread, capture_by_the_driver(captured):
    fill(target.data_ptr(), BLOCK, 5, captured)
    expect(other_thread.submit(take_turns).result(), [[turn, turn] for turn in range(6)])
    released = await_idle_release()
expect([bound.item() for bound in target.aminmax()], [5, 5])
assert released or not sluice or await_idle_release(), "idle pages never went back"
passed(released_in_the_capture=released)
