/* What there is one of in a process: the settings, the driver, and a pool for each device in use.
 */
#ifndef SLUICE_PROCESS_PROCESS_H
#define SLUICE_PROCESS_PROCESS_H

#include "base/check.h"
#include "pool/pool.h"

#include <stdatomic.h>

enum { MAX_DEVICES = 64 };

/* Each entry is set once, and read without a lock. */
typedef struct pool_directory {
    _Atomic(pool *) by_device[MAX_DEVICES];
    _Atomic(pool *) in_use[MAX_DEVICES + 1]; /* in order of first use, ending with NULL */
} pool_directory;

extern pool_directory process_pools;

static inline pool *process_pool_in_use(size_t position) {
    return atomic_load_explicit(&process_pools.in_use[position], memory_order_acquire);
}

/* The device's pool if it is in use, else NULL. */
static inline pool *process_known_pool(int device) {
    if (UNLIKELY(device < 0 || device >= MAX_DEVICES))
        return NULL;
    return atomic_load_explicit(&process_pools.by_device[device], memory_order_acquire);
}

/* The same, but it fails if there is no such device. It makes no context. */
sluice_status process_find_pool(int device, pool **found, failure *why);

/* The device's pool, which is started if need be. */
sluice_status process_start_pool(int device, pool **started, failure *why);

sluice_status process_configure(const char *options, failure *why);

#endif
