"""TensorFlow, through its cuda_malloc_async allocator and the preload library."""

import ctypes
import os
from pathlib import Path

import tensorflow
from tensorflow.python.eager import context

from . import _preload

# tensorflow::GPUProcessState::singleton(GPUProcessState *)
_PROCESS_STATE = "_ZN10tensorflow15GPUProcessState9singletonEPS0_"


class _ProcessState(ctypes.Structure):
    """How GPUProcessState begins, from 2.5 to 2.22."""

    _fields_ = (
        ("methods", ctypes.c_void_p),
        ("host_state", ctypes.c_void_p),
        ("has_gpu_device", ctypes.c_bool),
    )


def _has_made_a_gpu_device() -> bool:
    """A session or `tf.test.is_gpu_available()` makes one, and leaves no sign of that in Python."""
    library = Path(tensorflow.__file__).with_name("libtensorflow_framework.so.2")
    try:
        singleton = ctypes.CDLL(str(library), os.RTLD_NOLOAD | os.RTLD_LAZY)[_PROCESS_STATE]
    except (OSError, AttributeError):  # Built without CUDA, or as one library.
        return False
    singleton.restype = ctypes.POINTER(_ProcessState)
    return bool(singleton(None).contents.has_gpu_device)


def has_started() -> bool:
    """Listing the physical devices makes no allocator; the first operation or session does."""
    current = context.context_safe()
    if current is not None and current._context_handle is not None and current.num_gpus() > 0:
        return True
    return _has_made_a_gpu_device()


def activate() -> None:
    _preload.serve("tensorflow")
