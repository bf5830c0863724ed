"""FSDP2's gradients belong to its reduce-scatter stream. The optimizer reads them on the default
one, and zero_grad frees them with no record_stream. Then a larger batch needs their pages."""

import torch
import torch.testing._internal.distributed.fake_pg  # one rank, with no sockets
from staging import expect, play
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

DEPTH = 3


class Shift(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.zeros(features, device="cuda"))

    def forward(self, rows):
        return rows + self.bias


def scene(hold, size):
    features = size // 16
    model = torch.nn.Sequential(*(Shift(features) for _ in range(DEPTH)))
    for part in (*model, model):
        fully_shard(part, mesh=mesh)
    biases = list(model.parameters())
    optimizer = torch.optim.SGD(biases, lr=1)
    rows = torch.zeros(12, features, device="cuda")
    model(rows[:2]).sum().backward()  # each gradient is the number of rows
    torch.cuda.synchronize()
    with hold(torch.cuda.current_stream().cuda_stream) as optimizer_is_slow:
        optimizer.step()
        optimizer.zero_grad()
        optimizer_is_slow.step()
        output = model(rows)
    expect([bound.item() for bound in output.detach().aminmax()], [-2 * DEPTH] * 2)
    for bias in biases:
        expect([bound.item() for bound in bias.detach().to_local().aminmax()], [-2, -2])


torch.cuda.set_device(0)
torch.distributed.init_process_group(
    "fake", rank=0, world_size=1, store=torch.distributed.HashStore()
)
mesh = init_device_mesh("cuda", (1,))
play(scene)
