from collections import namedtuple
from types import SimpleNamespace

UnownedMemory = namedtuple("UnownedMemory", "ptr size owner device_id")
MemoryPointer = namedtuple("MemoryPointer", "mem offset")
malloc_async = object()


class OutOfMemoryError(MemoryError):
    pass


memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)


class MemoryPool:
    total = limit = 0

    def malloc(self, size):
        self.total += size

    def total_bytes(self):
        return self.total

    def get_limit(self):
        return self.limit


class Stream:
    def __init__(self, ptr):
        self.ptr = ptr

    def use(self):
        _state.stream = self

    def is_capturing(self):
        return False


class ExternalStream(Stream):
    pass


Stream.null = Stream(0)
_state = SimpleNamespace(stream=Stream.null, allocator=None)


def get_current_stream(device):
    return _state.stream


def set_allocator(allocator):
    _state.allocator = allocator


def get_allocator():
    return _state.allocator
