/* The simulated driver, which here uses the loader to make its first context, as a real one may. */
#include "driver/cuda_abi.h"

#include <dlfcn.h>
#include <stdatomic.h>

typedef CUresult retain_call(CUcontext *context, CUdevice device);

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    static _Atomic(retain_call *) simulated;
    if (!simulated)
        simulated =
            (retain_call *)dlsym(dlopen(SIMULATOR_PATH, RTLD_NOW), "cuDevicePrimaryCtxRetain");
    return atomic_load(&simulated)(context, device);
}
