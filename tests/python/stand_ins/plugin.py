"""Loads plugin.c under a framework's name. The stand-ins have only what Sluice's adapters touch."""

import ctypes
import os


def load(name):
    library = ctypes.CDLL(f"{os.environ['SLUICE_BUILD']}/tests/python/{name}.so")
    library.stand_in_allocate.argtypes = [ctypes.c_size_t]
    library.stand_in_allocate.restype = ctypes.c_uint64
    return library.stand_in_allocate
