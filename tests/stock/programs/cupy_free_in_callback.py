"""A stream callback, which may not call CUDA, drops the last reference to an array."""

import cupy
from staging import BLOCK, expect, play

stream = cupy.cuda.Stream(non_blocking=True)
pool = cupy.get_default_memory_pool()


def scene(hold, size):
    with stream:
        arrays = [cupy.full(size // 2, 1, "int32")]
        with hold(stream.ptr) as reading:
            highest = arrays[0].max()
            stream.launch_host_func(list.clear, arrays)
            reading.step()
        stream.synchronize()
        assert not arrays and pool.used_bytes() < BLOCK, "the array was not freed"
        expect((cupy.full(size // 2, 2, "int32").max().item(), highest.item()), (2, 1))


play(scene)
