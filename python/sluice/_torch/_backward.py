"""Runs each backward pass under the tag of the thread that starts it."""

from __future__ import annotations

import ctypes
from typing import Any

import torch


def carry_tags(adapter: ctypes.CDLL) -> None:
    begin, end = adapter.sluice_torch_begin_backward, adapter.sluice_torch_end_backward
    begin.restype, end.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    original = torch.autograd._engine_run_backward

    def run_backward(*args: Any, **kwargs: Any) -> Any:
        begun = begin()
        try:
            return original(*args, **kwargs)
        finally:
            end(begun)

    # torch.compile must pass over this frame, as it does over PyTorch's own.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
    frames.set_code_exec_strategy(run_backward.__code__, skip)
    torch.autograd._engine_run_backward = run_backward
