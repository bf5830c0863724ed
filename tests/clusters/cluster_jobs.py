"""What a worker is asked to do. It knows nothing of Sluice, and keeps its blocks until it ends."""

import ctypes
import os
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

BLOCK = 64 << 20
OUT_OF_MEMORY = 2

blocks = []  # the address of each, and the object that keeps it alive


def call(name, *arguments, may_give=0):
    result = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    assert result in (0, may_give), f"{name} gave {result}"
    return result


def use_the_card():
    """Each job does this, since it may run on another thread than the last."""
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)


def from_the_driver():
    address = c_uint64()
    if call("cuMemAllocAsync", byref(address), c_size_t(BLOCK), None, may_give=OUT_OF_MEMORY):
        raise MemoryError
    return address.value, None


def from_cupy():
    import cupy

    pointer = cupy.cuda.get_allocator()(BLOCK)
    return pointer.mem.ptr, pointer


def word_of(index):
    return os.getpid() << 8 | index


def take(source, count):
    """Allocates and fills blocks, and gives how many it got before it ran out of memory."""
    use_the_card()
    for taken in range(count):
        try:
            address, owner = {"driver": from_the_driver, "cupy": from_cupy}[source]()
        except MemoryError:
            return taken
        word = word_of(len(blocks))
        call("cuMemsetD32Async", c_uint64(address), word, c_size_t(BLOCK // 4), None)
        call("cuCtxSynchronize")
        blocks.append((address, owner))
    return count


def last_word(address):
    word = c_uint32()
    call("cuMemcpyDtoHAsync_v2", byref(word), c_uint64(address + BLOCK - 4), c_size_t(4), None)
    call("cuCtxSynchronize")
    return word.value


def count_intact():
    use_the_card()
    return sum(last_word(address) == word_of(index) for index, (address, _) in enumerate(blocks))


def cupy_is_on_sluice():
    import cupy

    return type(cupy.get_default_memory_pool()).__module__ == "sluice._cupy"


def pid():
    return os.getpid()


def run(name, *arguments):
    return globals()[name](*arguments)
