"""A tensor dies while another stream has yet to read it, with no record_stream: its own stream
waits before it allocates again. A third stream must not get the memory."""

import torch
from staging import expect, make_tensors_of_sevens, play

owner, reader, third = (torch.cuda.Stream() for _ in range(3))


def scene(hold, size):
    with torch.cuda.stream(owner):
        tensor = torch.full((size,), 1, dtype=torch.uint8, device="cuda")
    owner.synchronize()
    with hold(reader.cuda_stream) as reading:
        with torch.cuda.stream(reader):
            highest = tensor.max()
        del tensor
        owner.wait_stream(reader)
        _others = make_tensors_of_sevens(reading, third, size)
    reader.synchronize()
    expect(highest.item(), 1)


play(scene)
