"""What a program may do with memory that it takes to be cudaMalloc's."""

from ctypes import c_size_t, c_void_p, create_string_buffer

from staging import BLOCK, call, capture_by_the_driver, expect, fill, new_stream, play

SAMPLE = 4096


def address_of(block):
    return block.__cuda_array_interface__["data"][0]


def copy(source, target, stream):
    pointers = c_void_p(address_of(target)), c_void_p(address_of(source))
    call("cuMemcpyDtoDAsync_v2", *pointers, c_size_t(BLOCK), c_void_p(stream))


def bytes_in(block):
    """The values at its two ends."""
    call("cuCtxSynchronize")
    sample, found = create_string_buffer(SAMPLE), set()
    for start in (address_of(block), address_of(block) + BLOCK - SAMPLE):
        call("cuMemcpyDtoH_v2", sample, c_void_p(start), c_size_t(SAMPLE))
        found |= set(sample.raw)
    return found


def check(allocate):
    """`allocate` gives a block of BLOCK bytes that is freed when it dies."""
    target = allocate()
    reader, writer = new_stream(), new_stream()

    dropped = allocate()
    with capture_by_the_driver(writer):
        fill(address_of(target), BLOCK, 3, writer)
        del dropped
        allocate()
    expect(bytes_in(target), {3})

    def free_under_a_reader(hold, _size):
        block = allocate()
        fill(address_of(block), BLOCK, 1, reader)
        with hold(reader) as reading:
            copy(block, target, reader)
            reading.step()
            del block
            later = allocate()
            fill(address_of(later), BLOCK, 7, writer)
            call("cuStreamSynchronize", c_void_p(writer))
        expect((bytes_in(target), bytes_in(later)), ({1}, {7}))

    play(free_under_a_reader)
