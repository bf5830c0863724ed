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

ROOT = Path(__file__).resolve().parent.parent
TOOLCHAIN = f"-DCMAKE_TOOLCHAIN_FILE={ROOT / 'cmake/OldGlibc.cmake'}"
GLIBC = (2, 17)
ALLOWED_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d|ld-linux.*|libsluice.*")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def problems_of(binary: Path) -> Iterator[str]:
    headers = run("objdump", "--private-headers", binary)
    for version in re.findall(r"\bGLIBC_(\S+)", headers):
        if not version[0].isdigit() or tuple(map(int, version.split("."))) > GLIBC:
            yield f"needs GLIBC_{version}"
    for library in re.findall(r"NEEDED +(\S+)", headers):
        if not ALLOWED_LIBRARY.fullmatch(library):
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


def make_tarball(build: Path, scratch: Path, jobs: str) -> Path:
    prefix = scratch / "prefix"
    run("cmake", "-S", ROOT, "-B", build, TOOLCHAIN, "-DBUILD_TESTING=OFF")
    run("cmake", "--build", build, "--parallel", jobs)
    run("cmake", "--install", build, "--strip", "--prefix", prefix)
    check(prefix, "the tarball")
    version = run(prefix / "bin/sluice", "--version").split()[-1]
    name = f"sluice-{version}-linux-{platform.machine()}"
    tarball = scratch / f"{name}.tar.gz"
    with tarfile.open(tarball, "w:gz") as archive:
        archive.add(prefix, name, filter=owned_by_root)
    return tarball


def make_wheel(scratch: Path) -> Path:
    python = sys.executable
    pip_wheel = [python, "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check"]
    run(*pip_wheel, "--wheel-dir", scratch, f"--config-settings=cmake.args={TOOLCHAIN}", ROOT)
    (wheel,) = scratch.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch / "wheel")
    check(scratch / "wheel", "the wheel")
    tag = f"manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"
    return scratch / run(python, "-m", "wheel", "tags", "--platform-tag", tag, wheel).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder to build in")
    parser.add_argument("--jobs", default="1")
    options = parser.parse_args()
    (ROOT / "dist").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for made in make_tarball(options.build, scratch, options.jobs), make_wheel(scratch):
            print(shutil.copy(made, ROOT / "dist"))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stdout}dist: {error}")
