/* Rewrites the slots through which a library calls other libraries. */
#include "route.h"

#include "base/private.h"
#include "context_calls.h"
#include "frameworks.h"
#include "image.h"
#include "libraries.h"
#include "lookup.h"
#include "messages.h"
#include "real.h"
#include "tensorflow_devices.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool is_routing;

/* The loader's count of the libraries that it has ever added, when all were last routed. */
static _Atomic uint64_t adds_routed;

/* What is asked of the loader beforehand, as it cannot be used during a visit. */
typedef struct routing {
    uint64_t adds;             /* the loader's count, from before the rest was asked */
    uintptr_t lowest, highest; /* of the driver's functions that have stand-ins */
    const void *behind[4];     /* code in each library that must reach the driver directly */
    int error;
} routing;

static void redirect(routing *self, const image *library, void *place, void *function) {
    if (!image_write(library, place, (const void *)&function, sizeof function))
        self->error = errno;
}

/* Returns whether the library has a way to the driver's calls. An address that is not dlsym's may
 * be a variable's, or an absent weak symbol's, so it is left to be judged by its value. */
static bool rewrite_slots(routing *self, const image *library) {
    bool has_a_way = false;
    slot each;
    for (size_t cursor = 0; image_next_slot(library, &cursor, &each);) {
        void *function = lookup_stand_in(each.name);
        has_a_way |= function != NULL;
        if (function && (each.kind == SLOT_CALL || strcmp(each.name, "dlsym") == 0))
            redirect(self, library, each.place, function);
    }
    return has_a_way;
}

/* A sanitizer keeps gaps between a library's variables. */
__attribute__((no_sanitize("address", "thread"))) static void *word_at(void *const *place) {
    return *place;
}

/* A runtime fetches all the driver's calls as it starts, and keeps them among its variables. */
static void rewrite_fetched(routing *self, const image *library) {
    void **at = NULL;
    void **end = NULL;
    for (size_t cursor = 0; image_next_variables(library, &cursor, &at, &end);) {
        for (; at < end; at++) {
            void *word = word_at(at);
            if ((uintptr_t)word < self->lowest || (uintptr_t)word > self->highest)
                continue;
            void *function = lookup_stand_in_at(word);
            if (function && !image_contains(library, word))
                redirect(self, library, (void *)at, function);
        }
    }
}

static void route_library(const struct dl_phdr_info *loaded, void *data) {
    routing *self = data;
    if (loaded->dlpi_adds != self->adds)
        return; /* the driver may have come since, and would be taken for one of its users */
    image library = image_of(loaded);
    for (size_t i = 0; i < sizeof self->behind / sizeof *self->behind; i++)
        if (image_contains(&library, self->behind[i]))
            return;
    if (rewrite_slots(self, &library) && self->highest)
        rewrite_fetched(self, &library);
}

/* Returns 0, or the errno of a slot that could not be written. Threads that race here write the
 * same twice. */
static int route_new_libraries(void) {
    static _Thread_local bool is_at_work; /* a wrapper of malloc may call dlsym */
    if (is_at_work || libraries_added() == atomic_load(&adds_routed))
        return 0;
    is_at_work = true;
    routing self;
    uint64_t adds = 0;
    do {
        adds = libraries_added();
        self = (routing){.adds = adds,
                         .behind = {&is_routing, (void *)sluice_private_log, (void *)real_dlsym(),
                                    (void *)real_driver_if_loaded()->cuInit}};
        lookup_real_span(&self.lowest, &self.highest);
    } while (!libraries_visit_new(&adds_routed, &adds, route_library, &self) || adds != self.adds);
    atomic_store(&adds_routed, adds);
    is_at_work = false;
    return self.error;
}

int sluice_preload_route(void) {
    int error = 0;
    if (!lookup_is_preloaded()) {
        real_adopt_programs_dlsym();
        atomic_store(&is_routing, true);
        error = route_new_libraries();
        if (!contexts_catch_up())
            error = ENOMEM;
    }
    tensorflow_watch();
    if (error)
        atomic_store(&adds_routed, 0); /* so that the next call does not pass over the failure */
    errno = error;
    return error ? -1 : 0;
}

void route_catch_up(void) {
    if (!atomic_load(&is_routing))
        return;
    int callers_errno = errno;
    int error = route_new_libraries();
    if (error)
        say(SLUICE_LOG_WARN, "a library's calls to CUDA go around Sluice and its limit: %s",
            strerror(error));
    errno = callers_errno;
}

static bool holds(const image *library, const void *function) {
    void **at = NULL;
    void **end = NULL;
    for (size_t cursor = 0; image_next_variables(library, &cursor, &at, &end);)
        for (; at < end; at++)
            if (word_at(at) == function)
                return true;
    return false;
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
