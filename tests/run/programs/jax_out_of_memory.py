"""Asks JAX for an array of the given GiB, which must not fit, and goes on."""

import json
import sys

import jax.numpy as jnp

kept = jnp.arange(1000)
result = {}
try:
    jnp.ones((int(sys.argv[1]), 1 << 14, 1 << 14), jnp.float32).block_until_ready()
except Exception as error:
    result = {"type": type(error).__name__, "message": str(error)}
result["sum"] = int((kept + jnp.ones((1 << 14, 1000), jnp.int32))[-1].sum())
print(json.dumps(result))
