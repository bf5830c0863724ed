"""Makes a folder from which this Python can run TensorFlow on a GPU.

Usage: gpu_packages.py FOLDER

A folder that holds TensorFlow already is taken as it is, so it may be prepared on another machine.
TensorFlow is built for CUDA 12, but with that runtime it runs on CUDA 13's other libraries too, so
those of this machine are used if it has them all. FOLDER/libraries links to them by the old names.
"""

import os
import shutil
import sys
from pathlib import Path

from environments import NEWEST, RELEASES, pip_install

NEEDED = (
    "libcublas.so.12",
    "libcublasLt.so.12",
    "libcudnn.so.9",
    "libcufft.so.11",
    "libcupti.so.12",
    "libcusolver.so.11",
    "libcusparse.so.12",
    "libnvrtc.so.12",
)


def find_libraries(folder):
    """By the name that each is to be loaded under. The first of a name wins."""
    places = [place for root in (folder, *sys.path) for place in Path(root).glob("nvidia/*/lib")]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    found = {}
    for place in (*places, toolkit / "lib64", toolkit / "extras/CUPTI/lib64"):
        for library in sorted(place.glob("lib*.so.*")):
            found.setdefault(library.name, library)
    for name in NEEDED:
        stem, number = name.rsplit(".", 1)
        newer = found.get(f"{stem}.{int(number) + 1}")
        if newer:
            found.setdefault(name, newer)
    return found


def missing_libraries(folder):
    return sorted(set(NEEDED) - set(find_libraries(folder)))


def prepare(folder):
    if not (folder / "tensorflow").is_dir():
        cuda = "tensorflow[and-cuda]" if missing_libraries(folder) else "nvidia-cuda-runtime-cu12"
        pip_install(sys.executable, "--target", folder, *RELEASES[NEWEST].requirements, cuda)
    if missing := missing_libraries(folder):
        sys.exit(f"gpu_packages: neither {folder} nor this machine has {', '.join(missing)}")
    links = folder / "libraries"
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir()
    for name, library in find_libraries(folder).items():
        (links / name).symlink_to(library.resolve())


if __name__ == "__main__":
    prepare(Path(sys.argv[1]).resolve())
