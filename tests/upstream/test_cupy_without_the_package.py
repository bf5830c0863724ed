"""Real CuPy under the launcher, on the route of a Python that cannot load the package."""

import subprocess
import sys

import pytest
from built import COMMAND

JOB = """
import sys
(watcher,) = (each for each in sys.meta_path if type(each).__name__ == "_FrameworkWatcher")
watcher.find_spec.__globals__["_can_load_package"] = lambda: False

import cupy, pytest
assert "sluice" not in sys.modules
MIB = 1 << 20
pool, stream = cupy.get_default_memory_pool(), cupy.cuda.Stream(non_blocking=True)
spin = cupy.RawKernel('''extern "C" __global__ void spin(char *bytes) {
    for (long long start = clock64(); clock64() - start < 400000000;) bytes[0]++;
}''', "spin")

with stream:
    array = cupy.empty(64 * MIB, "u1")
    assert pool.used_bytes() == 64 * MIB
    spin((1,), (1,), (array,))
del array
assert (pool.used_bytes(), pool.free_bytes()) == (0, 64 * MIB)
pool.free_all_blocks()
assert stream.done
assert pool.total_bytes() == 0

with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
    cupy.empty(512 * MIB, "u1")
pool.set_limit(size=32 * MIB)
with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
    cupy.empty(64 * MIB, "u1")
assert cupy.ones(MIB, "u1").sum() == MIB
"""


@pytest.mark.gpu
def test_the_default_pool_counts_limits_and_gives_back():
    command = [COMMAND, "run", "--limit", "256MiB", "--", sys.executable, "-c", JOB]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
