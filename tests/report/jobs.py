"""Made-up traces, in the form that Sluice writes."""

import random

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
HEADER = "Thread,Time,Action,Pointer,Size,Stream,Device,Tag,RecordedStreams\n"


class Job:
    def __init__(self, microseconds_a_call=100):
        self.rows = [HEADER]
        self.step = microseconds_a_call
        self.now = 0

    def log(self, action, pointer, size, tag):
        seconds, fraction = divmod(self.now, 1_000_000)
        time = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
        cell = '"' + tag.replace('"', '""') + '"'
        self.rows.append(f"1,{time},{action},{pointer:#x},{size},0x0,0,{cell},\n")
        self.now += self.step

    def alloc(self, size, tag=""):
        block = (len(self.rows), size, tag)
        self.log("allocate", *block)
        return block

    def free(self, *blocks):
        for block in blocks:
            self.log("free", *block)

    def __str__(self):
        return "".join(self.rows)


def training(steps=20, leak=0, tags=("weights", "activations"), **keywords):
    """Steps of uneven size. The last tag leaks, and the others are weights."""
    choose = random.Random(1)
    job = Job(**keywords)
    for tag in tags[:-1]:
        for _ in range(4):
            job.alloc(choose.randrange(MIB, 90 * MIB), tag)
    for _ in range(steps):
        blocks = [job.alloc(int(2 ** choose.uniform(9, 27)), tags[-1]) for _ in range(20)]
        job.free(*reversed(blocks))
        if leak:
            job.alloc(leak, tags[-1])
    return job
