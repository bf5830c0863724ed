"""Builds src/torch_shim.cpp against the installed PyTorch, without importing it, which is slow."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from worker import BenchError, one_line

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "bench/src/torch_shim.cpp"
SHARED_HEADERS = [ROOT / "bench/src/allocator.h", ROOT / "cli/replay/pass.h"]


@dataclass(frozen=True)
class Torch:
    folder: Path
    version: str


def find_torch() -> Torch:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise BenchError(f"PyTorch is not installed for {sys.executable}")
    folder = Path(spec.origin).parent
    version = runpy.run_path(str(folder / "version.py"))["__version__"]
    if not (folder / "lib/libc10_cuda.so").exists():
        raise BenchError(f"PyTorch {version} was built without CUDA")
    return Torch(folder, version)


def find_cuda_headers() -> Path:
    nvcc = shutil.which("nvcc")
    homes = [os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parents[1]]
    for home in [*homes, "/usr/local/cuda"]:
        if home and Path(home, "include/cuda_runtime_api.h").exists():
            return Path(home, "include")
    raise BenchError("PyTorch's headers need the CUDA toolkit's; set CUDA_HOME")


def compile_command(torch: Torch) -> list[str]:
    libraries = torch.folder / "lib"
    return [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *["-std=c++17", "-O2", "-shared", "-fPIC", "-Wall", "-Wextra", "-Wconversion"],
        *[f"-I{ROOT / part}" for part in ("include", "src", "cli")],
        *["-isystem", str(torch.folder / "include"), "-isystem", str(find_cuda_headers())],
        str(SOURCE),
        *[f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-Wl,-z,defs", "-lc10_cuda", "-lc10"],
    ]


def build_shim(torch: Torch, folder: Path) -> Path:
    """Returns the shim's path. It is compiled only if its inputs have changed."""
    command = compile_command(torch)
    inputs = [torch.version, *command, *(path.read_text() for path in [SOURCE, *SHARED_HEADERS])]
    shim = folder / f"torch_shim-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}.so"
    if shim.exists():
        return shim
    unfinished = shim.with_suffix(".part")
    try:
        subprocess.run([*command, "-o", unfinished], check=True, capture_output=True, text=True)
    except OSError as error:
        raise BenchError(f"cannot run the C++ compiler: {error}") from error
    except subprocess.CalledProcessError as error:
        raise BenchError(f"cannot build the PyTorch shim: {one_line(error.stderr)}") from error
    return unfinished.rename(shim)
