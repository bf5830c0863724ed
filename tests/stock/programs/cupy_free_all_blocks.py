"""free_all_blocks follows the free of an array that another stream has yet to read. It must wait
for the whole device, and then give the memory back."""

import cupy
from staging import BLOCK, expect, play

owner, reader = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
pool = cupy.get_default_memory_pool()


def scene(hold, size):
    with owner:
        array = cupy.full(size // 2, 1, "int32")
    owner.synchronize()
    with hold(reader.ptr) as reading:
        with reader:
            highest = array.max()
        has_read = reader.record()
        del array
        reading.step()
        pool.free_all_blocks()
        assert has_read.done, "free_all_blocks did not wait"
    assert pool.total_bytes() < BLOCK, "free_all_blocks kept the memory"
    expect(highest.item(), 1)


play(scene)
