from types import SimpleNamespace

_context = SimpleNamespace(_context_handle=None, num_gpus=lambda: 1)


def context_safe():
    return _context
