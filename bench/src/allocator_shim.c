/* A C++ library's allocator, through a shim that is built only where that library is. */
#include "allocator.h"

#include <dlfcn.h>

sluice_status allocator_open_shim(allocator *subject, const char *path, const char *variant,
                                  failure *why) {
    void *shim = dlopen(path, RTLD_NOW);
    __typeof__(shim_open) *open_shim = NULL;
    if (shim)
        *(void **)&open_shim = dlsym(shim, "shim_open");
    if (!open_shim)
        return FAIL(why, SLUICE_UNSUPPORTED, "cannot load %s: %s", variant, dlerror());
    return allocator_check(subject, open_shim(subject, variant), why);
}
