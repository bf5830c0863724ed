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

/* The stream's timeline, if a call on it can do without a driver scope; else NULL. */
static inline timeline *known_timeline(pool *self, CUstream stream) {
    if (self->streams.captures_announced)
        return NULL;
    timeline *line = streams_attached(&self->streams, stream);
    return line || self->has_unannounced_captures ? line
                                                  : streams_recognise(&self->streams, stream);
}

/* Calls between two looks at the other streams, where no missing page forces one. */
enum { CALLS_BETWEEN_LOOKS = 256 };

static inline bool is_look_due(const pool *self, const arena *home) {
    return self->streams.uses - home->uses_at_last_look >= CALLS_BETWEEN_LOOKS;
}

/* NULL on a miss. */
block *take_hit(pool *self, const request *wanted);

/* Charges the account, takes a hit and hands it out. 0, with nothing changed, if that fails. */
uint64_t serve_hit(pool *self, const request *wanted);

/* Makes a taken block live. Its account has been charged. */
void hand_out(pool *self, const request *wanted, block *taken);

/* Notes that a block is being placed on [start, end). False if some of its pages are missing. */
static inline bool region_touch(region *home, uint64_t start, uint64_t end) {
    if (LIKELY(region_has_pages(home)))
        return page_table_touch(&home->table, start, end);
    home->touched = true;
    return true;
}

/* The cache through which a block may go on this stream, or NULL. */
static inline cache *cache_for(const pool *self, const timeline *line, const arena *home,
                               uint64_t size) {
    bool may_cache = size <= LARGEST_CACHED_BLOCK && home->is_cached && line->uses_cache &&
                     !self->streams.captures_announced;
    return may_cache ? cache_of(self, line->number) : NULL;
}

#endif
