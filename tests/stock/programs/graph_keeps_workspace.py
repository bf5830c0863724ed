"""PyTorch drops cuBLAS's workspace while a graph still writes to it, and so might a program drop a
buffer of its own. Stock keeps both for their stream, on which nothing else is allocated."""

import time

import torch
from staging import BLOCK, MIB, expect, passed

DEPTH = 1 << 16  # so that cuBLAS splits the sum, and adds up the parts in its workspace

captured, other = torch.cuda.Stream(), torch.cuda.Stream()
matrix = torch.ones(32, DEPTH, device="cuda")
torch.cuda.synchronize()
with torch.cuda.stream(captured):
    product = matrix @ matrix.T
    with_workspace = torch.cuda.memory_allocated()
    buffer = torch.zeros(BLOCK, dtype=torch.uint8, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph, stream=captured):
    torch.mm(matrix, matrix.T, out=product)
    buffer.fill_(1)

del buffer
torch._C._cuda_clearCublasWorkspaces()
assert torch.cuda.memory_allocated() < with_workspace - MIB, "there was no workspace to drop"
torch.cuda.synchronize()

bystanders = []
with torch.cuda.stream(other):
    for size in (*[8 * MIB] * 8, BLOCK, 2 * BLOCK):
        bystanders.append(torch.full((size,), 9, dtype=torch.uint8, device="cuda"))
        time.sleep(0.002)
    product.zero_()
    graph.replay()
    expect({bound.item() for each in bystanders for bound in each.aminmax()}, {9})
    expect([bound.item() for bound in product.aminmax()], [DEPTH, DEPTH])
passed()
