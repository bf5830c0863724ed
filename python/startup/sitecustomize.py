"""Calls sluice.install() just before a Python first imports a framework.

`sluice run` and install() put this folder on PYTHONPATH. Every Python that inherits that reads
this file, so it keeps to the syntax of 2.7, and imports nothing that start-up does not.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_HERE = os.path.dirname(os.path.abspath(__file__))
_FRAMEWORKS = ("cupy", "jax", "numba", "rmm", "tensorflow", "torch")


def _own_package():  # type: () -> str
    """The folder of the package that came with this file: beside it, or around it in a wheel."""
    beside = os.path.normpath(os.path.join(_HERE, "../python/sluice"))
    return beside if os.path.isdir(beside) else os.path.normpath(os.path.join(_HERE, "../../.."))


def _can_load_package():  # type: () -> bool
    """The extension is for the stable ABI, which a free-threaded Python lacks."""
    return (
        sys.version_info >= (3, 10)
        and sys.implementation.name == "cpython"
        and "t" not in sys.abiflags
        and os.path.exists(os.path.join(_own_package(), "_native.abi3.so"))
    )


class _PackageFinder:
    """The last resort for `import sluice`, in a Python where it is not installed."""

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> Any
        if name not in ("sluice", "_sluice") or not _can_load_package():
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, os.path.join(_own_package(), "__init__.py"))


def _import_package():  # type: () -> Any
    """What `import sluice` gives, unless that is a stranger, such as the user's own sluice.py."""
    from importlib.util import find_spec

    found = find_spec("sluice")
    if found and os.path.exists(os.path.join(os.path.dirname(found.origin or ""), "_native.pyi")):
        return __import__("sluice")
    return __import__("_sluice")


def _install():  # type: () -> None
    """Finders run under a lock that all imports need, and this may wait for another thread's."""
    import _imp

    depth = 0
    try:
        while True:
            _imp.release_lock()
            depth += 1
    except RuntimeError:  # this thread holds it no more
        pass
    try:
        _import_package().install()
    except Exception as error:
        sys.stderr.write("sluice: install() failed in this Python: " + str(error) + "\n")
    finally:
        for _ in range(depth):
            _imp.acquire_lock()


def _use_async_allocator_in_cupy(spec):  # type: (Any) -> None
    run = spec.loader.exec_module

    def run_and_switch(cupy):  # type: (Any) -> None
        run(cupy)
        if hasattr(cupy.cuda, "malloc_async"):  # from CuPy 9
            from importlib.util import module_from_spec, spec_from_file_location

            path = os.path.join(_HERE, "_sluice_cupy.py")
            found = spec_from_file_location("_sluice_cupy", path)  # type: Any
            adapter = module_from_spec(found)
            found.loader.exec_module(adapter)
            adapter.activate()

    spec.loader.exec_module = run_and_switch


class _FrameworkWatcher:
    def __init__(self):  # type: () -> None
        self.names = _FRAMEWORKS  # type: tuple[str, ...]

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> Any
        if name not in self.names:
            return None
        from importlib.util import find_spec

        if _can_load_package():
            _install()
            self.names = ()  # only now, so that another thread's import waits for it too
            # From the start, since install() has put a finder before this one.
            return find_spec(name)
        if name != "cupy" or "libsluice_preload" not in os.environ.get("LD_PRELOAD", ""):
            return None
        self.names = ()
        spec = find_spec(name)
        self.names = (name,)  # this may be a mere look, with the import still to come
        if spec and spec.loader:
            _use_async_allocator_in_cupy(spec)
        return spec


def _give_pytorch_its_own_allocator():  # type: () -> None
    """Undoes the launcher's switch, in a child that was started with torch_memory_saver."""
    name, switch = "PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"
    options = os.environ.get(name, "").split(",")
    if options == [switch]:
        del os.environ[name]
    elif switch in options:
        os.environ[name] = ",".join(option for option in options if option != switch)


def _run_the_users_own():  # type: () -> None
    """Imports the sitecustomize that this one hides, and leaves that in sys.modules."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        missing = getattr(error, "name", None) or str(error).split()[-1]  # 2.7 has only the text
        if missing != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.version_info >= (3, 4):  # noqa: UP036
    sys.meta_path.insert(0, _FrameworkWatcher())
    sys.meta_path.append(_PackageFinder())
if "torch_memory_saver" in os.environ.get("LD_PRELOAD", ""):
    _give_pytorch_its_own_allocator()
_run_the_users_own()
