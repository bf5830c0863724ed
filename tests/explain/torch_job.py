"""Trains a small transformer for a few steps, on batches of changing length."""

import torch
from counters import print_peak

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda()
for length in (256, 448, 128, 512, 320, 500):
    loss = model(torch.randn(12, length, 1024, device="cuda")).square().mean()
    loss.backward()
    for weights in model.parameters():  # by hand, as torch.optim takes seconds to load
        weights.data -= 1e-3 * weights.grad
    model.zero_grad()
assert loss.isfinite()
print_peak()
