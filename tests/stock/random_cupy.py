"""The random program's operations in CuPy. A value is the sum of a block's bytes."""

from types import SimpleNamespace

import cupy

ADD_UP = cupy.RawKernel(
    """
    extern "C" __global__ void add_up(const unsigned char *bytes, size_t size,
                                      unsigned long long *total) {
        size_t first = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
        unsigned long long sum = 0;
        for (size_t i = first; i < size / 4; i += stride) {
            unsigned word = ((const unsigned *)bytes)[i];
            sum += (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24);
        }
        if (first < size % 4)
            sum += bytes[size - 1 - first];
        if (sum)
            atomicAdd(total, sum);
    }
    """,
    "add_up",
)


class Framework:
    def __init__(self, stream_count, most_reads):
        self._streams = [cupy.cuda.Stream.null]
        self._streams += [cupy.cuda.Stream(non_blocking=True) for _ in range(stream_count - 1)]
        self._values = cupy.zeros(most_reads, "uint64")
        self._reads = 0
        ADD_UP.compile()
        cupy.cuda.Device().synchronize()

    def handle(self, stream):
        return self._streams[stream].ptr

    def record(self, stream):
        return self._streams[stream].record()

    def wait(self, stream, event):
        self._streams[stream].wait_event(event)

    def finish(self, event):
        event.synchronize()

    def has_finished(self, event):
        return event.done

    def empty(self, stream, size):
        with self._streams[stream]:
            return cupy.empty(size, "uint8")

    def fill(self, stream, array, value):
        array.data.memset_async(value, array.size, self._streams[stream])

    def read(self, stream, array):
        with self._streams[stream]:
            ADD_UP((256,), (256,), (array, cupy.uint64(array.size), self._values[self._reads :]))
        self._reads += 1

    def record_stream(self, _stream, _array):
        return False

    def empty_cache(self):
        cupy.get_default_memory_pool().free_all_blocks()

    def capture(self, stream, size, value, _sharers):
        """CuPy has no pools for graphs, so the scratch must live as long as the graph."""
        captured = self._streams[stream]
        captured.begin_capture()
        result, scratch = self.empty(stream, size), self.empty(stream, size)
        self.fill(stream, scratch, value)
        result.data.copy_from_device_async(scratch.data, size, captured)
        return SimpleNamespace(graph=captured.end_capture(), result=result, scratch=scratch)

    def replay(self, stream, captured):
        captured.graph.launch(self._streams[stream])

    def values_read(self):
        cupy.cuda.Device().synchronize()
        return self._values[: self._reads].tolist()
