import plugin

from .python.eager import context

_allocate = plugin.load("libtensorflow_framework")


def allocate(size):
    context.context_safe()._context_handle = object()
    return _allocate(size)
