"""One of the processes that share.py puts on a card. Each line of its input is a JSON list, with a
method's name and arguments, and gets a line back with the seconds that it took, or null if it ran
out of memory. It ends with a failure if it reads a wrong weight.

usage: share_player.py BYTES, which its shares are of; 0 is the whole card
"""

from __future__ import annotations

import json
import os
import sys
import time

import torch

WIDTH = 8192
LAYER_BYTES = 4 * WIDTH * WIDTH
VALUES = 16  # all of a layer's weights have one value, and sums of these are exact


class Server:
    def __init__(self, card: int) -> None:
        self.card = card or torch.cuda.mem_get_info()[1]
        self._layers: list[torch.Tensor] = []
        self._rows = torch.ones(16, WIDTH, device="cuda")
        (self._rows @ self._rows.T).sum().item()  # cuBLAS starts while the card has room

    def _depth(self, share: float) -> range:
        return range(int(share * self.card / LAYER_BYTES))

    def take(self, share: float) -> None:
        """One tensor, until `unload`."""
        self._layers = [torch.empty(int(share * self.card), dtype=torch.uint8, device="cuda")]

    def load(self, share: float) -> None:
        self._layers = [self._layer(number, "cuda") for number in self._depth(share)]

    def unload(self, empties_cache: bool) -> None:
        self._layers = []
        if empties_cache:
            torch.cuda.empty_cache()

    def _layer(self, number: int, device: str) -> torch.Tensor:
        return torch.full((WIDTH, WIDTH), 1.0 + number % VALUES, device=device)

    def save(self, folder: str) -> None:
        """Equal layers share a file, so the page cache surely holds them all."""
        for number in range(VALUES):
            torch.save(self._layer(number, "cpu"), f"{folder}/{number}")

    def read(self, share: float, folder: str) -> None:
        files = (f"{folder}/{number % VALUES}" for number in self._depth(share))
        self._layers = [torch.load(file, mmap=True).to("cuda") for file in files]

    def serve(self, requests: int) -> None:
        for _ in range(requests):
            wrong = sum(
                (self._rows @ layer != WIDTH * (1 + number % VALUES)).sum()
                for number, layer in enumerate(self._layers)
            )
            if wrong:
                sys.exit("a weight is wrong")


def main() -> None:
    server = Server(int(sys.argv[1]))
    print(json.dumps({"pid": os.getpid(), "card": server.card}), flush=True)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        began = time.perf_counter()
        try:
            getattr(server, method)(*arguments)
            torch.cuda.synchronize()
            print(time.perf_counter() - began, flush=True)
        except torch.OutOfMemoryError:
            print("null", flush=True)


if __name__ == "__main__":
    main()
