"""RMM's buffers die during a capture, and while a stream has yet to read them."""

import rmm
from device_ordered import check
from staging import BLOCK

check(lambda: rmm.DeviceBuffer(size=BLOCK))
