"""Makes one array of three numbers, and shows how much of the card that took."""

import argparse
import importlib
from collections.abc import Callable
from typing import Any

import card

FRAMEWORKS: dict[str, Callable[[Any], Any]] = {
    "torch": lambda torch: torch.ones(3, device="cuda"),
    "jax": lambda jax: jax.numpy.ones(3).block_until_ready(),
    "cupy": lambda cupy: cupy.asarray([1.0, 1.0, 1.0]),
    "numba.cuda": lambda cuda: cuda.device_array(3),
    "tensorflow": lambda tensorflow: tensorflow.ones(3) + 1,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("framework", choices=FRAMEWORKS)
name = parser.parse_args().framework
array = FRAMEWORKS[name](importlib.import_module(name))
print(f"{card.taken()} of {card.FREE_AT_START / card.GIB:.0f}")
