"""The live process's own count, for a job that runs under `sluice run`."""

import ctypes


def print_peak():
    size, in_use, held, peak_in_use = range(4)
    stats = (ctypes.c_uint64 * (peak_in_use + 1))()
    stats[size] = ctypes.sizeof(stats)
    assert ctypes.CDLL(None).sluice_get_stats(0, stats) == 0
    assert stats[in_use] <= stats[held]
    print(stats[peak_in_use])
