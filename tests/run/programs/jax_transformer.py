"""Trains a small transformer. On the way it asks for too much memory, and goes on.

It prints its losses, the exception and, with --look, where its arrays lie.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from counters import is_served, stats

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, LENGTH, STEPS = 512, 256, 4, 2, 16, 128, 30
random = np.random.default_rng(0)


def matrix(rows, columns):
    return jnp.asarray(random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32))


def new_layer():
    shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    return {name: matrix(a * WIDTH, b * WIDTH) for name, (a, b) in shapes.items()}


def block(x, layer):
    qkv = (jax.nn.standardize(x) @ layer["qkv"]).reshape(BATCH, LENGTH, 3 * HEADS, -1)
    mixed = jax.nn.dot_product_attention(*jnp.split(qkv, 3, axis=2), is_causal=True)
    x += mixed.reshape(x.shape) @ layer["out"]
    return x + jax.nn.gelu(jax.nn.standardize(x) @ layer["up"]) @ layer["down"]


def loss_of(weights, tokens):
    # One-hot, as the gradient of a lookup adds in no fixed order.
    hot = jax.nn.one_hot(tokens, VOCABULARY)
    x = hot[:, :-1] @ weights["embedding"]
    for layer in weights["layers"]:
        x = block(x, layer)
    return optax.softmax_cross_entropy(x @ weights["head"], hot[:, 1:]).mean()


optimizer = optax.adam(1e-3)


@jax.jit
def step(weights, state, tokens):
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, loss


def ask_for_too_much():
    try:
        jnp.ones((1 << 10, 1 << 14, 1 << 14), jnp.float32).block_until_ready()
    except Exception as error:
        return {"type": type(error).__name__, "message": str(error)}
    return None


weights = {
    "embedding": matrix(VOCABULARY, WIDTH),
    "layers": [new_layer() for _ in range(LAYERS)],
    "head": matrix(WIDTH, VOCABULARY),
}
state = jax.jit(optimizer.init)(weights)
losses = []
for count in range(STEPS):
    if count == STEPS // 2:
        failure = ask_for_too_much()
    tokens = (random.integers(VOCABULARY, size=(BATCH, 1)) + np.arange(LENGTH + 1)) % VOCABULARY
    weights, state, loss = step(weights, state, tokens)
    losses.append(loss)

result = {"platform": jax.default_backend(), "losses": [float(loss) for loss in losses]}
result["failure"] = failure
if "--look" in sys.argv:
    result["served"] = [is_served(array.unsafe_buffer_pointer()) for array in jax.live_arrays()]
    result["allocations"] = stats().allocations
    result["tagged"] = stats("jax").allocations
    result["in_use"] = stats().in_use
    result["reported_in_use"] = jax.devices()[0].memory_stats()["bytes_in_use"]
print(json.dumps(result))
