/* A shared CUDA runtime: it finds the driver's call as that does, and makes it two frames down. */
#include "runtime.h"

#include <dlfcn.h>

static volatile int calls; /* counted after each call, so that none becomes a jump */

__attribute__((noinline)) static CUresult call_driver(CUdeviceptr *address, size_t size,
                                                      CUstream stream) {
    static CUresult (*allocate)(CUdeviceptr *, size_t, CUstream);
    if (!allocate) {
        CUresult (*resolve)(const char *, void **, int, uint64_t, int *) =
            dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetProcAddress_v2");
        resolve("cuMemAllocAsync", (void **)&allocate, 13000, 0, NULL);
    }
    CUresult result = allocate(address, size, stream);
    calls++;
    return result;
}

CUresult runtime_malloc(CUdeviceptr *address, size_t size, CUstream stream) {
    CUresult result = call_driver(address, size, stream);
    calls++;
    return result;
}
