"""Fetches PyTorch's and CuPy's own tests, and torch_memory_saver. The folder can then be taken to a
machine with no network.

Usage: fetch.py FOLDER    PyTorch's come from apt's Debian mirror, or else from $DEBIAN_MIRROR.
"""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

DEBIAN_SUITE = "trixie"
DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
PYTORCH_FILES = r"test/(test_cuda\.py|test_multiprocessing\.py)"
CUPY = "cupy==14.2.0"
CUPY_FILES = (
    r"(pyproject\.toml|tests/cupy_tests/"
    r"(__init__\.py|cuda_tests/.*\.py|fft_tests/(__init__|test_fft)\.py))"
)
MEMORY_SAVER = "torch-memory-saver==0.0.10"
PIP = (sys.executable, "-m", "pip", "--quiet")


def unpack(archive, pattern, folder):
    """Writes the files whose path below the top folder matches, under the pattern's first group."""
    with tarfile.open(archive, "r|*") as members:
        for member in members:
            found = re.fullmatch(f"[^/]+/{pattern}", member.name)
            if found and member.isfile() and ".." not in member.name:
                path = folder / found[1]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(members.extractfile(member).read())


def debian_mirror():
    if mirror := os.environ.get("DEBIAN_MIRROR"):
        return mirror
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split()
    if not mirrors:
        sys.exit("fetch: apt knows no Debian mirror; run apt-get update, or set DEBIAN_MIRROR")
    return mirrors[0]


def fetch_pytorch(folder, scratch):
    """apt gets sources and lists of its own, so this needs no root and changes no setting."""
    for name in ("lists/partial", "parts"):
        (scratch / name).mkdir(parents=True)
    source = f"deb-src [signed-by={DEBIAN_KEYS}] {debian_mirror()} {DEBIAN_SUITE} main\n"
    (scratch / "sources.list").write_text(source)
    apt = [
        *("apt-get", "-qq", f"-oDir::Cache={scratch}", f"-oDir::State::Lists={scratch}/lists"),
        f"-oDir::Etc::SourceList={scratch}/sources.list",
        f"-oDir::Etc::SourceParts={scratch}/parts",
    ]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "source", "--download-only", "pytorch"], cwd=scratch, check=True)
    (archive,) = scratch.glob("pytorch_*.orig.tar.*z")
    unpack(archive, PYTORCH_FILES, folder)
    # Later releases of PyTorch have dropped this constant, which is false on Linux.
    for path in folder.glob("*.py"):
        text = path.read_text().replace("    NO_MULTIPROCESSING_SPAWN,\n", "", 1)
        path.write_text(text.replace("NO_MULTIPROCESSING_SPAWN", "False"))
    (folder / "pyproject.toml").write_text("[tool.pytest.ini_options]\n")
    subprocess.run([*PIP, "install", "--no-deps", "--target", folder, "expecttest"], check=True)


def fetch_cupy(folder, scratch):
    # pip runs the package's setup.py, which without the variable would look for CUDA.
    subprocess.run(
        [*PIP, "download", "--no-deps", "--no-binary=cupy", "--dest", scratch, CUPY],
        env={**os.environ, "CUPY_INSTALL_USE_STUB": "1"},
        check=True,
    )
    (archive,) = scratch.glob("cupy-*.tar.gz")
    unpack(archive, CUPY_FILES, folder)


def fetch_memory_saver(folder, _scratch):
    subprocess.run([*PIP, "install", "--no-deps", "--target", folder, MEMORY_SAVER], check=True)


FETCHERS = {"pytorch": fetch_pytorch, "cupy": fetch_cupy, "memory_saver": fetch_memory_saver}


def main(folder):
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for name, fetch in FETCHERS.items():
        if not (folder / name).is_dir():
            print(f"fetch: {name}", flush=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                fetch(Path(scratch, "unpacked"), Path(scratch))
                Path(scratch, "unpacked").rename(folder / name)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
