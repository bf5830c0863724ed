"""A copy stream makes each batch, and waits for the main stream only before it makes the next.
Meanwhile the main stream, which still has to read the batch, asks for more memory than before."""

import time

import torch
from staging import MIB, expect, play

source = torch.empty(2 * MIB, dtype=torch.uint8, pin_memory=True)
loader, main = torch.cuda.Stream(), torch.cuda.current_stream()


def scene(hold, size):
    for number, eighths in enumerate((6, 10, 8), 1):
        source.fill_(number)
        loader.wait_stream(main)
        with torch.cuda.stream(loader):
            batch = source.to("cuda", non_blocking=True).repeat(eighths * size // 8 // len(source))
        loader.synchronize()
        with hold(main.cuda_stream) as training:
            bounds = batch.aminmax()
            del batch
            for extra in (1, 2):
                time.sleep(0.01)
                training.step()
                torch.zeros(size * (4 * number + extra) // 4, dtype=torch.uint8, device="cuda")
        expect([bound.item() for bound in bounds], [number, number])


play(scene)
