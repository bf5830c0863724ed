"""Compiles and runs the programs beside this file, and those in docs/cpp.md."""

import importlib.util
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from built import BUILD, ROOT

HERE = Path(__file__).resolve().parent
LIBRARIES = BUILD / "lib"
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Werror"]
SIMULATED = [f"-I{ROOT / 'src'}", f"-I{ROOT / 'sim'}", "-lsluice_sim"]
BUFFER_EXAMPLE, THRUST_EXAMPLE, RMM_EXAMPLE = re.findall(
    r"```cpp\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.DOTALL
)


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def toolkit():
    return Path(tool("nvcc")).resolve().parents[1]


def package(name):
    spec = importlib.util.find_spec(name) or pytest.skip(f"{name} is not installed")
    return Path(spec.origin).parent


def rmm_flags():
    rmm, logger, cuda = package("librmm"), package("rapids_logger"), toolkit()
    headers = [rmm / "include/rapids", rmm / "include", logger / "include", cuda / "include"]
    folders = [rmm / "lib64", logger / "lib64", cuda / "lib64"]
    return [
        *["-std=c++17", *STRICT, *(f"-isystem{folder}" for folder in headers)],
        *[f"{flag}{folder}" for folder in folders for flag in ("-L", "-Wl,-rpath,")],
        *["-Wl,--no-as-needed", "-lrmm", "-lrapids_logger", "-lcudart_static", "-ldl", "-lrt"],
    ]


def succeed(command, **variables):
    done = subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run(folder, compiler, source, flags, driver="sim"):
    program = folder / source.stem
    linking = [f"-L{LIBRARIES}", "-lsluice", "-Xlinker", f"-rpath={LIBRARIES}"]
    succeed([tool(compiler), f"-I{ROOT / 'include'}", source, *flags, *linking, "-o", program])
    return succeed([program], SLUICE=f"driver={driver},limit=64MiB", SLUICE_SIM="devices=2")


def written(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    "flags", [["-std=c++11"], ["-std=c++17", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]], ids=str
)
def test_buffer(tmp_path, flags):
    run(tmp_path, "c++", HERE / "buffer.cpp", [*flags, *STRICT, *SIMULATED])


def test_buffer_example(tmp_path):
    source = written(tmp_path / "example.cpp", BUFFER_EXAMPLE)
    assert run(tmp_path, "c++", source, STRICT) == "1048576 bytes\n"


def test_resource_with_the_toolkits_libcudacxx(tmp_path):
    headers = [f"-isystem{toolkit() / folder}" for folder in ("include/cccl", "include")]
    flags = ["-std=c++17", "-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE", *headers]
    run(tmp_path, "c++", HERE / "resource.cpp", [*flags, *STRICT, *SIMULATED])


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    """Compiling takes far longer than running, so all programs go side by side."""
    folder = tmp_path_factory.mktemp("cpp")

    def with_thrust(source, *flags):
        strict = ["-arch=native", "-Werror=all-warnings", *flags]
        return run(folder, "nvcc", source, strict, "libcuda.so.1")

    def with_rmm(source):
        return run(folder, "c++", source, rmm_flags(), "libcuda.so.1")

    def with_rmms_libcudacxx():
        flags = [flag for flag in rmm_flags() if not flag.startswith("-l")]
        return run(folder, "c++", HERE / "resource.cpp", [*flags, *SIMULATED])

    per_thread = written(folder / "per_thread.cu", f'#include "{HERE / "thrust.cu"}"')
    with ThreadPoolExecutor() as threads:
        yield {
            "thrust": threads.submit(with_thrust, HERE / "thrust.cu"),
            "thrust per thread": threads.submit(
                with_thrust, per_thread, "-default-stream=per-thread"
            ),
            "thrust example": threads.submit(with_thrust, written(folder / "a.cu", THRUST_EXAMPLE)),
            "rmm": threads.submit(with_rmm, HERE / "rmm.cpp"),
            "rmm example": threads.submit(with_rmm, written(folder / "b.cpp", RMM_EXAMPLE)),
            "rmm's libcu++": threads.submit(with_rmms_libcudacxx),
        }


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("program", "output"),
    [
        ("thrust", ""),
        ("thrust per thread", ""),
        ("thrust example", "1 to 1000\n"),
        ("rmm", ""),
        ("rmm example", "1048576 bytes in Sluice\n"),
        ("rmm's libcu++", ""),
    ],
)
def test_on_a_gpu(on_gpu, program, output):
    assert on_gpu[program].result() == output
