"""A capture that allocates nothing writes to an older array of its stream, which then dies. Stock
keeps the memory for that stream."""

import time

import cupy
from staging import BLOCK, expect, passed

captured, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
with captured:
    buffer = cupy.empty(BLOCK, "uint8")
    captured.begin_capture()
    buffer.data.memset_async(1, BLOCK)
    graph = captured.end_capture()
del buffer
cupy.cuda.Device().synchronize()

bystanders = []
with other:
    for _ in range(3):
        bystanders.append(cupy.full(BLOCK // 4, 9, "int32"))
        time.sleep(0.01)
    graph.launch()
    expect([each.max().item() for each in bystanders], [9] * 3)
passed()
