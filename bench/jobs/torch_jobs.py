"""The PyTorch jobs: the workloads that the traces were recorded from."""

from __future__ import annotations

import importlib
import sys
import zlib
from typing import Any

import torch
import workloads
from player import Figures, Steps

LLAMA = ["transformers.models.llama.modeling_llama"]
# Imported while all processes start, and not while one of them occupies the card.
NEEDS = {
    "llm_finetune": LLAMA,
    "llm_generate": LLAMA,
    "llm_lora_checkpointed": [*LLAMA, "peft"],
    "moe_train": ["transformers.models.mixtral.modeling_mixtral"],
    "gnn_train": ["torch_geometric.nn"],
    "resnet_train": ["torchvision"],
    "detection_train": ["torchvision"],
    "model_server": ["torchvision"],
}

# cuDNN words it as finding no engine, and in some containers PyTorch fails at wording it.
FULL_CARD = ("out of memory", "ALLOC_FAILED", "unable to find an engine", "RunningProcesses")

LARGE = 1 << 20


def bits(tensor: torch.Tensor) -> bytes:
    """A large tensor is summed on the card as 64-bit words, in which every bit counts."""
    flat = tensor.detach().reshape(-1).view(torch.uint8)
    if flat.numel() > LARGE:
        flat = flat.view(torch.int64).sum()
    return bytes(flat.cpu().numpy().tobytes())


class Job:
    def __init__(self, name: str) -> None:
        self._workload = getattr(workloads, name)
        for module in NEEDS.get(name, []):
            importlib.import_module(module)

    def steps(self) -> Steps:
        workloads.seed_all(1)
        steps: Steps = self._workload()
        return steps

    def wait(self, result: Any) -> None:
        torch.cuda.synchronize()

    def fingerprint(self, result: list[torch.Tensor]) -> Figures:
        if "sluice" in sys.modules and torch.cuda.get_allocator_backend() != "sluice":
            raise RuntimeError("PyTorch is not on Sluice's own adapter")
        value = result[0].item() if result[0].numel() == 1 else None
        return {"digest": zlib.crc32(b"".join(map(bits, result))), "value": value}

    def stock_memory(self) -> Figures:
        stats = torch.cuda.memory_stats()
        return {
            "peak_in_use": stats["requested_bytes.all.peak"],
            "peak_held": stats["reserved_bytes.all.peak"],
        }

    def empty_cache(self) -> None:
        torch.cuda.synchronize()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()

    def limit_stock(self, limit: int) -> None:
        torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, torch.OutOfMemoryError) or any(t in str(error) for t in FULL_CARD)

    def libraries(self) -> dict[str, str]:
        return {"torch": torch.__version__}
