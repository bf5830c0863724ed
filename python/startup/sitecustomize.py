"""Calls sluice.install() just before a Python first imports a framework.

`sluice run` and install() put this folder on PYTHONPATH. Every Python that inherits that reads
this file, so it keeps to the syntax of 2.7, and imports nothing that start-up does not.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_FRAMEWORKS = ("cupy", "jax", "numba", "rmm", "tensorflow", "torch")


def _own_package():  # type: () -> str
    """The folder of the package that came with this file: beside it, or around it in a wheel."""
    beside = os.path.normpath(os.path.join(_HERE, "../python/sluice"))
    return beside if os.path.isdir(beside) else os.path.normpath(os.path.join(_HERE, "../../.."))


class _PackageFinder:
    """The last resort for `import sluice`, in a Python where it is not installed."""

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        if name != "sluice":
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, os.path.join(_own_package(), "__init__.py"))


class _FrameworkWatcher:
    has_fired = False

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        if self.has_fired or name not in _FRAMEWORKS:
            return None
        self.has_fired = True
        from importlib.util import find_spec

        try:
            import sluice

            sluice.install()
        except Exception as error:
            sys.stderr.write("sluice: install() failed in this Python: " + str(error) + "\n")
        # Again from the start, since install() has put a finder before this one.
        return find_spec(name)


def _run_the_users_own():  # type: () -> None
    """Imports the sitecustomize that this one hides, and leaves that in sys.modules."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.version_info >= (3, 10):  # noqa: UP036
    sys.meta_path.insert(0, _FrameworkWatcher())  # type: ignore[arg-type]
    sys.meta_path.append(_PackageFinder())  # type: ignore[arg-type]
_run_the_users_own()
