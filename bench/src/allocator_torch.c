/* PyTorch's caching allocator, through torch_shim.cpp, which is built only where PyTorch is. */
#include "allocator.h"

#include <dlfcn.h>
#include <stdlib.h>

sluice_status allocator_open_torch(allocator *subject, const char *shim_path, bool expandable,
                                   failure *why) {
    /* PyTorch reads this once, while it is being loaded. */
    const char *mode = expandable ? "expandable_segments:True" : "expandable_segments:False";
    if (setenv("PYTORCH_CUDA_ALLOC_CONF", mode, 1) != 0)
        return FAIL_HOST_MEMORY(why);

    void *shim = dlopen(shim_path, RTLD_NOW);
    __typeof__(torch_shim_open) *open_shim = NULL;
    if (shim)
        *(void **)&open_shim = dlsym(shim, "torch_shim_open");
    if (!open_shim)
        return FAIL(why, SLUICE_UNSUPPORTED, "cannot load PyTorch: %s", dlerror());
    return allocator_check(subject, open_shim(subject, expandable), why);
}
