"""Loads, serves and unloads models beside one that stays, and shows what the driver sees."""

import time

import card
import torch
from torch import nn

torch.set_grad_enabled(False)


def load(width: int, depth: int) -> nn.Module:
    return nn.Sequential(*(nn.Linear(width, width, device="cuda") for _ in range(depth)))


def serve(model: nn.Module) -> float:
    return float(model(torch.randn(64, model[0].in_features, device="cuda")).sum())


resident = load(2048, 8)
serve(resident)
print(f"one model that stays: {card.taken()}")

for width, depth in [(4096, 32), (8192, 16), (12288, 10)]:
    guest = load(width, depth)
    serve(guest)
    print(f"with a model of {4 * width * width * depth / card.GIB:.2f} GiB: {card.taken()}")
    del guest

time.sleep(1.5)
print(f"1.5 s after the last was unloaded: {card.taken()}")
torch.cuda.empty_cache()
print(f"after empty_cache(): {card.taken()}")
