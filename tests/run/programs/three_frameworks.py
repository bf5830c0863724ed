"""PyTorch, JAX and CuPy in one process: three_frameworks.py turns|limit adapters|async."""

import json
import sys

import cupy
import jax.numpy as jnp
import torch
from counters import stats

MIB = 1 << 20
ROW = MIB // 4

if sys.argv[2] == "async":
    cupy.cuda.set_allocator(cupy.cuda.malloc_async)

MAKERS = {
    "pytorch": lambda mib, value: torch.full((mib, ROW), value, device="cuda"),
    "jax": lambda mib, value: jnp.full((mib, ROW), value, jnp.float32).block_until_ready(),
    "cupy": lambda mib, value: cupy.full((mib, ROW), value, cupy.float32),
}


def take_turns():
    """Each in turn fills 60% of the card, in six arrays. It begins at a line on standard input."""
    tenth = torch.cuda.mem_get_info()[1] // 10 // MIB
    for make in MAKERS.values():
        float(make(1, 0.0)[-1, -1])
    input()
    shares = []
    for turn in range(10):
        for name, make in MAKERS.items():
            arrays = [make(tenth, float(turn + i)) for i in range(6)]
            assert [float(array[-1, -1]) for array in arrays] == [turn + i for i in range(6)]
            shares.append(stats(name).in_use / (10 * tenth * MIB))
            del arrays
    return {"shares": shares}


def share_a_limit():
    """Under a limit of 1 GiB, three arrays fit and a fourth does not, whoever asks."""
    size = 300
    arrays = {name: make(size, 1.0) for name, make in MAKERS.items()}
    errors = {}
    for name, make in MAKERS.items():
        try:
            make(size, 2.0)
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"
    assert [float(array[-1, -1]) for array in arrays.values()] == [1, 1, 1]
    del arrays["pytorch"]
    after = [float(make(size, 3.0)[-1, -1]) for make in MAKERS.values()]
    return {"errors": errors, "after": after, "peak_held": stats().peak_held}


result = take_turns() if sys.argv[1] == "turns" else share_a_limit()
result["adapters"] = "sluice" in sys.modules
result["torch_backend"] = torch.cuda.get_allocator_backend()
print(json.dumps(result))
