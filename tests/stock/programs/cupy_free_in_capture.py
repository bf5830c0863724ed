"""Arrays of an ExternalStream die during a capture on another stream, one of them after its own
stream, and free_all_blocks is called. The capture stays valid."""

import warnings

import cupy
from staging import BLOCK, call, capture_by_the_driver, expect, fill, new_stream, passed

warnings.filterwarnings("ignore", "ExternalStream is deprecated")

target = cupy.zeros(BLOCK // 4, "int32")
cupy.cuda.Device().synchronize()
captured, alive, destroyed = (new_stream() for _ in range(3))
arrays = []
for handle in (alive, destroyed):
    with cupy.cuda.ExternalStream(handle):
        arrays.append(cupy.zeros(BLOCK, "uint8"))
cupy.cuda.runtime.streamDestroy(destroyed)

with capture_by_the_driver(captured):
    fill(target.data.ptr, BLOCK, 1, captured)
    arrays.clear()
    arrays.append(cupy.empty(BLOCK, "uint8"))
    cupy.get_default_memory_pool().free_all_blocks()
call("cuCtxSynchronize")
expect((target.min().item(), target.max().item()), (0x01010101,) * 2)
passed()
