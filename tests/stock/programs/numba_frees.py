"""Numba's arrays die during a capture, and while a stream has yet to read them."""

from device_ordered import check
from numba import cuda
from staging import BLOCK

check(lambda: cuda.device_array(BLOCK, "uint8"))
