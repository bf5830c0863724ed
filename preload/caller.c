/* Several frameworks may share one CUDA runtime, so the answer can lie some frames up. Unwinding
 * takes microseconds; it is done once for each path, and notes where on the stack each return
 * address lay. A later call is on that path if the same addresses lie there. */
#include "caller.h"

#include "real.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unwind.h>

enum { MAX_DEPTH = 12, BUCKETS = 256 };

typedef struct call_path {
    const struct call_path *next;
    const void *site;
    framework_id id;
    size_t depth;
    struct {
        size_t offset; /* from the site's stack pointer */
        uintptr_t address;
    } returns[MAX_DEPTH];
} call_path;

/* Paths are only ever added. */
static _Atomic(const call_path *) buckets[BUCKETS];

static const char *library_at(const void *code) {
    Dl_info symbol;
    struct link_map *library = NULL;
    return dladdr1(code, &symbol, (void **)&library, RTLD_DL_LINKMAP) ? library->l_name : NULL;
}

const char *caller_library(call_site site) {
    const char *library = library_at(site.address);
    return library ? library : "";
}

static framework_id framework_in(const char *library) {
    if (!library)
        return FRAMEWORK_NONE;
    framework_id id = framework_of_library(library);
    if (id != FRAMEWORK_NONE)
        return id;
    /* TensorFlow may be linked into any library, or into a server's program. */
    const void *version = loaded_symbol(library, "TF_Version");
    return version && library_at(version) == library ? FRAMEWORK_TENSORFLOW : FRAMEWORK_NONE;
}

__attribute__((no_sanitize("address", "thread"))) static uintptr_t stack_word(const char *place) {
    return *(const uintptr_t *)(const void *)place;
}

typedef struct walk {
    _Unwind_Ptr (*address_of)(struct _Unwind_Context *);
    _Unwind_Word (*stack_of)(struct _Unwind_Context *);
    call_site site;
    const char *last_stack; /* of the frame below, or NULL until the site is reached */
    call_path *path;
    bool is_whole; /* every return address was found on the stack */
} walk;

static void note_return(walk *state, uintptr_t address, const char *stack) {
    call_path *path = state->path;
    const char *place = stack - sizeof address;
    while (place >= state->last_stack && stack_word(place) != address)
        place -= sizeof address;
    state->is_whole &= place >= state->last_stack && path->depth < MAX_DEPTH;
    if (!state->is_whole)
        return;
    path->returns[path->depth].offset = (size_t)(place - state->site.stack);
    path->returns[path->depth++].address = address;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *data) {
    walk *state = data;
    uintptr_t address = state->address_of(frame);
    if (!state->last_stack) {
        if (address == (uintptr_t)state->site.address)
            state->last_stack = state->site.stack;
        return _URC_NO_REASON;
    }
    const char *stack = (const char *)(uintptr_t)state->stack_of(frame);
    note_return(state, address, stack);
    state->last_stack = stack;
    const char *library = library_at((const void *)address);
    if (library && library_is_cuda_runtime(library))
        return _URC_NO_REASON;
    state->path->id = framework_in(library);
    return _URC_END_OF_STACK;
}

/* Every framework is C++ and has loaded the unwinder, so this library need not link to it. Returns
 * whether the path can be known again. */
static bool look_above_runtime(call_site site, call_path *path) {
    static const char unwinder[] = "libgcc_s.so.1";
    void *library = dlopen(unwinder, RTLD_LAZY | RTLD_LOCAL);
    _Unwind_Reason_Code (*unwind)(_Unwind_Trace_Fn, void *) =
        loaded_symbol(unwinder, "_Unwind_Backtrace");
    walk state = {.address_of = loaded_symbol(unwinder, "_Unwind_GetIP"),
                  .stack_of = loaded_symbol(unwinder, "_Unwind_GetCFA"),
                  .site = site,
                  .path = path,
                  .is_whole = true};
    if (library && unwind && state.address_of && state.stack_of)
        (void)unwind(visit_frame, &state);
    return state.is_whole;
}

__attribute__((cold, noinline)) static framework_id learn_path(call_site site,
                                                               _Atomic(const call_path *) *bucket) {
    call_path path = {.site = site.address, .id = FRAMEWORK_NONE};
    const char *library = library_at(site.address);
    if (!library || !library_is_cuda_runtime(library))
        path.id = framework_in(library);
    else if (!look_above_runtime(site, &path))
        return path.id;
    call_path *kept = malloc(sizeof *kept);
    if (kept) {
        *kept = path;
        while (!atomic_compare_exchange_weak(bucket, &kept->next, kept)) {
        }
    }
    return path.id;
}

static bool is_on_path(call_site site, const call_path *path) {
    if (path->site != site.address)
        return false;
    for (size_t i = 0; i < path->depth; i++)
        if (stack_word(site.stack + path->returns[i].offset) != path->returns[i].address)
            return false;
    return true;
}

framework_id caller_framework(call_site site) {
    _Atomic(const call_path *) *bucket = &buckets[(uintptr_t)site.address % BUCKETS];
    for (const call_path *each = atomic_load(bucket); each; each = each->next)
        if (is_on_path(site, each))
            return each->id;
    return learn_path(site, bucket);
}
