"""The GPU's memory as the driver counts it, whichever allocator is in use."""

import ctypes

GIB = 1 << 30
PAGE = 2 << 20


def check(error: int) -> None:
    if error:
        raise RuntimeError(f"the NVIDIA driver returned error {error}")


cuda = ctypes.CDLL("libcuda.so.1")
nvml = ctypes.CDLL("libnvidia-ml.so.1")
bus, device = ctypes.create_string_buffer(32), ctypes.c_void_p()
check(cuda.cuInit(0) or cuda.cuDeviceGetPCIBusId(bus, len(bus), 0))
check(nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByPciBusId_v2(bus, ctypes.byref(device)))


def free() -> int:
    total_free_used = (ctypes.c_ulonglong * 3)()
    check(nvml.nvmlDeviceGetMemoryInfo(device, total_free_used))
    return int(total_free_used[1])


FREE_AT_START = free()


def taken() -> str:
    """By this process, its CUDA context included, if nothing else uses the card."""
    return f"{(FREE_AT_START - free()) / GIB:.2f} GiB"


def shrink_to(size: int) -> None:
    """Takes all but `size` of the free memory, past any allocator, until the process ends."""
    pinned_on_device_0 = (ctypes.c_int * 8)(1, 0, 1, 0)
    handle, flags = ctypes.c_ulonglong(), ctypes.c_ulonglong(0)
    while (excess := min(free() - size, 4 * GIB)) >= PAGE:
        piece = ctypes.c_size_t(excess // PAGE * PAGE)
        check(cuda.cuMemCreate(ctypes.byref(handle), piece, pinned_on_device_0, flags))
