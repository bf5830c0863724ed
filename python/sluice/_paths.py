"""Where the rest of this installation lies."""

from pathlib import Path

from . import _native

# In a wheel the package holds lib/. Anywhere else it is lib/sluice/python/sluice.
_PACKAGE = Path(_native.__file__).resolve().parent
LIB_DIR = _PACKAGE / "lib" if (_PACKAGE / "lib").is_dir() else _PACKAGE.parents[2]

INCLUDE_DIR = LIB_DIR.parent / "include"
COMMAND = LIB_DIR.parent / "bin" / "sluice"
STARTUP_DIR = LIB_DIR / "sluice" / "startup"
