"""Tells `sluice doctor` how PyTorch will reach Sluice, without importing it."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path

from .. import _paths
from . import _build


def _installed() -> _build.Torch:
    found = importlib.metadata.distribution("torch")
    folder = Path(str(found.locate_file("torch")))
    if (folder / "version.py").exists():
        return _build.Torch.read(folder)
    return _build.Torch(folder, found.version, cuda="unknown")  # an editable build lies elsewhere


def main() -> None:
    """Prints a verdict, which cli/doctor/pytorch.c reads, and then its details, a line each."""
    torch = _installed()
    if not torch.cuda:
        print("no CUDA")
        return
    try:
        origin = _build.Build(torch, _paths.INCLUDE_DIR, _paths.LIB_DIR).forecast()
    except _build.BuildError as error:
        print("no adapter", error.cause, error.fix, sep="\n")
    else:
        print("adapter", origin, sep="\n")
