/* Allocating: the hit, and the way out to a miss. */
#include "pool/explain.h"
#include "pool/miss.h"

static inline bool region_serves(const region *home, uint64_t start, uint64_t end) {
    return end <= home->frontier &&
           (!home->table.mapped || page_table_is_mapped(&home->table, start, end));
}

/* The address is chosen without looking at the pages, so that a repeated workload repeats its
 * addresses. It is a hit if they turn out to be there. */
static inline block *take_hit(pool *self, const request *wanted) {
    heap *from = &wanted->arena->heap;
    unsigned number = wanted->timeline->number;
    if (UNLIKELY(self->over_limit || !heap_prepare(from, number) ||
                 !block_store_reserve(&self->store, 2)))
        return NULL;
    block *found = heap_find(from, number, request_padded_size(wanted));
    if (UNLIKELY(!found))
        return NULL;
    uint64_t start = round_up(found->start, wanted->alignment);
    if (UNLIKELY(!region_serves(region_of(self, found), start, start + wanted->size)))
        return NULL;
    if (LIKELY(start == found->start))
        return heap_take_low(from, found, wanted->size);
    stamp inherited = found->stamp;
    block *taken = heap_take_range(from, found, start, start + wanted->size);
    taken->stamp = inherited;
    return taken;
}

static sluice_status take_in_scope(pool *self, request *wanted, const driver_scope *scope,
                                   CUstream stream, block **taken, failure *why) {
    if (wanted->timeline) {
        TRY(streams_refuse_capture(wanted->timeline, why));
    } else {
        TRY(streams_identify(&self->streams, scope, stream, &wanted->timeline, why));
        *taken = take_hit(self, wanted);
    }
    return *taken ? SLUICE_OK : serve_miss(self, wanted, taken, why);
}

/* For a miss, and for any request on an unattached stream. */
__attribute__((noinline)) static sluice_status
take_with_driver(pool *self, request *wanted, CUstream stream, block **taken, failure *why) {
    driver_scope scope;
    TRY(pool_enter_driver(self, &scope, why));
    sluice_status status = take_in_scope(self, wanted, &scope, stream, taken, why);
    driver_leave(&scope);
    return status;
}

static inline void hand_out(pool *self, const request *wanted, block *taken) {
    taken->requested = wanted->requested;
    index_insert(&self->index, &self->store, taken);

    cache *own = cache_of(self, wanted->timeline->number);
    tally_add(&self->usage.direct, wanted->requested);
    tally_note_allocation(&self->usage.direct, wanted->requested,
                          usage_known(&self->usage) + (own ? tally_in_use(&own->tally) : 0));
    if (taken->size <= LARGEST_CACHED_BLOCK && own && wanted->timeline->attachments)
        cache_lend(own, taken);
}

sluice_status pool_alloc(pool *self, uint64_t size, uint64_t alignment, CUstream stream,
                         uint64_t *address, failure *why) {
    stream = canonical_stream(stream);
    if (size <= LARGEST_CACHED_BLOCK && alignment == BLOCK_ALIGNMENT) {
        cache *own = cache_of(self, streams_guess_attached(&self->streams, stream));
        if (LIKELY(own && (*address = cache_alloc(own, stream, size))))
            return SLUICE_OK;
    }
    if (UNLIKELY(size > self->pages.card.total))
        return explain_larger_than_card(self, size, why);

    lock_acquire(&self->lock);
    request wanted = {.arena = size < SMALLEST_LARGE_BLOCK ? &self->small : &self->large,
                      .timeline = streams_attached(&self->streams, stream),
                      .requested = size,
                      .size = round_up(size, BLOCK_ALIGNMENT),
                      .alignment = alignment};
    sluice_status status = SLUICE_OK;
    block *taken = LIKELY(wanted.timeline) ? take_hit(self, &wanted) : NULL;
    if (UNLIKELY(!taken))
        status = take_with_driver(self, &wanted, stream, &taken, why);
    if (LIKELY(taken)) {
        *address = taken->start;
        hand_out(self, &wanted, taken);
    }
    lock_release(&self->lock);
    return status;
}
