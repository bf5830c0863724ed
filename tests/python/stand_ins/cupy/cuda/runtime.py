"""As in CuPy, importing this replaces the attribute of the same name."""

from cupy_backends.runtime import *  # noqa: F403
