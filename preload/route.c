/* Rewrites the slots through which a library calls other libraries. */
#include "route.h"

#include "frameworks.h"
#include "image.h"
#include "libraries.h"
#include "lookup.h"
#include "real.h"
#include "tensorflow_devices.h"

#include <errno.h>
#include <stdlib.h>

static bool rewrite(const image *library) {
    slot each;
    for (size_t cursor = 0; image_next_slot(library, &cursor, &each);) {
        bool is_call = each.kind <= SLOT_ADDRESS && !symbol_is_variable(each.symbol);
        void *function = is_call ? lookup_stand_in(each.name) : NULL;
        if (function && !image_write(library, each.place, (const void *)&function, sizeof function))
            return false;
    }
    return true;
}

/* A sanitizer keeps gaps between a library's variables. */
__attribute__((no_sanitize("address", "thread"))) static void *word_at(uintptr_t address) {
    return *(void **)address;
}

/* A runtime fetches all the driver's calls as it starts, and keeps them among its variables. */
static bool rewrite_fetched(const image *self) {
    if (!real_driver_if_loaded()->cuInit)
        return true;
    for (uintptr_t at = self->data_start; at + sizeof at <= self->data_end; at += sizeof at) {
        void *function = lookup_stand_in_at(word_at(at));
        if (function && !image_write(self, (void *)at, (const void *)&function, sizeof function))
            return false;
    }
    return true;
}

static bool holds(const image *self, const void *function) {
    for (uintptr_t at = self->data_start; at + sizeof at <= self->data_end; at += sizeof at)
        if (word_at(at) == function)
            return true;
    return false;
}

static bool belongs_to(framework_id id, const char *path) {
    bool calls_the_driver_itself = id == FRAMEWORK_JAX || id == FRAMEWORK_TENSORFLOW;
    return framework_of_library(path) == id ||
           (!calls_the_driver_itself && library_is_cuda_runtime(path));
}

int sluice_preload_route(const char *framework_name) {
    framework_id id = framework_find(framework_name);
    if (id == FRAMEWORK_NONE) {
        errno = EINVAL;
        return -1;
    }
    if (id == FRAMEWORK_TENSORFLOW)
        tensorflow_watch();
    library_list loaded;
    int routed = libraries_list(&loaded) ? 0 : -1;
    for (size_t i = 0; i < loaded.count && routed >= 0; i++) {
        if (!belongs_to(id, loaded.items[i].dlpi_name))
            continue;
        image library = image_of(&loaded.items[i]);
        bool is_done = rewrite(&library) && (!library_is_cuda_runtime(loaded.items[i].dlpi_name) ||
                                             rewrite_fetched(&library));
        routed = is_done ? routed + 1 : -1;
    }
    int error = errno;
    free(loaded.items);
    errno = error;
    return routed;
}

int sluice_preload_reaches_runtime(void) {
    library_list loaded;
    bool is_reached = false;
    bool is_listed = libraries_list(&loaded);
    for (size_t i = 0; is_listed && i < loaded.count && !is_reached; i++) {
        image library = image_of(&loaded.items[i]);
        is_reached = library_is_cuda_runtime(loaded.items[i].dlpi_name) &&
                     holds(&library, lookup_stand_in("cuMemAllocAsync"));
    }
    free(loaded.items);
    return is_reached;
}
