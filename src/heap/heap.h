/* A heap of address ranges. Each timeline has bins for the blocks that it freed; finished blocks
 * lie in the bins of timeline 0, and serve all. Finding, taking and freeing take constant time.
 *
 * A freed block joins its finished neighbours, so that one stream sees an unbroken heap, but it
 * remembers which part is dirty, so that they can be split off again for another stream.
 *
 * A block that is merged away is left as BLOCK_TAKEN. So an id that has been kept while the heap
 * changed names a block of some heap if it has any other state. */
#ifndef SLUICE_HEAP_HEAP_H
#define SLUICE_HEAP_HEAP_H

#include "heap/bins.h"

typedef struct heap {
    block_store *store;
    /* While set, epochs do not merge: a busy stream would keep renewing an awaited stamp. */
    bool keep_epochs_apart;
    block_id newest_waiting, oldest_waiting;
    bins **bins_of; /* by timeline, below `timeline_bound`; some are NULL */
    unsigned timeline_bound;
    bins finished;
} heap;

/* `self` must be all zero. False if host memory ran out. */
bool heap_init(heap *self, block_store *store);
void heap_destroy(heap *self);

__attribute__((cold, noinline)) bool heap_add_bins(heap *self, unsigned timeline);

static inline bins *heap_bins(const heap *self, unsigned timeline) {
    return timeline < self->timeline_bound ? self->bins_of[timeline] : NULL;
}

/* A timeline must be prepared before it finds or frees. False if host memory ran out. */
static inline bool heap_prepare(heap *self, unsigned timeline) {
    return LIKELY(heap_bins(self, timeline)) || heap_add_bins(self, timeline);
}

/* Adds a region as one finished block, which stays its lowest. Uses one spare block. */
block *heap_add_region(heap *self, uint64_t start, uint64_t size, uint32_t region);

/* Removes a region in which nothing is taken. */
void heap_remove_region(heap *self, block *lowest);

/* A good fit among the timeline's own blocks and the finished ones, or NULL. */
block *heap_find(const heap *self, unsigned timeline, uint64_t size);

/* Takes the low end of a free block. Uses one spare block. */
block *heap_take_low(heap *self, block *from, uint64_t size);

/* Takes [start, end), which begins in or above `first` and touches no taken block. The caller
 * answers for the work that was on it: the result's stamp is 0. Uses two spare blocks. */
__attribute__((noinline)) block *heap_take_range(heap *self, block *first, uint64_t start,
                                                 uint64_t end);

/* Cuts a taken block in two at `address`, and returns the upper. Uses one spare block. */
block *heap_split_taken(heap *self, block *taken, uint64_t address);

/* Frees a taken block behind `last_work`. */
void heap_free(heap *self, block *taken, stamp last_work);

/* Frees a taken block behind all of its `stamps`. */
void heap_free_waiting(heap *self, block *taken);

/* Moves a free or waiting block behind `last_work`, which must cover all work on it. */
void heap_restamp(heap *self, block *item, stamp last_work);

/* Hands to everyone a timeline's blocks up to `finished`, and the clean ends of its others. Returns
 * how many it looked at. */
size_t heap_share(heap *self, unsigned timeline, stamp finished);

/* Whether a timeline other than this one has freed blocks since its own were last shared. */
bool heap_has_unshared(const heap *self, unsigned timeline);

#endif
