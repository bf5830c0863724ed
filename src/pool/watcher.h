/* What a pool keeps of its waits for the device. See pool/device_wait.h. */
#ifndef SLUICE_POOL_WATCHER_H
#define SLUICE_POOL_WATCHER_H

#include "base/array.h"
#include "driver/driver.h"
#include "heap/stamp.h"

#include <stdatomic.h>

typedef struct device_wait {
    ARRAY(stamp) ended; /* the epochs that it finishes */
    unsigned peer_count;
    uint64_t reading_devices; /* whose other contexts it covers */
} device_wait;

enum { MODULES_IN_FULL_STOCK = 64 };

/* The empty modules of the pool's context. A watcher uses one up each time that it waits there. */
typedef struct module_stock {
    CUmodule modules[MODULES_IN_FULL_STOCK];
    unsigned count;
    bool is_checked; /* an unload has been seen to wait */
    bool is_loading; /* some thread is filling it, without the lock */
    /* Peers read these with no lock: whether a load was tried in this context, and when the next
     * module may be used, by the policy's clock. */
    atomic_bool was_tried;
    _Atomic uint64_t usable_from;
} module_stock;

typedef struct watcher {
    atomic_bool is_running;  /* also read with no lock, at exit */
    atomic_bool is_prepared; /* an allocation has filled the stock; read with no lock */
    uint64_t began_at;
    module_stock stock;
    device_wait wait; /* while it runs, its thread alone touches this */
} watcher;

/* After a reset, which has destroyed them. */
static inline void watcher_forget_modules(watcher *self) {
    self->stock.count = 0;
    self->stock.was_tried = false;
    atomic_store(&self->is_prepared, false);
    atomic_store(&self->stock.usable_from, 0);
}

#endif
