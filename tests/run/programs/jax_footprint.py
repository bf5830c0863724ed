"""Prints how much of the card this process holds, by the driver's count. Needs the card alone."""

import json
import time

import jax.numpy as jnp
import pynvml

GIB = 1 << 30

pynvml.nvmlInit()


def used():
    cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    return sum(pynvml.nvmlDeviceGetMemoryInfo(card).used for card in cards)


before = used()
tiny = jnp.arange(3).block_until_ready()
result = {"tiny": used() - before}

arrays = [jnp.full(GIB // 4, 1.0).block_until_ready() for _ in range(8)]
result["full"] = used() - before
del arrays
deadline = time.monotonic() + 30
while used() - before > result["tiny"] + GIB // 8 and time.monotonic() < deadline:
    time.sleep(0.05)
result["idle"] = used() - before
print(json.dumps(result))
