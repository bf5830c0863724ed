/* Serving a request from memory that is already there. No driver call is made. */
#ifndef SLUICE_POOL_HIT_H
#define SLUICE_POOL_HIT_H

#include "pool/state.h"

/* A free block in which the request fits once it is aligned, or NULL. */
static inline block *find_for(const request *wanted) {
    const heap *from = &wanted->arena->heap;
    block *found = heap_find(from, wanted->timeline->number, wanted->size);
    if (wanted->alignment == BLOCK_ALIGNMENT || !found ||
        round_up(found->start, wanted->alignment) + wanted->size <= block_end(found))
        return found;
    return heap_find(from, wanted->timeline->number, request_padded_size(wanted));
}

/* Calls between two looks at the other streams, where no missing page forces one. */
enum { CALLS_BETWEEN_LOOKS = 256 };

/* A look takes less time than a kernel needs to fill a block of this size. And such blocks are the
 * ones that, put too high, push all later ones higher still. */
#define WORTH_A_LOOK (32 * MIB)

static inline bool is_look_due(const pool *self, const request *wanted) {
    return wanted->size >= WORTH_A_LOOK ||
           self->streams.uses - wanted->arena->uses_at_last_look >= CALLS_BETWEEN_LOOKS;
}

/* NULL on a miss. */
block *take_hit(pool *self, const request *wanted);

/* Charges the account, takes a hit and hands it out. 0, with nothing changed, if that fails. */
uint64_t serve_hit(pool *self, const request *wanted);

/* Makes a taken block live. Its account has been charged. */
void hand_out(pool *self, const request *wanted, block *taken);

/* Notes that a block is being placed on [start, end). False if some of its pages are missing. */
static inline bool region_touch(region *the_region, uint64_t start, uint64_t end) {
    if (LIKELY(the_region->backing == BACKING_PAGES))
        return page_table_touch(&the_region->table, start, end);
    the_region->touched = true;
    return true;
}

/* The cache through which a block may go on this stream, or NULL. */
static inline cache *cache_for(const pool *self, const timeline *line, const arena *the_arena,
                               uint64_t size) {
    bool may_cache = size <= LARGEST_CACHED_BLOCK && the_arena->is_cached && line->uses_cache &&
                     !self->streams.captures_announced;
    return may_cache ? cache_of(self, line->number) : NULL;
}

#endif
