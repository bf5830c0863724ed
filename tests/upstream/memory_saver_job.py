"""Pauses and resumes a tensor with torch_memory_saver, and prints what it saw.

Usage: memory_saver_job.py preload|torch [install] [in_a_child]
"""

import ctypes
import json
import os
import subprocess
import sys

MODE, *OPTIONS = sys.argv[1:]


def is_mapped(address):
    """Asks about the one address, since other processes change the card's free memory."""
    driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
    if driver.cuMemRetainAllocationHandle(ctypes.byref(handle), ctypes.c_void_p(address)) != 0:
        return False
    return driver.cuMemRelease(handle) == 0


def main():
    if "install" in OPTIONS:
        import sluice

        sluice.install()
    import torch
    from torch_memory_saver import configure_subprocess, torch_memory_saver

    if "in_a_child" in OPTIONS:
        with configure_subprocess():
            sys.exit(subprocess.call([sys.executable, __file__, MODE]))
    torch_memory_saver.hook_mode = MODE
    other = torch.full([1 << 20], 3, device="cuda")
    with torch_memory_saver.region(enable_cpu_backup=True):
        tensor = torch.full([1 << 24], 7, device="cuda")
    torch.cuda.synchronize()
    mapped = [is_mapped(tensor.data_ptr())]
    for step in (torch_memory_saver.pause, torch_memory_saver.resume):
        step()
        mapped.append(is_mapped(tensor.data_ptr()))
    is_intact = bool((tensor == 7).all() and (other == 3).all())
    print(json.dumps([torch.cuda.get_allocator_backend(), mapped, is_intact]), flush=True)
    if MODE == "torch":
        # The saver ends the process with status 1 as its pool is destroyed, on stock too.
        os._exit(0)


main()
