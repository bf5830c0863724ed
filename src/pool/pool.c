/* Making a pool, and attaching streams to it. */
#include "pool/settle.h"

#include <stdlib.h>

#define LARGEST_PAGE (16 * MIB)
#define LARGEST_SMALL_REGION (16 * GIB)

enum {
    PAGES_PER_CARD = 1024, /* so a page is about a thousandth of what can be held */
    ADDRESSES_PER_BYTE = 8
};

static void add_arena(pool *self, arena *added, uint64_t page_size, uint64_t region_size) {
    added->page_size = page_size;
    added->region_size = region_size;
    heap_init(&added->heap, &self->store);
    added->next = self->arenas;
    self->arenas = added;
}

static void add_arenas(pool *self) {
    const card *gpu = &self->pages.card;
    uint64_t limit = self->pages.budget.limit;
    uint64_t share = min_u64(min_u64(limit, gpu->free_at_start) / PAGES_PER_CARD, LARGEST_PAGE);
    uint64_t large_page = max_u64((uint64_t)1 << floor_log2(share | 1), gpu->granularity);
    uint64_t addresses = ADDRESSES_PER_BYTE * min_u64(limit, gpu->total);
    add_arena(self, &self->small, gpu->granularity, min_u64(addresses, LARGEST_SMALL_REGION));
    add_arena(self, &self->large, large_page, addresses);
}

sluice_status pool_create(pool **created, int ordinal, const settings *values, failure *why) {
    card gpu;
    TRY(card_open(&gpu, ordinal, values->backend, why));
    pool *self = calloc_lines(sizeof *self);
    if (!self)
        return FAIL_HOST_MEMORY(why);
    /* Enough for a card full of the smallest blocks, with a free one between every two. */
    if (!block_store_init(&self->store, 2 * gpu.total / BLOCK_ALIGNMENT) ||
        !index_init(&self->index)) {
        block_store_destroy(&self->store);
        free(self);
        return FAIL_HOST_MEMORY(why);
    }
    self->lock.rank = RANK_POOL;
    self->pages.card = gpu;
    self->streams.card = &self->pages.card;
    self->deterministic = self->streams.deterministic = values->deterministic;
    budget_configure(&self->pages.budget, values, gpu.total);
    add_arenas(self);
    *created = self;
    return SLUICE_OK;
}

const card *pool_card(const pool *self) {
    return &self->pages.card;
}

void pool_configure(pool *self, const settings *values) {
    lock_acquire(&self->lock);
    budget_configure(&self->pages.budget, values, self->pages.card.total);
    pool_review_limit(self);
    lock_release(&self->lock);
}

static sluice_status attach_new(pool *self, CUstream stream, failure *why) {
    driver_scope scope;
    TRY(pool_enter_driver(self, &scope, why));
    timeline *line = NULL;
    sluice_status status = streams_identify(&self->streams, &scope, stream, &line, why);
    driver_leave(&scope);
    TRY(status);
    /* When a cache is emptied depends on timing, and so would placement. */
    if (!self->deterministic && !cache_of(self, line->number)) {
        cache *added = cache_create(line, &self->store, &self->usage);
        if (!added)
            return FAIL_HOST_MEMORY(why);
        atomic_store_explicit(&self->caches[line->number], added, memory_order_release);
    }
    streams_attach(&self->streams, line);
    return SLUICE_OK;
}

sluice_status pool_attach(pool *self, CUstream stream, failure *why) {
    if (stream == CU_STREAM_PER_THREAD)
        return FAIL(why, SLUICE_INVALID_ARGUMENT,
                    "the per-thread default stream cannot be attached, since it is another stream "
                    "in each thread; it works unattached");
    stream = canonical_stream(stream);
    sluice_status status = SLUICE_OK;
    lock_acquire(&self->lock);
    timeline *line = streams_attached(&self->streams, stream);
    if (line)
        streams_attach(&self->streams, line);
    else
        status = attach_new(self, stream, why);
    lock_release(&self->lock);
    return status;
}

/* After this nobody may touch the stream, so all that it did must lie behind a fence. */
static sluice_status detach_last(pool *self, timeline *line, failure *why) {
    drain_cache(self, line->number, true);
    driver_scope scope;
    TRY(pool_enter_driver(self, &scope, why));
    sluice_status status = streams_refuse_capture(line, why);
    if (status == SLUICE_OK)
        status = timeline_fence(line, why);
    driver_leave(&scope);
    if (status == SLUICE_OK)
        streams_detach(&self->streams, line);
    return status;
}

sluice_status pool_detach(pool *self, CUstream stream, failure *why) {
    sluice_status status = SLUICE_OK;
    lock_acquire(&self->lock);
    timeline *line = streams_attached(&self->streams, canonical_stream(stream));
    if (!line)
        status = FAIL(why, SLUICE_INVALID_ARGUMENT, "stream %p is not attached to device %d",
                      (void *)stream, self->pages.card.ordinal);
    else if (line->attachments > 1)
        line->attachments--;
    else
        status = detach_last(self, line, why);
    lock_release(&self->lock);
    return status;
}
