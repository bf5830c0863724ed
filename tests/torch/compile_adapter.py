"""Compiles the PyTorch adapter against the oldest and newest releases that it claims, and the one
that the GPU tests use, and lints it against that one. It needs no GPU and no PyTorch.

Usage: compile_adapter.py FOLDER [RELEASE...]    FOLDER keeps the headers between runs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python/sluice/_torch"))

import _build  # noqa: E402 (the package around it needs the built library)

LINTED = "2.11"
CLAIMED = [".".join(map(str, release)) for release in (_build.OLDEST, _build.NEWEST)]
CUDA = ("nvidia-cuda-runtime==13.0.96", "nvidia-cuda-crt==13.0.88")
WARNINGS = ("-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror")
NOT_CHECKED = (
    "bugprone-suspicious-include",  # the sources are compiled as one unit
    "clang-analyzer-*",  # it looks only at the main file
    "misc-non-private-member-variables-in-classes",
    "performance-unnecessary-value-param",  # it crashes on PyTorch's hash map
    "readability-implicit-bool-conversion",  # as in the C
)
TIDY = (
    "--quiet",
    f"--config-file={ROOT}/.clang-tidy",
    "--header-filter=_torch/adapter/",
    "--checks=" + ",".join(f"-{check}" for check in NOT_CHECKED),
)


def fetch_headers(folder, requirements, platform, prefixes):
    if folder.is_dir():
        return folder
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
        target = ["--only-binary=:all:", "--python-version=3.12", f"--platform={platform}"]
        subprocess.run([*pip, *target, *requirements], check=True)
        for path in Path(scratch).glob("*.whl"):
            with zipfile.ZipFile(path) as wheel:
                names = [name for name in wheel.namelist() if name.startswith(prefixes)]
                wheel.extractall(Path(scratch, "unpacked"), names)
        Path(scratch, "unpacked").rename(folder)
    return folder


def commands_for(release, folder, cuda, source):
    # The wheel for macOS is a fifth of the size, and lacks only one generated header of macros.
    unpacked = fetch_headers(
        folder / release,
        [f"torch=={release}.0"],
        "macosx_15_0_arm64",
        ("torch/include/c10/", "torch/include/torch/headeronly/"),
    )
    flags = _build.Torch(unpacked / "torch", release).compiler_flags(ROOT / "include", [cuda])
    flags += ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    yield [*_build.find_compiler(), *flags, *WARNINGS, "-fsyntax-only", source]
    if release == LINTED:
        tidy = shutil.which("clang-tidy", path=f"{ROOT}/.venv/bin:{os.environ['PATH']}")
        yield [tidy or "clang-tidy", *TIDY, source, "--", *flags]


def main(folder, *releases):
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    cuda = fetch_headers(folder / "cuda", CUDA, "manylinux2014_x86_64", "nvidia/cu13/include/")
    source = folder / "adapter.cpp"
    source.write_text(_build.translation_unit())

    def passes(release):
        commands = commands_for(release, folder, cuda / "nvidia/cu13/include", source)
        passed = all(subprocess.run(each, check=False).returncode == 0 for each in commands)
        print(f"PyTorch {release}: {'passed' if passed else 'FAILED'}", flush=True)
        return passed

    with ThreadPoolExecutor(2) as pool:
        return 0 if all(list(pool.map(passes, releases or [LINTED, *CLAIMED]))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
