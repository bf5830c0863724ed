"""Compares the launches that pass the gate with those that a profiler sees. PyTorch's sees every
kernel of the process, whichever library has launched it.

Usage, under `sluice run --spill`: gate_count.py jax|tensorflow FOLDER
"""

import ctypes
import json
import sys
from pathlib import Path

from built import COMMAND
from same_bits import report_of, run


def compare_launches(work, folder):
    """Gives the names of the kernels that ran, and the number of launches that they came from."""
    import torch

    gated = ctypes.CDLL(None).sluice_preload_gated_launches
    gated.restype = ctypes.c_uint64
    work()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        before = gated()
        work()
        torch.cuda.synchronize()
        seen = gated() - before
    profile.export_chrome_trace(str(folder / "trace.json"))
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    # A kernel has the number of the call that launched it, which all those of a graph share.
    kernels = [
        (each["args"]["correlation"], each["name"])
        for each in events
        if each.get("cat") == "kernel"
    ]
    calls = [each["name"] for each in events if each.get("cat") in ("cuda_runtime", "cuda_driver")]
    launches = len({call for call, _ in kernels})
    assert seen == launches > 0, f"kernels: {kernels}\ncalls: {calls}"
    return [name for _, name in kernels], launches


def check(framework, environment, folder):
    launcher = [COMMAND, "run", "--spill", "4GiB", "--"]
    ended = run([*launcher, sys.executable, "-B", __file__, framework, folder], environment)
    assert len(report_of(ended)) >= 3
    assert "live pages stay put" not in ended.stderr


def work_of_jax():
    import jax

    numbers = jax.numpy.ones((256, 256))
    step = jax.jit(jax.grad(lambda weights: jax.nn.softmax(numbers @ weights).max()))
    return lambda: jax.numpy.sort(step(numbers) + 1).block_until_ready()


def work_of_tensorflow():
    import tensorflow as tf

    numbers = tf.ones((256, 256))
    compiled = tf.function(lambda x: tf.tanh(x) * 2, jit_compile=True)
    return lambda: tf.reduce_sum(compiled(tf.nn.relu(numbers @ numbers))).numpy()


if __name__ == "__main__":
    work = {"jax": work_of_jax, "tensorflow": work_of_tensorflow}[sys.argv[1]]()
    print(json.dumps(compare_launches(work, Path(sys.argv[2]))[0]))
