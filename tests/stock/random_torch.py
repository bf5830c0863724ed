"""The random program's operations in PyTorch. A value is the least and greatest byte of a block."""

from types import SimpleNamespace

import torch


class Framework:
    def __init__(self, stream_count, most_reads):
        self._streams = [torch.cuda.default_stream()]
        self._streams += [torch.cuda.Stream() for _ in range(stream_count - 1)]
        self._values = torch.zeros(most_reads, 2, dtype=torch.uint8, device="cuda")
        self._reads = 0
        (self._values + 1).aminmax()  # loads the kernels
        torch.cuda.synchronize()

    def _on(self, stream):
        return torch.cuda.stream(self._streams[stream])

    def handle(self, stream):
        return self._streams[stream].cuda_stream

    def record(self, stream):
        return self._streams[stream].record_event()

    def wait(self, stream, event):
        self._streams[stream].wait_event(event)

    def finish(self, event):
        event.synchronize()

    def has_finished(self, event):
        return event.query()

    def empty(self, stream, size):
        with self._on(stream):
            return torch.empty(size, dtype=torch.uint8, device="cuda")

    def fill(self, stream, array, value):
        with self._on(stream):
            array.fill_(value)

    def read(self, stream, array):
        with self._on(stream):
            for place, bound in zip(self._values[self._reads], array.aminmax()):
                place.copy_(bound)
        self._reads += 1

    def record_stream(self, stream, array):
        array.record_stream(self._streams[stream])
        return True

    def empty_cache(self):
        torch.cuda.empty_cache()

    def capture(self, stream, size, value, sharers):
        """The second graph's result would fit where the first one's scratch was."""
        graph = torch.cuda.CUDAGraph()
        with self._on(stream):
            graph.capture_begin(pool=sharers[0].graph.pool() if sharers else None)
            result = self.empty(stream, size)
            torch.add(self.empty(stream, 2 * size).fill_(value)[size:], 1, out=result)
            graph.capture_end()
        return SimpleNamespace(graph=graph, result=result)

    def replay(self, stream, captured):
        with self._on(stream):
            captured.graph.replay()

    def values_read(self):
        torch.cuda.synchronize()
        return self._values[: self._reads].tolist()
