"""Trains a small model with the framework that is named, and prints Sluice's peak in use."""

import random
import sys

import sluice


def train_with_torch():
    import torch

    torch.manual_seed(1)
    lengths = random.Random(1)
    with sluice.tag("weights"):
        layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, device="cuda")
        model = torch.nn.TransformerEncoder(layer, 8)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    for _ in range(14):
        with sluice.tag("forward"):
            batch = torch.randn(8, lengths.randrange(100, 400), 768, device="cuda")
            loss = model(batch).square().mean()
        with sluice.tag("backward"):
            loss.backward()
        with sluice.tag("optimizer"):
            optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()


def train_with_jax():
    import jax

    def loss(weights, batch):
        for each in weights:
            batch = jax.numpy.tanh(batch @ each)
        return (batch * batch).mean()

    @jax.jit
    def step(weights, batch):
        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights, batch))]

    weights = [jax.numpy.full((4096, 4096), 0.001 * (i + 1)) for i in range(6)]
    for rows in (2000, 5000) * 5:
        weights = jax.block_until_ready(step(weights, jax.numpy.ones((rows, 4096))))


{"torch": train_with_torch, "jax": train_with_jax}[sys.argv[1]]()
print(sluice.stats().peak_in_use)
