"""The process that runs jobs under a limit for spill.py, on one route. It talks as player.py does.

usage: spill_player.py launched|installed|stock
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch_jobs
import torchvision
import workloads
from offloading import Offloading
from player import Figures, Player, Sluice, Steps, Stock, serve


class Job(torch_jobs.Job):
    """Each of its jobs repeats one step without end."""

    def __init__(self) -> None:
        importlib.import_module(*torch_jobs.LLAMA)
        self.batch_scale = 1.0
        self._offloaded = 0

    def choose(self, name: str, offloaded: int) -> None:
        """So many bytes are offloaded by hand."""
        self._workload, self._offloaded = getattr(self, name), offloaded

    def _train(
        self, model: torch.nn.Module, make_optimizer: Callable[..., Any], loss_of: Callable[[], Any]
    ) -> Steps:
        by_hand = Offloading(model, make_optimizer, self._offloaded)
        while True:
            with torch.autocast("cuda", torch.bfloat16), by_hand.saving():
                loss = loss_of()
            loss.backward()
            by_hand.step()
            yield [loss]

    def _train_llama(self, fused: bool | None) -> Steps:
        model = workloads.llama()
        return self._train(
            model,
            lambda weights: torch.optim.AdamW(weights, lr=1e-5, fused=fused),
            lambda: workloads.lm_loss(model, round(8 * self.batch_scale), 1024, 1024),
        )

    def llama_fused(self) -> Steps:
        return self._train_llama(True)

    def llama_foreach(self) -> Steps:
        return self._train_llama(None)

    def resnet(self) -> Steps:
        with torch.device("cuda"):
            model = torchvision.models.resnet50()
        return self._train(
            model,
            lambda weights: torch.optim.SGD(weights, 1e-4, 0.9),
            lambda: model(torch.randn(256, 3, 224, 224, device="cuda")).square().mean(),
        )

    def encoder(self) -> Steps:
        layers = [
            torch.nn.TransformerEncoderLayer(1536, 12, 6144, 0.0, batch_first=True, device="cuda")
            for _ in range(24)
        ]
        model = torch.nn.Sequential(*layers)
        return self._train(
            model,
            lambda weights: torch.optim.AdamW(weights, lr=1e-5, fused=True),
            lambda: model(torch.randn(12, 512, 1536, device="cuda")).square().mean(),
        )

    def generate(self) -> Steps:
        torch.set_default_dtype(torch.bfloat16)
        model = workloads.llama(4096, 12).eval()
        torch.set_default_dtype(torch.float32)
        prompts = workloads.tokens(8, 16)
        options = {"max_new_tokens": 8, "min_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
        while True:
            yield [model.generate(prompts, **options)]


class SpillPlayer(Player):
    def __init__(self, route: str) -> None:
        if route == "installed":
            importlib.import_module("sluice").install()
        self._jobs = Job()
        super().__init__(self._jobs, Stock(self._jobs) if route == "stock" else Sluice(self._jobs))
        gc.freeze()

    def choose(self, name: str, offloaded: int) -> Figures:
        self.start_over()
        torch.cuda.reset_peak_memory_stats()
        self._jobs.choose(name, offloaded)
        return {}

    def scale_batch(self, scale: float) -> Figures:
        self._jobs.batch_scale = scale
        return {}

    def link(self) -> Figures:
        """The nanoseconds that a GiB takes to the host, and back."""
        on_card = torch.empty(1 << 28, dtype=torch.uint8, device="cuda")
        on_host = torch.empty_like(on_card, device="cpu", pin_memory=True)
        copies = {"out": partial(on_host.copy_, on_card), "in": partial(on_card.copy_, on_host)}
        return {way: 4e9 * min(timeit.repeat(copy, number=1)) for way, copy in copies.items()}

    def launch(self) -> Figures:
        """The nanoseconds that it takes to queue a kernel which does next to nothing."""
        count = 2000
        seconds = timeit.timeit(torch.empty(1, device="cuda").neg_, number=count)
        torch.cuda.synchronize()
        return {"ns": 1e9 * seconds / count}

    def gate(self) -> Figures:
        """Only under the launcher."""
        program = ctypes.CDLL(None)
        counts = {
            "launches": program.sluice_preload_gated_launches,
            "live_moves": program.sluice_preload_gate_moves,
        }
        for count in counts.values():
            count.restype = ctypes.c_uint64
        return {name: count() for name, count in counts.items()}


if __name__ == "__main__":
    serve(SpillPlayer)
