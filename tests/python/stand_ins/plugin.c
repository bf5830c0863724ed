/* Allocates as JAX and TensorFlow do: through calls that it finds with dlsym, when first needed. */
#include "driver/cuda_abi.h"

#include <dlfcn.h>

#define DECLARE(name, parameters) CUresult name parameters;
CUDA_ALL_CALLS(DECLARE)

#define CALL(name, ...) ((__typeof__(&(name)))dlsym(driver, #name))(__VA_ARGS__)

/* 0 on failure. */
CUdeviceptr stand_in_allocate(size_t size) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CUcontext context = NULL;
    CUmemoryPool pool = NULL;
    CUdeviceptr address = 0;
    if (!driver || CALL(cuInit, 0) || CALL(cuDevicePrimaryCtxRetain, &context, 0) ||
        CALL(cuCtxSetCurrent, context) || CALL(cuDeviceGetDefaultMemPool, &pool, 0) ||
        CALL(cuMemAllocFromPoolAsync, &address, size, pool, NULL))
        return 0;
    return address;
}
