"""Builds the tarball and the wheel into dist/, and checks that they need only an old glibc."""

from __future__ import annotations

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import adapters

ROOT = Path(__file__).resolve().parent.parent
TOOLCHAIN = f"-DCMAKE_TOOLCHAIN_FILE={ROOT / 'cmake/OldGlibc.cmake'}"
GLIBC = (2, 17)
# Only the adapters use the C++ runtime, and they may need no newer one than PyTorch's wheels do.
NEWEST_VERSIONS = {"GLIBC": GLIBC, "GLIBCXX": (3, 4, 22), "CXXABI": (1, 3, 11)}
ALLOWED_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d|ld-linux.*|libsluice.*")
LOADED_BY_PYTORCH = ("libc10.so", "libc10_cuda.so", "libstdc++.so.6", "libgcc_s.so.1")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def problems_of(binary: Path) -> Iterator[str]:
    headers = run("objdump", "--private-headers", binary)
    for runtime, newest in NEWEST_VERSIONS.items():
        for version in re.findall(rf"\b{runtime}_(\S+)", headers):
            if not version[0].isdigit() or tuple(map(int, version.split("."))) > newest:
                yield f"needs {runtime}_{version}"
    already_loaded = LOADED_BY_PYTORCH if binary.parent.name == "adapters" else ()
    for library in re.findall(r"NEEDED +(\S+)", headers):
        if not ALLOWED_LIBRARY.fullmatch(library) and library not in already_loaded:
            yield f"needs {library}"
    for folders in re.findall(r"R(?:UN)?PATH +(\S+)", headers):
        if not all(folder.startswith("$ORIGIN") for folder in folders.split(":")):
            yield f"cannot be moved: it looks for libraries in {folders}"


def problems_under(folder: Path) -> list[str]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    if not binaries:
        return ["there is no binary"]
    return [f"{path.relative_to(folder)} {text}" for path in binaries for text in problems_of(path)]


def check(folder: Path, what: str) -> None:
    if problems := problems_under(folder):
        sys.exit("\n  ".join([f"dist: {what} is not portable:", *problems]))


def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    return entry


def make_tarball(build: Path, scratch: Path, flags: list[str], jobs: int) -> Path:
    prefix = scratch / "prefix"
    run("cmake", "-S", ROOT, "-B", build, *flags, "-DBUILD_TESTING=OFF")
    run("cmake", "--build", build, "--parallel", str(jobs))
    run("cmake", "--install", build, "--strip", "--prefix", prefix)
    check(prefix, "the tarball")
    version = run(prefix / "bin/sluice", "--version").split()[-1]
    name = f"sluice-{version}-linux-{platform.machine()}"
    tarball = scratch / f"{name}.tar.gz"
    with tarfile.open(tarball, "w:gz") as archive:
        archive.add(prefix, name, filter=owned_by_root)
    return tarball


def make_wheel(scratch: Path, flags: list[str]) -> Path:
    python = sys.executable
    pip_wheel = [python, "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check"]
    settings = f"--config-settings=cmake.args={';'.join(flags)}"
    run(*pip_wheel, "--wheel-dir", scratch, settings, ROOT)
    (wheel,) = scratch.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch / "wheel")
    check(scratch / "wheel", "the wheel")
    tag = f"manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"
    return scratch / run(python, "-m", "wheel", "tags", "--platform-tag", tag, wheel).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder to build in")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--torch",
        nargs="*",
        choices=[*adapters.RELEASES, "ends"],
        default=[],
        help="build adapters only for these releases of PyTorch, or for the two ends of the list",
    )
    options = parser.parse_args()
    releases = adapters.ENDS if options.torch == ["ends"] else options.torch or adapters.RELEASES
    (ROOT / "dist").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        headers = options.build.resolve() / "headers"
        adapters.build(releases, headers, scratch / "adapters", options.jobs)
        flags = [TOOLCHAIN, f"-DSLUICE_ADAPTERS={scratch / 'adapters'}"]
        tarball = make_tarball(options.build, scratch, flags, options.jobs)
        for made in tarball, make_wheel(scratch, flags):
            print(shutil.copy(made, ROOT / "dist"))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stdout or ''}dist: {error}")
