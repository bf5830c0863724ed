"""Trains a small perceptron for a few steps, on batches of two sizes."""

import jax
import jax.numpy as jnp
from counters import print_peak


def loss_of(weights, batch):
    for layer in weights:
        batch = jnp.tanh(batch @ layer)
    return jnp.mean(batch**2)


@jax.jit
def step(weights, batch):
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return [w - 0.01 * g for w, g in zip(weights, gradients)], loss


assert jax.default_backend() == "gpu"
weights = [jnp.full((4096, 4096), 1e-4) for _ in range(4)]
for rows in (8192, 16384, 8192, 16384, 16384, 8192):
    weights, loss = step(weights, jnp.ones((rows, 4096)))
    assert jnp.isfinite(loss)
print_peak()
