"""empty_cache follows the free of a tensor that another stream has yet to read. It must wait for
the whole device, and then give the memory back."""

import torch
from staging import BLOCK, expect, play

owner, reader = torch.cuda.Stream(), torch.cuda.current_stream()


def scene(hold, size):
    with torch.cuda.stream(owner):
        tensor = torch.full((2 * size,), 1, dtype=torch.uint8, device="cuda")
    owner.synchronize()
    with hold(reader.cuda_stream) as reading:
        bounds = tensor.aminmax()
        has_read = reader.record_event()
        del tensor
        reading.step()
        torch.cuda.empty_cache()
        assert has_read.query(), "empty_cache did not wait"
    assert torch.cuda.memory_reserved() < BLOCK, "empty_cache kept the memory"
    expect([bound.item() for bound in bounds], [1, 1])


play(scene)
