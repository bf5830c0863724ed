"""Loads a DALI pipeline of 16-bit TIFFs, checks every value that it gives, and unloads it, as a
model server would. It prints the memory after each step as JSON, and runs under `sluice run`.

Usage: load_and_unload.py FOLDER_FOR_THE_IMAGES
"""

import ctypes
import gc
import json
import sys
import time
from pathlib import Path

import numpy as np
import sluice
import tifffile
from nvidia.dali import fn, pipeline_def, types

BATCH = 8
ROUNDS = 3


def write_images(folder):
    random = np.random.default_rng(3)
    images = {}
    for index in range(2 * BATCH):
        shape = (*random.integers(700, 1400, size=2), 3)
        path = str(folder / f"{index}.tiff")
        images[path] = random.integers(1 << 16, size=shape, dtype="uint16")
        tifffile.imwrite(path, images[path], photometric="rgb")
    return images


@pipeline_def(batch_size=BATCH, num_threads=2, device_id=0)
def mirrored_as_floats(paths):
    files, _ = fn.readers.file(files=paths)
    images = fn.decoders.image(files, device="mixed", dtype=types.UINT16)
    return fn.cast(fn.flip(images, horizontal=1), dtype=types.FLOAT)


def count_right_images(pipeline, images):
    """It goes through them twice, so that every buffer is used again."""
    wanted = list(images.values()) * 2
    right = 0
    for first in range(0, len(wanted), BATCH):
        batch = pipeline.run()[0].as_cpu()
        right += sum(np.array_equal(batch.at(i), wanted[first + i][:, ::-1]) for i in range(BATCH))
    return right


def free_on_the_card():
    driver = ctypes.CDLL("libcuda.so.1")
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return free.value


def memory():
    in_use, held = sluice.stats(0, tag="dali").in_use, sluice.stats(0).held
    return {"in_use": in_use, "held": held, "free": free_on_the_card()}


def wait_for_idle_release():
    deadline = time.monotonic() + 5
    while sluice.stats(0).held > 0 and time.monotonic() < deadline:
        time.sleep(0.05)


def load_and_unload(images):
    pipeline = mirrored_as_floats(list(images))
    right = count_right_images(pipeline, images)
    loaded = memory()
    del pipeline
    gc.collect()
    wait_for_idle_release()
    return {"right": right, "loaded": loaded, "unloaded": memory()}


if __name__ == "__main__":
    written = write_images(Path(sys.argv[1]))
    print(json.dumps([load_and_unload(written) for _ in range(ROUNDS)]))
