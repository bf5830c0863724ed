#include "real.h"

#include "base/private.h"
#include "base/simulator.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

static const real_calls no_driver;

/* Set once, with no lock: a caller may be a constructor, which holds the loader's. */
static _Atomic(const real_calls *) the_driver;

/* A sanitizer's runtime calls dlsym before it can check anything. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

UNCHECKED dlsym_function *libc_dlsym(void) {
    return (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
}

UNCHECKED void *next_function(void **known, const char *name) {
    void *function = __atomic_load_n(known, __ATOMIC_RELAXED);
    if (!function) {
        function = libc_dlsym()(RTLD_NEXT, name);
        __atomic_store_n(known, function, __ATOMIC_RELAXED);
    }
    return function;
}

static void *next_dlsym;

UNCHECKED dlsym_function *real_dlsym(void) {
    return (dlsym_function *)next_function(&next_dlsym, "dlsym");
}

void real_adopt_programs_dlsym(void) {
    __atomic_store_n(&next_dlsym, loaded_symbol("", "dlsym"), __ATOMIC_RELAXED);
}

void *loaded_symbol(const char *path, const char *name) {
    void *library = dlopen(path[0] ? path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = library ? real_dlsym()(library, name) : NULL;
    if (library)
        dlclose(library);
    (void)dlerror();
    return symbol;
}

/* With bad settings it is the usual driver, and the first allocation says what is wrong. */
static void find_driver_path(char path[PATH_MAX]) {
    settings values;
    bool has_settings = sluice_private_get_settings(&values) == SLUICE_OK;
    (void)snprintf(path, PATH_MAX, "%s", has_settings ? values.driver : "libcuda.so.1");
    if (strcmp(path, "sim") == 0)
        simulator_path(&no_driver, path);
}

static void find_call(void *library, const char *name, void *field) {
    void *symbol = real_dlsym()(library, name);
    memcpy(field, &symbol, sizeof symbol);
}

__attribute__((cold, noinline)) static const real_calls *load(int flags) {
    char path[PATH_MAX];
    find_driver_path(path);
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | flags);
    real_calls *calls = library ? malloc(sizeof *calls) : NULL;
    if (calls) {
#define FIND(name, parameters) find_call(library, #name, &calls->name);
        REAL_CALLS(FIND)
#undef FIND
        calls->library = library;
        const real_calls *none = NULL;
        if (!atomic_compare_exchange_strong(&the_driver, &none, calls))
            free(calls);
    }
    (void)dlerror();
    const real_calls *loaded = atomic_load(&the_driver);
    return loaded ? loaded : &no_driver;
}

const real_calls *real_driver(void) {
    const real_calls *loaded = atomic_load_explicit(&the_driver, memory_order_acquire);
    return loaded ? loaded : load(0);
}

const real_calls *real_driver_if_loaded(void) {
    const real_calls *loaded = atomic_load_explicit(&the_driver, memory_order_acquire);
    return loaded ? loaded : load(RTLD_NOLOAD);
}
