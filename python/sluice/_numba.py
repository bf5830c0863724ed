"""Numba, through `set_memory_manager`."""

from numba import config, cuda
from numba.cuda.cudadrv import driver

from ._adapter import is_from_rmm, leave_alone


def has_started() -> bool:
    """Numba settles on its own manager when it makes its first context."""
    chosen = getattr(driver, "_memory_manager", None)
    return chosen is not None and chosen is driver.NumbaCUDAMemoryManager


def activate() -> None:
    if config.ENABLE_CUDASIM:
        return
    chosen = driver._memory_manager
    named = config.CUDA_MEMORY_MANAGER
    if chosen is None and named == "default":
        from ._numba_manager import Manager  # Numba's simulator lacks its base classes

        cuda.set_memory_manager(Manager)
    elif not is_from_rmm(chosen) and not named.startswith("rmm"):
        leave_alone("Numba", "the program or $NUMBA_CUDA_MEMORY_MANAGER chose a memory manager")
