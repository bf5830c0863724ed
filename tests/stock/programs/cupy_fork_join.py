"""An array dies while another stream has yet to read it, and only its own stream waits for that.
CuPy has no record_stream: a third stream must simply not get the memory."""

import time

import cupy
from staging import expect, play

owner, reader, third = (cupy.cuda.Stream(non_blocking=True) for _ in range(3))


def scene(hold, size):
    with owner:
        array = cupy.full(size // 4, 1, "int32")
    owner.synchronize()
    with hold(reader.ptr) as reading:
        with reader:
            highest = array.max()
        del array
        owner.wait_event(reader.record())
        others = []
        for _ in range(3):
            time.sleep(0.01)
            reading.step()
            with third:
                others.append(cupy.full(size // 4, 7, "int32"))
            third.synchronize()
    reader.synchronize()
    expect(highest.item(), 1)


play(scene)
