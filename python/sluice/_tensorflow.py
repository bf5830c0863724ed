"""TensorFlow, through its cuda_malloc_async allocator and the preload library."""

from tensorflow.python.eager import context

from . import _preload


def has_started() -> bool:
    """Listing the physical devices makes no allocator; the first operation does."""
    current = context.context_safe()
    return current is not None and current._context_handle is not None and current.num_gpus() > 0


def activate() -> None:
    _preload.serve("tensorflow")
