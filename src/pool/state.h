/* What a pool is made of. For the functions of this folder, "a pool" means one whose lock the
 * caller holds, unless pool.h declares them; those that take `why` also need a driver scope. */
#ifndef SLUICE_POOL_STATE_H
#define SLUICE_POOL_STATE_H

#include "heap/heap.h"
#include "order/streams.h"
#include "pages/pages.h"
#include "pool/cache.h"
#include "pool/pool.h"

/* Driver cost is per page, not per byte, so blocks from this size on lie on larger pages. */
#define SMALLEST_LARGE_BLOCK MIB

typedef struct arena {
    uint64_t page_size;   /* plain: the usual size of a segment */
    uint64_t region_size; /* how many addresses to reserve at a time */
    struct arena *next;
    heap heap;
} arena;

/* A run of addresses in an arena. On vmm it is a reservation; on plain it is one segment, and its
 * table has only a start and a size. */
typedef struct region {
    page_table table;
    /* No hit ends above this. It is the region's end, except under `deterministic`. */
    uint64_t frontier;
    arena *arena;
    block *lowest;
} region;

struct pool {
    /* RANK_POOL. Guards this struct and all that it reaches, except where a type says otherwise. */
    lock lock;
    bool over_limit; /* the limit was lowered below `held`, so every request must be weighed */
    bool deterministic;
    block_index index;
    ARRAY(region *) regions; /* by a block's `region`; some are NULL */
    size_t first_region_gap; /* none is NULL below this */
    unsigned host_waiters;
    unsigned
        segments_leaving; /* out of the heap, but still held: cuMemFree runs without the lock */
    uint64_t host_waits;
    pages pages;

    /* Caches read these without the lock, so they keep clear of what is written all the time. */
    _Alignas(CACHE_LINE) usage usage;
    _Alignas(CACHE_LINE) _Atomic(cache *) caches[MAX_TIMELINES]; /* by timeline; set once */

    block_store store;
    streams streams;
    arena *arenas; /* a list */
    arena small, large;
};

/* One allocation on its way. */
typedef struct request {
    arena *arena;
    timeline *timeline;
    uint64_t requested;
    uint64_t size, alignment; /* multiples of BLOCK_ALIGNMENT */
    uint64_t card_overstates; /* bytes that the card reported free, and then did not give */
    bool near_headroom;       /* serving it may have left the card less than the headroom */
} request;

/* What a free block must hold for the request to fit in it however it is aligned. */
static inline uint64_t request_padded_size(const request *wanted) {
    return wanted->size + wanted->alignment - BLOCK_ALIGNMENT;
}

static inline bool pool_has_vmm(const pool *self) {
    return self->pages.card.has_vmm;
}

static inline region *region_of(const pool *self, const block *item) {
    return self->regions.items[item->region];
}

static inline heap *heap_of(const pool *self, const block *item) {
    return &region_of(self, item)->arena->heap;
}

static inline uint64_t region_end(const region *self) {
    return self->table.start + self->table.size;
}

/* Iteration: `for (region *r = next_region(self, NULL); r; r = next_region(self, r))`. */
static inline region *region_from(const pool *self, size_t id) {
    while (id < self->regions.count && !self->regions.items[id])
        id++;
    return id < self->regions.count ? self->regions.items[id] : NULL;
}

static inline region *next_region(const pool *self, const region *previous) {
    return region_from(self, previous ? previous->lowest->region + 1 : 0);
}

static inline cache *cache_of(const pool *self, unsigned timeline_number) {
    return atomic_load_explicit(&self->caches[timeline_number], memory_order_acquire);
}

static inline sluice_status pool_enter_driver(const pool *self, driver_scope *scope, failure *why) {
    return driver_enter(scope, self->pages.card.context, why);
}

/* Call after `held` or the limit has changed. */
static inline void pool_review_limit(pool *self) {
    self->over_limit = self->pages.budget.held > self->pages.budget.limit;
}

#endif
