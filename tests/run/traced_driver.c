/* The simulated driver, with a callback ahead of a few calls, as a profiler has. */
#include "driver/cuda_abi.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>

_Atomic(void (*)(const char *name)) before_driver_call;

/* By dlvsym, since this stands for the driver's inside, which no preloaded library sees. */
static void *simulators(const char *name) {
#if defined(__x86_64__)
    void *(*find)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
#else
    void *(*find)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
#endif
    return find(dlopen(SIMULATOR, RTLD_NOW), name);
}

#define TRACED(name, parameters, ...)                                                              \
    CUresult name parameters;                                                                      \
    CUresult name parameters {                                                                     \
        void (*callback)(const char *) = atomic_load(&before_driver_call);                         \
        if (callback)                                                                              \
            callback(#name);                                                                       \
        return ((__typeof__(&(name)))simulators(#name))(__VA_ARGS__);                              \
    }

TRACED(cuCtxRecordEvent, (CUcontext context, CUevent event), context, event)
TRACED(cuModuleLoadData, (CUmodule * module, const void *image), module, image)
TRACED(cuMemCreate,
       (CUmemGenericAllocationHandle * handle, size_t size, const CUmemAllocationProp *prop,
        unsigned long long flags),
       handle, size, prop, flags)
TRACED(cuMemMap,
       (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
        unsigned long long flags),
       address, size, offset, handle, flags)
TRACED(cuMemUnmap, (CUdeviceptr address, size_t size), address, size)
TRACED(cuMemExportToShareableHandle,
       (void *descriptor, CUmemGenericAllocationHandle handle, int type, unsigned long long flags),
       descriptor, handle, type, flags)
