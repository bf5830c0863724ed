/* What a pool keeps of its waits for the device. See pool/device_wait.h. */
#ifndef SLUICE_POOL_WATCHER_H
#define SLUICE_POOL_WATCHER_H

#include "base/array.h"
#include "heap/stamp.h"
#include "memory/host_store.h"

#include <stdatomic.h>

typedef struct device_wait {
    ARRAY(stamp) ended; /* the epochs that it finishes */
    unsigned peer_count;
} device_wait;

typedef struct watcher {
    atomic_bool is_running; /* also read with no lock, at exit */
    uint64_t began_at;
    uint64_t barred_until; /* since NCCL was found at work */
    /* While it runs, its thread alone touches these. */
    device_wait wait;
    host_chunk *surplus;
} watcher;

#endif
