"""In a green context the null stream is that context's own, so the primary context's says nothing
about a tensor that has yet to be read."""

import time

import torch
from staging import expect, play
from torch.cuda.green_contexts import GreenContext


def scene(hold, size):
    tensor, above = (
        torch.full((each,), 1, dtype=torch.uint8, device="cuda") for each in (size, size // 2)
    )
    with hold(0) as reading:
        bounds = tensor.aminmax()
        del tensor  # which leaves a hole, whose pages a larger tensor will want
        larger = []
        for _ in range(3):
            reading.step()
            larger.append(torch.zeros(2 * size, dtype=torch.uint8, device="cuda"))
            time.sleep(0.02)
    expect([value.item() for value in (*bounds, *above.aminmax())], [1] * 4)


torch.zeros(1, device="cuda")
green = GreenContext.create(16, 0)
green.set_context()
play(scene)
green.pop_context()
