/* Finding the wholly free pages. Hits keep no count for each page, so this is worked out from the
 * blocks when it is needed. */
#ifndef SLUICE_POOL_SURVEY_H
#define SLUICE_POOL_SURVEY_H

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

/* The slots [first, end), which are wholly free and equally ready. Not all need be mapped. */
typedef struct free_run {
    region *region;
    size_t first, end;
    readiness readiness;
    const block *lowest; /* the block at its start; good until the heap changes */
    bool in_other_arena;
} free_run;

/* The runs that have pages: the request's arena's first, and the highest first. Free `items`. */
typedef ARRAY(free_run) survey;

typedef enum survey_depth {
    SURVEY_QUICK,   /* only pages within one free block; takes time in the number of pages */
    SURVEY_THOROUGH /* all; takes time in the number of free blocks */
} survey_depth;

/* `wanted` may be NULL. `found` is all zero, or an earlier survey. */
sluice_status survey_free_pages(const pool *self, const request *wanted, survey_depth depth,
                                survey *found, failure *why);

/* The bytes that would still be held if all pending work finished and everything was trimmed. What
 * lies under [start, end) in `except`, which may be NULL, counts as staying. */
sluice_status count_staying(const pool *self, const region *except, uint64_t start, uint64_t end,
                            uint64_t *bytes, failure *why);

/* Adds the work on [start, end), which begins in or above `item` and has nothing live on it. False
 * if host memory ran out. */
bool add_work_on(const pool *self, const block *item, uint64_t start, uint64_t end,
                 stamp_set **work);

/* Steps *slot down to the run's next mapped slot. Start with *slot at the run's end. */
static inline bool run_next_page(const free_run *run, size_t *slot) {
    size_t end = bits_end_of_last(run->region->table.mapped, run->first, *slot);
    *slot = end - 1;
    return end > run->first;
}

#endif
