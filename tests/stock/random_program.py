"""A random program that is right by the rules of PyTorch's and CuPy's own allocators alone.

Usage: random_program.py torch|cupy SEED

Those keep a freed block for the stream that allocated it. So this program reads blocks on other,
delayed streams, frees them, and makes only that stream wait, just before it next allocates. What it
does depends on the seed alone. It prints every value that it read.
"""

import importlib
import math
import random
import sys
import time
from dataclasses import dataclass, field

from staging import MIB, delay, passed

OPERATIONS = 500
MOST_LIVE_BYTES = 1024 * MIB
MOST_LIVE_BLOCKS = 12
LARGEST_BLOCK = 400 * MIB
LARGEST_IN_A_GRAPH = 2 * MIB
# Each block may trap a page at either end, and the last graphs' memory returns a little late.
TIGHT_LIMIT = MOST_LIVE_BYTES + MOST_LIVE_BLOCKS * 4 * MIB + 48 * MIB
IDLE_SECONDS = 1


@dataclass
class Block:
    array: object
    size: int
    owner: int
    written: object  # an event
    uses: list = field(default_factory=list)  # events that its owner must wait for, once it is free


class RandomProgram:
    """Streams are numbered: four that work, one that only allocates, and two that capture."""

    WORKERS, IDLE, CAPTURERS = range(4), 4, (5, 6)

    def __init__(self, framework, seed):
        self.gpu = importlib.import_module(f"random_{framework}").Framework(7, 3 * OPERATIONS)
        self.random = random.Random(seed)
        self.blocks = []
        self.debts = {stream: [] for stream in range(7)}  # the uses of a stream's freed blocks
        self.graphs, self.last_replay = [], None
        self.frees_under_a_reader = 0

    def may_allocate_on(self, stream):
        """Reading and capturing allocate too."""
        for event in self.debts[stream]:
            self.gpu.wait(stream, event)
        self.debts[stream].clear()

    def perhaps_delay(self, stream):
        if self.random.random() < 0.6:
            delay(self.gpu.handle(stream), self.random.uniform(0.001, 0.015))

    def choose_size(self):
        smallest = self.random.choice((1, 8 * MIB, 64 * MIB))
        size = int(math.exp(self.random.uniform(math.log(smallest), math.log(LARGEST_BLOCK))))
        while (
            len(self.blocks) == MOST_LIVE_BLOCKS
            or sum(block.size for block in self.blocks) + size > MOST_LIVE_BYTES
        ):
            self.read_and_free()
        return size

    def add_block(self, size, owner, writer):
        array = self.gpu.empty(owner, size)
        self.gpu.fill(writer, array, self.random.randrange(1, 256))
        written = self.gpu.record(writer)
        self.blocks.append(Block(array, size, owner, written, [written]))

    def allocate(self):
        size, owner = self.choose_size(), self.random.choice(self.WORKERS)
        self.may_allocate_on(owner)
        self.add_block(size, owner, owner)

    def allocate_for_another_stream(self):
        """A block from a stream that has finished all its work may be written anywhere at once."""
        size = self.choose_size()
        self.may_allocate_on(self.IDLE)
        self.gpu.finish(self.gpu.record(self.IDLE))
        self.add_block(size, self.IDLE, self.random.choice(self.WORKERS))

    def read_block(self, block, reader):
        self.may_allocate_on(reader)
        self.gpu.wait(reader, block.written)
        self.perhaps_delay(reader)
        self.gpu.read(reader, block.array)
        if not (self.random.random() < 0.15 and self.gpu.record_stream(reader, block.array)):
            block.uses.append(self.gpu.record(reader))

    def read(self):
        if self.blocks:
            self.read_block(self.random.choice(self.blocks), self.random.choice(self.WORKERS))

    def read_and_free(self, seconds_late=0):
        if not self.blocks:
            return
        block = self.blocks.pop(self.random.randrange(len(self.blocks)))
        reader = self.random.choice([each for each in self.WORKERS if each != block.owner])
        if seconds_late:
            delay(self.gpu.handle(reader), seconds_late)
        self.read_block(block, reader)
        self.debts[block.owner] += block.uses
        self.frees_under_a_reader += not self.gpu.has_finished(block.uses[-1])

    def empty_cache(self):
        self.read_and_free()
        self.gpu.empty_cache()

    def catch_up(self):
        """Lets an owner finish while its blocks' readers may not have."""
        self.gpu.finish(self.gpu.record(self.random.choice(self.WORKERS)))

    def fall_idle(self):
        for _ in range(3):
            self.read_and_free()
        self.read_and_free(seconds_late=IDLE_SECONDS + 0.7)
        time.sleep(IDLE_SECONDS + 0.6)

    def capture(self):
        """Replaces the graphs with two that share a pool, each from a stream of its own."""
        if self.last_replay:
            self.gpu.finish(self.last_replay)
        self.graphs.clear()
        for stream in self.CAPTURERS:
            size, value = self.random.randint(1, LARGEST_IN_A_GRAPH), self.random.randrange(1, 250)
            self.graphs.append(self.gpu.capture(stream, size, value, self.graphs))
            self.gpu.finish(self.gpu.record(stream))

    def replay(self):
        stream = self.random.choice(self.WORKERS)
        self.may_allocate_on(stream)
        if self.last_replay:
            self.gpu.wait(stream, self.last_replay)
        self.perhaps_delay(stream)
        for graph in self.random.sample(self.graphs, len(self.graphs)):
            self.gpu.replay(stream, graph)
        for graph in self.graphs:
            self.gpu.read(stream, graph.result)
        self.last_replay = self.gpu.record(stream)

    def run(self):
        weights = {
            self.allocate: 40,
            self.allocate_for_another_stream: 6,
            self.read: 12,
            self.read_and_free: 25,
            self.catch_up: 10,
            self.empty_cache: 1.5,
            self.capture: 1,
            self.replay: 4,
        }
        steps = self.random.choices(list(weights), list(weights.values()), k=OPERATIONS)
        if self.random.random() < 0.3:
            steps[self.random.randrange(OPERATIONS // 2, OPERATIONS)] = self.fall_idle
        for step in steps:
            step()
        return self.gpu.values_read()


if __name__ == "__main__":
    if "sluice" in sys.modules:
        sys.modules["sluice"].install(idle=f"{IDLE_SECONDS}s")
    program = RandomProgram(sys.argv[1], int(sys.argv[2]))
    values = program.run()
    passed(values=values, frees_under_a_reader=program.frees_under_a_reader)
