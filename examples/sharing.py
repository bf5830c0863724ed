"""JAX, PyTorch and CuPy take turns to use 60% of the card, and nobody empties a cache."""

from collections.abc import Callable
from typing import Any

import card
import cupy
import jax
import torch

ROUNDS = 3
SHAPE = (int(0.6 * card.FREE_AT_START) >> 22, 1 << 20)  # of 4-byte numbers

ZEROS: dict[str, Callable[[], Any]] = {
    "JAX": lambda: jax.numpy.zeros(SHAPE, "float32").block_until_ready(),
    "PyTorch": lambda: torch.zeros(SHAPE, device="cuda"),
    "CuPy": lambda: cupy.zeros(SHAPE, "float32"),
}


def turn(name: str) -> str:
    try:
        ZEROS[name]()
    except (torch.OutOfMemoryError, cupy.cuda.memory.OutOfMemoryError):
        return f"{name} out of memory"
    torch.cuda.synchronize()
    return f"{name} ran"


for number in range(1, ROUNDS + 1):
    print(f"round {number}: {', '.join(map(turn, ZEROS))}; {card.taken()} taken")
