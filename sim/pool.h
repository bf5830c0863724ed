/* The driver's own memory pools. */
#ifndef SIM_POOL_H
#define SIM_POOL_H

#include "support.h"

typedef struct Gauge {
    uint64_t now, most;
} Gauge;

typedef struct Pool {
    CUmemLocation location;
    bool is_default;
    size_t references;   /* Its handle and its blocks. */
    uint32_t accessible; /* A bit for each device. */
    uint64_t largest, release_threshold;
    int reuse[3];
    Gauge used, reserved;
} Pool;

/* An error unless the device has pools. */
CUresult pool_current(int device, Pool **pool);
CUresult pool_find(CUmemoryPool handle, Pool **pool);
void pool_release(Pool *pool);

static inline void gauge_add(Gauge *gauge, uint64_t bytes) {
    gauge->now += bytes;
    if (gauge->now > gauge->most)
        gauge->most = gauge->now;
}

#endif
