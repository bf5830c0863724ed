/* What work stands between freed memory and its next use. */
#ifndef SLUICE_POOL_READINESS_H
#define SLUICE_POOL_READINESS_H

#include "pool/state.h"

/* What it takes to use some memory, easiest first. */
typedef enum readiness {
    READY_FINISHED,
    READY_ON_OWN_STREAM,   /* pending, but only behind the requester's own work */
    READY_AFTER_WAIT,      /* pending on another stream, which the requester's can wait for */
    READY_AFTER_HOST_WAIT, /* pending, and only the host can wait for that */
    READY_NEVER            /* live, cached, or behind work that cannot be waited for: a graph's */
} readiness;

/* Of memory in `the_arena` behind a stamp, and of a block. `wanted` may be NULL. */
readiness stamp_readiness(const pool *self, const arena *the_arena, stamp point,
                          const request *wanted);
readiness block_readiness(const pool *self, const block *item, const request *wanted);

/* Whether it is live, or a graph may use it: a graph uses the free blocks of its pool too, and any
 * older block that was freed in its capture. */
static inline bool block_is_needed(const pool *self, const block *item) {
    return owner_of(region_of(self, item))->freeze.graphs ||
           block_readiness(self, item, NULL) == READY_NEVER;
}

/* That of the region's least ready block, or READY_NEVER if its owner is frozen. */
readiness region_readiness(const pool *self, const region *the_region);

/* Adds the work on [start, end), which begins in or above `item` and has nothing live on it. False
 * if host memory ran out. */
bool add_work_on(const pool *self, const block *item, uint64_t start, uint64_t end,
                 stamp_set **work);

static inline readiness less_ready(readiness a, readiness b) {
    return a > b ? a : b;
}

#endif
