"""One pool of GPU memory under PyTorch, JAX, TensorFlow, CuPy, Numba and RMM.

import sluice
sluice.install(limit="20GiB")
"""

from . import _native
from ._install import install
from ._native import Error, OutOfMemoryError
from ._out_of_memory import OutOfMemoryReport, last_out_of_memory, on_out_of_memory
from ._pool import Stats, pause, resume, stats, trim
from ._report import report
from ._streams import record_stream
from ._tags import tag
from ._trace import trace

__version__ = _native.VERSION

__all__ = [
    "Error",
    "OutOfMemoryError",
    "OutOfMemoryReport",
    "Stats",
    "install",
    "last_out_of_memory",
    "on_out_of_memory",
    "pause",
    "record_stream",
    "report",
    "resume",
    "stats",
    "tag",
    "trace",
    "trim",
]
