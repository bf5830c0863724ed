"""The JAX jobs: training a transformer, and a loop of small eager operations."""

from __future__ import annotations

import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np  # type: ignore[import-not-found, unused-ignore]
from player import Figures, Steps

LAYERS, WIDTH, HEADS, WORDS = 6, 512, 8, 4096
BATCH, LENGTH = 8, 512
STEPS = 24
# A step is several updates, so that dispatch runs ahead of the GPU as it does in a real loop.
UPDATES_PER_STEP = 5
EAGER_ROUNDS_PER_STEP = 50

Tree = Any


def make_weights(key: Any) -> Tree:
    keys = iter(jax.random.split(key, 3 + 4 * LAYERS))

    def matrix(rows: int, columns: int) -> Any:
        return jax.random.normal(next(keys), (rows, columns)) * 0.02

    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    return {
        "words": matrix(WORDS, WIDTH),
        "places": matrix(LENGTH, WIDTH),
        "layers": [[matrix(*shape) for shape in shapes] for _ in range(LAYERS)],
        "head": matrix(WIDTH, WORDS),
    }


def attend(mixed: Any) -> Any:
    query, key, value = jnp.split(mixed.reshape(BATCH, LENGTH, 3 * HEADS, -1), 3, axis=2)
    scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) / (WIDTH // HEADS) ** 0.5
    weights = jax.nn.softmax(jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -1e9))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(BATCH, LENGTH, WIDTH)


def loss_of(weights: Tree, text: Any) -> Any:
    # A product in place of a look-up: its gradient needs no atomic additions, and so repeats.
    words = jax.nn.one_hot(text, WORDS)
    x = words[:, :-1] @ weights["words"] + weights["places"]
    for mix, merge, widen, narrow in weights["layers"]:
        x += attend(jax.nn.standardize(x) @ mix) @ merge
        x += jax.nn.gelu(jax.nn.standardize(x) @ widen) @ narrow
    guesses = jax.nn.log_softmax(jax.nn.standardize(x) @ weights["head"])
    return -(guesses * words[:, 1:]).sum(-1).mean()


def adam_update(state: Tree, text: Any) -> tuple[Tree, Any]:
    weights, mean, square = state
    loss, gradient = jax.value_and_grad(loss_of)(weights, text)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
    square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, square, gradient)
    weights = jax.tree.map(lambda w, m, s: w - 1e-4 * m / (s**0.5 + 1e-8), weights, mean, square)
    return (weights, mean, square), loss


update = jax.jit(adam_update)


def jax_train() -> Steps:
    weights = make_weights(jax.random.key(1))
    zeros = jax.tree.map(jnp.zeros_like, weights)
    state = (weights, zeros, zeros)
    del weights, zeros
    random = np.random.default_rng(1)
    for _ in range(STEPS):
        for _ in range(UPDATES_PER_STEP):
            text = random.zipf(1.3, (BATCH, LENGTH + 1)) % WORDS
            state, loss = update(state, text.astype(np.int32))
        yield loss


def jax_eager() -> Steps:
    # Stands for a loaded model. Without it, 3% above the peak would be less than a page.
    resident = jnp.ones(1 << 28)
    x, y = jax.random.normal(jax.random.key(1), (2, 64, 64))
    for _ in range(STEPS):
        for _ in range(EAGER_ROUNDS_PER_STEP):
            x = jnp.tanh(x * y + y) - x / 2
        yield x.sum()
    del resident


JOBS = {"jax_train": jax_train, "jax_eager": jax_eager}


class Job:
    def __init__(self, name: str) -> None:
        self.steps = JOBS[name]
        self._peak_in_arrays = 0

    def wait(self, result: Any) -> None:
        result.block_until_ready()

    def fingerprint(self, result: Any) -> Figures:
        in_arrays = sum(array.nbytes for array in jax.live_arrays())
        self._peak_in_arrays = max(self._peak_in_arrays, in_arrays)
        return {"digest": zlib.crc32(np.asarray(result).tobytes()), "value": float(result)}

    def stock_memory(self) -> Figures:
        """JAX's own peak in use would include what only the process that autotunes needs."""
        held = jax.devices("gpu")[0].memory_stats().get("peak_pool_bytes")
        return {"peak_in_use": self._peak_in_arrays, "peak_held": held}

    def empty_cache(self) -> None:
        """JAX has no such call."""

    def libraries(self) -> dict[str, str]:
        return {"jax": jax.__version__}
