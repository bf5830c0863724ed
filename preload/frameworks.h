/* The frameworks: the variables that put each on Sluice, those that turn it away, and its
 * libraries. The launcher, the preload library and the Python package share this one table. */
#ifndef SLUICE_PRELOAD_FRAMEWORKS_H
#define SLUICE_PRELOAD_FRAMEWORKS_H

#include "base/settings.h"

typedef enum framework_id {
    FRAMEWORK_JAX,
    FRAMEWORK_TENSORFLOW,
    FRAMEWORK_PYTORCH,
    FRAMEWORK_CUPY,
    FRAMEWORK_DALI,
    FRAMEWORK_RMM,
    FRAMEWORK_COUNT,
    FRAMEWORK_NONE = FRAMEWORK_COUNT /* any other caller */
} framework_id;

/* The lists end with NULL. */
typedef struct framework {
    const char *name; /* which is its tag too */
    const char *title;
    const char *distributions[6];
    const char *route;        /* how it reaches the preload library, in words */
    const char *libraries[5]; /* the start of a file's name or, with slashes, a part of its path */
} framework;

extern const framework frameworks[FRAMEWORK_COUNT];

/* Both give FRAMEWORK_NONE if there is none. */
framework_id framework_find(const char *name);
framework_id framework_of_library(const char *path);

bool library_is_cuda_runtime(const char *path);

/* What a free means to the framework's programs. Those of PyTorch and CuPy were written for a
 * caching allocator, also where Sluice has switched the framework to cudaMallocAsync. */
static inline sluice_contract framework_contract(framework_id id) {
    if (id == FRAMEWORK_PYTORCH)
        return SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH);
    return id == FRAMEWORK_CUPY ? SLUICE_STREAM_OWNED(SLUICE_CLIENT_CUPY) : SLUICE_STREAM_ORDERED;
}

typedef struct framework_switch {
    const char *name;
    char value[1024];
} framework_switch;

typedef struct switch_list {
    size_t count;
    framework_switch items[4];
} switch_list;

/* What is still to be set in this environment to put the framework on Sluice: nothing, if there is
 * an obstacle. The first is the one that chooses its allocator, unless that is set already. */
void framework_switches(framework_id id, serve_choice serve, switch_list *switches);

typedef struct obstacle {
    const char *variable, *value;
    char message[FAILURE_MESSAGE_SIZE]; /* its effect and the fix, fit for a terminal */
} obstacle;

/* Whether a variable of the user's turns the framework away from Sluice. */
bool framework_obstacle(framework_id id, serve_choice serve, obstacle *found);

#endif
