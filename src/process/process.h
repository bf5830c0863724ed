/* What a process has one of: the settings, the driver, and a pool for each device in use. */
#ifndef SLUICE_PROCESS_PROCESS_H
#define SLUICE_PROCESS_PROCESS_H

#include "base/check.h"
#include "base/private.h"
#include "pool/pool.h"
#include "process/background.h"

#include <stdatomic.h>

/* Read without a lock. Each entry is set once; at exit, and in a forked child, all become NULL. */
typedef struct pool_directory {
    _Atomic(pool *) by_device[MAX_DEVICES];
    _Atomic(pool *) in_use[MAX_DEVICES + 1]; /* in order of first use, ending with NULL */
    atomic_bool checks_blocks;               /* the `check` setting, once a device is in use */
} pool_directory;

extern pool_directory process_pools;

static inline pool *process_pool_in_use(size_t position) {
    return atomic_load_explicit(&process_pools.in_use[position], memory_order_acquire);
}

/* The one that maps pages there, or NULL. It takes each pool's lock. */
pool *process_pool_with_address(uint64_t address);

/* The device's pool if it is in use, else NULL. */
static inline pool *process_known_pool(int device) {
    if (UNLIKELY(device < 0 || device >= MAX_DEVICES))
        return NULL;
    return atomic_load_explicit(&process_pools.by_device[device], memory_order_acquire);
}

/* The same, but it fails if there is no such device. It makes no context. */
__attribute__((noinline)) sluice_status process_find_pool(int device, pool **found, failure *why);

/* The device's pool, which is started if need be. The first also starts the background thread. */
sluice_status process_start_pool(int device, const background_service *service, pool **started,
                                 failure *why);

/* Starts the background thread with no pool, for a process whose memory goes around Sluice. */
sluice_status process_start_service(const background_service *service, failure *why);

/* The driver has refused `size` bytes of its own. This does not start the device's pool. */
void process_ask_neighbours(int device, uint64_t size, refusals *so_far);

/* Before first use this leaves $SLUICE to be read again, as the program may yet change it. */
sluice_status process_get_settings(settings *values, failure *why);
sluice_status process_configure(const char *options, failure *why);

/* Fails, saying why, in a process that is exiting or was forked after Sluice started CUDA. */
sluice_status process_check_open(failure *why);
bool process_is_closed(void);

/* Whether this thread is starting the driver or a pool, or is otherwise busy with the settings. */
bool process_is_starting_on_this_thread(void);

#endif
