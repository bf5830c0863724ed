"""Upscales video in batches of changing size, on a card with 5% more than the largest one needs."""

import random
from collections import deque

import card
import torch
from torch import nn

BATCHES, LARGEST_BATCH = 40, 8

card.shrink_to(8 * card.GIB)  # a small card from the start; it is cut to size below
torch.set_grad_enabled(False)
layers = nn.ModuleList(nn.Conv2d(8 + 32 * i, 32 if i < 4 else 48, 3, padding=1) for i in range(5))
layers.to("cuda", torch.half, memory_format=torch.channels_last)
awaiting_encoder: deque[torch.Tensor] = deque(maxlen=12)


def upscale(count: int) -> None:
    """From 720p, to four times as wide and high."""
    seen = [torch.rand(count, 720, 1280, 8, device="cuda", dtype=torch.half).permute(0, 3, 1, 2)]
    for layer in layers:
        seen.append(layer(torch.cat(seen, 1)).relu_())
    for frame in nn.functional.pixel_shuffle(seen[-1], 4):
        awaiting_encoder.append((frame.clamp(0, 1) * 255).byte())


for _ in range(3):
    upscale(LARGEST_BATCH)
needed = torch.cuda.max_memory_allocated()
awaiting_encoder.clear()
torch.cuda.empty_cache()
card.shrink_to(int(needed * 1.05))
print(f"the largest batch needs {needed / card.GIB:.2f} GiB; {card.free() / card.GIB:.2f} are free")

counts = random.Random(1).choices(range(1, LARGEST_BATCH + 1), k=BATCHES)
done = 0
try:
    for count in counts:
        upscale(count)
        done += count
    torch.cuda.synchronize()
    print(f"upscaled all {done} frames")
except torch.OutOfMemoryError:
    print(f"out of memory after {done} of {sum(counts)} frames")
