"""A tensor dies while a context from cuCtxCreate, which never allocates, has yet to read it.
A third stream must not get the memory. install() sees only one of the two contexts being made."""

import torch
from staging import OwnContext, expect, make_tensors_of_sevens, play

owner, third = (torch.cuda.Stream() for _ in range(2))


def scene(hold, size):
    with torch.cuda.stream(owner):
        tensor = torch.full((size,), 1, dtype=torch.uint8, device="cuda")
    owner.synchronize()
    with hold(reader.stream) as reading:
        reader.read_later(tensor.data_ptr() + size // 2)
        del tensor
        _others = make_tensors_of_sevens(reading, third, size)
    expect(reader.byte_read(), 1)


for is_hidden in (False, True):
    reader = OwnContext(is_hidden)
    play(scene)
