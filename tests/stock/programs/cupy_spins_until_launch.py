"""A kernel on a stream that never allocates spins until a later launch, as a receive of NCCL's may,
while freed memory grows idle. That launch must get through, and the kernel must read its input."""

import sys
import time

import cupy
from staging import BLOCK, expect, new_stream, passed

SOURCE = r"""
extern "C" __global__ void spin(volatile int *flag, const int *input, int *seen) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (!*flag && now - start < 10000000000ull);
    seen[0] = *flag;
    seen[1] = *(volatile const int *)input;
}

extern "C" __global__ void set(volatile int *flag, int value) {
    *flag = value;
}
"""

module = cupy.RawModule(code=SOURCE)
spin, set_flag = (module.get_function(name) for name in ("spin", "set"))
unknown = cupy.cuda.ExternalStream(new_stream())
owner = cupy.cuda.Stream(non_blocking=True)
sluice = sys.modules.get("sluice")
if sluice:
    sluice.install(idle="250ms")

with owner:
    flag, seen = cupy.ones(1, "int32"), cupy.zeros(2, "int32")
    array = cupy.full(BLOCK // 4, 5, "int32")
    spin((1,), (1,), (flag, array, seen))  # a first launch may wait for the device
    set_flag((1,), (1,), (flag, cupy.int32(0)))
    owner.synchronize()
    spin((1,), (1,), (flag, array[BLOCK // 8 :], seen), stream=unknown)
    del array
    time.sleep(1.5)
    # A server that wakes up allocates first, and so maps pages during the wait.
    cupy.empty(BLOCK // 4 + BLOCK // 8, "int32")
    set_flag((1,), (1,), (flag, cupy.int32(1)))
    unknown.synchronize()
    expect(seen.get().tolist(), [1, 5])

deadline = time.monotonic() + 10
while sluice and sluice.stats().held >= BLOCK:
    assert time.monotonic() < deadline, "the idle pages did not go back"
    time.sleep(0.05)
passed()
