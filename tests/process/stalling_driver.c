/* The simulated driver, with a hook in front of its slow calls. */
#include "driver/cuda_abi.h"

#include <dlfcn.h>
#include <string.h>

/* Set before any other thread starts. */
void (*before_slow_call)(void);

static void stall_and_find(const char *name, void *function) {
    before_slow_call();
    void *found = dlsym(dlopen(SIMULATOR_PATH, RTLD_NOW | RTLD_LOCAL), name);
    memcpy(function, (const void *)&found, sizeof found);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are parts of declarations. */
#define SLOW_CALL(name, parameters, arguments)                                                     \
    CUresult name parameters {                                                                     \
        CUresult(*simulated) parameters = NULL;                                                    \
        stall_and_find(#name, (void *)&simulated);                                                 \
        return simulated arguments;                                                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SLOW_CALL(cuMemAlloc_v2, (CUdeviceptr * address, size_t size), (address, size))
SLOW_CALL(cuMemCreate,
          (CUmemGenericAllocationHandle * handle, size_t size, const CUmemAllocationProp *prop,
           unsigned long long flags),
          (handle, size, prop, flags))
SLOW_CALL(cuMemExportToShareableHandle,
          (void *descriptor, CUmemGenericAllocationHandle handle, int type,
           unsigned long long flags),
          (descriptor, handle, type, flags))
