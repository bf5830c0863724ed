"""A blocking stream captures in a context from cuCtxCreate, while a tensor is made there on the
default stream. Any question to that stream would ruin the capture."""

import torch
from staging import BLOCK, OwnContext, capture_by_the_driver, expect, fill, new_stream, passed

# Stock asks that question on a miss, so it must find a block in its cache.
torch.empty(BLOCK, dtype=torch.uint8, device="cuda")
own = OwnContext()
with own:
    blocking = new_stream(is_blocking=True)
    with capture_by_the_driver(blocking):
        tensor = torch.empty(BLOCK, dtype=torch.uint8, device="cuda")
        fill(tensor.data_ptr(), BLOCK, 7, blocking)
own.read_later(tensor.data_ptr() + BLOCK // 2)
expect(own.byte_read(), 7)
passed()
