"""NCCL takes the pages of registered memory never to change, so it must get none of Sluice's."""

import ctypes
import subprocess

import pytest

pytestmark = pytest.mark.gpu

# It stands in for NCCL's registration, and has an allocator for a MemPool.
SPY = """
#include <dlfcn.h>
#include <stddef.h>
void *registered[64];
int count;
int ncclCommRegister(void *comm, void *ptr, size_t size, void **handle) {
    registered[count++ % 64] = *handle = ptr;
    return 0;
}
int ncclCommDeregister(void *comm, void *handle) { return 0; }
void *own_alloc(size_t size, int device, void *stream) {
    void *ptr = NULL, *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    ((int (*)(void **, size_t))dlsym(driver, "cuMemAlloc_v2"))(&ptr, size);
    return ptr;
}
void own_free(void *ptr, size_t size, int device, void *stream) {}
"""


@pytest.mark.process(
    "registration", install=False, env={"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": "1"}
)
def test_nccl_registers_only_what_stock_allocated(tmp_path):
    path = str(tmp_path / "spy.so")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-ldl", "-o", path]
    subprocess.run(command, input=SPY, text=True, check=True)
    spy = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)  # before PyTorch binds NCCL's own
    import sluice
    import torch
    from proof import MIB, filled, take

    sluice.install()
    own = torch.cuda.memory.CUDAPluggableAllocator(path, "own_alloc", "own_free")
    ordinary = take(8 * MIB).fill_(1)
    plain_pool, own_pool = torch.cuda.MemPool(), torch.cuda.MemPool(own.allocator())
    with torch.cuda.use_mem_pool(plain_pool):
        pooled = take(8 * MIB).fill_(2)
    with torch.cuda.use_mem_pool(own_pool):
        theirs = torch.ones(8 * MIB, device="cuda")

    distributed, device = torch.distributed, torch.device("cuda", 0)
    store = distributed.HashStore()
    distributed.init_process_group("nccl", store=store, rank=0, world_size=1, device_id=device)
    backend = distributed.group.WORLD._get_backend(device)
    backend.register_mem_pool(plain_pool)
    for tensor, value in ((ordinary, 1), (pooled, 2)):
        distributed.all_reduce(tensor)
        filled(tensor, value)
    backend.deregister_mem_pool(plain_pool)
    distributed.destroy_process_group()
    count = ctypes.c_int.in_dll(spy, "count").value
    assert (ctypes.c_void_p * 64).in_dll(spy, "registered")[:count] == [theirs.data_ptr()]
    assert plain_pool.snapshot()[0]["allocated_size"] == pooled.nbytes
