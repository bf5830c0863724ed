"""Graphs that share a pool but are captured on different streams may be replayed in any order,
since one's result never lies on the other's scratch."""

import torch
from staging import BLOCK, expect, passed

seed = torch.full((BLOCK,), 2, dtype=torch.uint8, device="cuda")
(seed + 1).max()  # loads the kernels
with_scratch, with_result = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
with torch.cuda.graph(with_scratch, stream=torch.cuda.Stream()):
    highest = (seed + 1).max()
with torch.cuda.graph(with_result, pool=with_scratch.pool(), stream=torch.cuda.Stream()):
    result = seed + 3

with_result.replay()
with_scratch.replay()
expect([value.item() for value in (highest, *result.aminmax())], [3, 5, 5])
passed()
