"""The sitecustomize that `sluice run` brings, and the package under a prefix."""

import functools
import os
import shutil
import sys
from pathlib import Path

import pytest
from isolation import BUILD, COMMAND, HERE, MIB, output_of, run

STAND_INS = HERE / "stand_ins"
USE_CUPY = "import cupy; array = cupy.allocate(512); import sluice; print(sluice.stats().in_use)"


@functools.cache
def other_pythons():
    """Those that this machine happens to have; the running one is tried in any case."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    return sorted(
        map(str, [*pyenv.glob("versions/*/bin/python"), *Path("/usr/bin").glob("python?")])
    )


def launched(code, python=sys.executable, command=COMMAND, **variables):
    result = run(command, "run", "--", python, "-Werror", "-c", code, **variables)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("python", [sys.executable, *other_pythons()])
def test_a_python_starts_as_it_would_without(python, tmp_path):
    show = "import sys; print((sys.path, sorted(set(sys.modules) - set(['sitecustomize']))))"
    alone = output_of(python, "-Werror", "-c", show, PYTHONPATH=tmp_path)
    assert launched(show, python, PYTHONPATH=tmp_path) == alone

    (tmp_path / "sitecustomize.py").write_text("print('mine')\nname = 'own'\n")
    code = "import sitecustomize; print(sitecustomize.name)"
    assert launched(code, python, PYTHONPATH=tmp_path) == "mine\nown\n"


@pytest.mark.parametrize("python", [sys.executable, *other_pythons()])
def test_cupy_is_served_where_the_package_is_not_installed(python):
    code = """import sys
if sys.version_info >= (3, 10):
    exec(%r)
elif sys.version_info >= (3, 4):
    import cupy; cupy.cuda.malloc_async = lambda size: size
    print(cupy.get_default_memory_pool().malloc == cupy.cuda.get_allocator() and cupy.allocate(512))
else:
    print(512)"""
    assert launched(code % USE_CUPY, python, PYTHONPATH=STAND_INS) == "512\n"


@pytest.mark.parametrize("own", [None, "max_split_size_mb:64"])
def test_a_child_with_torch_memory_saver_gets_pytorchs_own_allocator(own, tmp_path):
    hook = tmp_path / "torch_memory_saver_hook.so"
    hook.symlink_to(BUILD / "lib/libsluice.so.0")  # any library will do
    show = "import os; print(os.environ.get('PYTORCH_CUDA_ALLOC_CONF'))"
    child = ["env", f"LD_PRELOAD={hook}", sys.executable, "-c", show]
    variables = {"PYTORCH_CUDA_ALLOC_CONF": own} if own else {}
    assert "cudaMallocAsync" in launched(show, **variables)
    assert output_of(COMMAND, "run", "--", *child, **variables) == f"{own}\n"
    result = run(COMMAND, "run", "--", sys.executable, "-Ic", show, LD_PRELOAD=hook, **variables)
    assert result.stdout == f"{own}\n"
    assert "PyTorch is left alone" in result.stderr


def test_a_fault_in_the_users_own_is_reported_as_usual(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sitecustomize_extras")
    python = [sys.executable, "-c", "print('ran')"]
    alone = run(*python, PYTHONPATH=tmp_path)
    assert "sitecustomize_extras" in alone.stderr
    result = run(COMMAND, "run", "--", *python, PYTHONPATH=tmp_path)
    assert (result.stdout, result.stderr) == (alone.stdout, alone.stderr)


def test_a_stranger_named_sluice_is_not_disturbed(tmp_path):
    (tmp_path / "sluice.py").write_text("gate = 'open'")
    code = "import cupy, sluice; print(sluice.gate, cupy.allocate(512).mem.size)"
    assert launched(code, PYTHONPATH=f"{tmp_path}:{STAND_INS}") == "open 512\n"


def test_another_thread_may_be_importing_what_the_package_needs():
    """That thread has its module's lock, and needs the lock under which finders run."""
    code = """import faulthandler, sys, threading
faulthandler.dump_traceback_later(60, exit=True)
is_loading, is_wanted = threading.Event(), threading.Event()
def watch(event, arguments):
    if event == "exec" and getattr(arguments[0], "co_filename", "").endswith("/sluice/_tags.py"):
        is_loading.set()
        is_wanted.wait()
def trace(frame, event, argument):
    if frame.f_code.co_name == "_import_package":
        is_wanted.set()
sys.addaudithook(watch)
threading.Thread(target=__import__, args=["sluice"]).start()
is_loading.wait()
sys.settrace(trace)
"""
    assert launched(code + USE_CUPY, PYTHONPATH=STAND_INS) == "512\n"


def test_two_installations_share_one_pool(tmp_path):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    package = prefix / "lib/sluice/python"
    code = f"""import sluice, jax, cupy
sluice.install(limit="64MiB")
arrays = jax.allocate({MIB}), cupy.allocate({MIB})
print(sluice.stats().in_use, sluice.stats().limit, sluice._paths.COMMAND)
with open("/proc/self/maps") as maps:
    loaded = {{line.split(maxsplit=5)[-1] for line in maps if "libsluice" in line}}
print(sorted(name.rpartition("/")[2].partition(".")[0] for name in loaded))"""
    assert launched(code, PYTHONPATH=f"{package}:{STAND_INS}").splitlines() == [
        f"{2 * MIB} {64 * MIB} {prefix}/bin/sluice",
        "['libsluice', 'libsluice_preload', 'libsluice_sim']",
    ]
    prefix = prefix.rename(tmp_path / "moved")  # LD_PRELOAD cannot hold a space
    assert launched(USE_CUPY, command=prefix / "bin/sluice", PYTHONPATH=STAND_INS) == "512\n"
