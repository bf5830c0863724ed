"""Real frameworks whose jobs are larger than the limit, on a real GPU."""

import importlib.util

import gate_count
import pytest
import same_bits
from isolation import REAL

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("framework", ["jax", "cupy"])
def test_training_gives_stocks_bits_with_a_third_spilled(framework):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    same_bits.check(framework, REAL, only_on_stock={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})


def test_the_gate_sees_every_launch_of_jax(tmp_path):
    if not all(map(importlib.util.find_spec, ("jax", "torch"))):
        pytest.skip("it needs JAX, and PyTorch's profiler")
    gate_count.check("jax", REAL, tmp_path)
