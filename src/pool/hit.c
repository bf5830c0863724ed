#include "pool/hit.h"

/* Pages at a region's end may be mapped and yet not be needed, if other streams have finished with
 * their blocks. So a stream that reaches further than before makes a miss of it, now and then. */
__attribute__((noinline)) static bool
should_ask_other_streams(const pool *self, const request *wanted, const block *last) {
    const arena *the_arena = wanted->arena;
    bool reaches_further = !last->stamp || last->start + wanted->size > last->dirty_end;
    return reaches_further && wanted->size >= SMALL_BLOCK_BOUND &&
           the_arena->backing == BACKING_PAGES && the_arena->is_cached && !self->deterministic &&
           is_look_due(self, wanted) &&
           heap_has_unshared(&the_arena->heap, wanted->timeline->number);
}

/* The address is chosen without looking at the pages, so that a repeated workload repeats its
 * addresses. It is a hit if they turn out to be there. */
block *take_hit(pool *self, const request *wanted) {
    heap *from = &wanted->arena->heap;
    unsigned number = wanted->timeline->number;
    if (UNLIKELY(tier_is_over_limit(&self->tier) || !heap_prepare(from, number) ||
                 !block_store_reserve(&self->store, 2)))
        return NULL;
    block *found = find_for(wanted);
    if (UNLIKELY(!found))
        return NULL;
    if (UNLIKELY(from->timeline_bound > 2 && !found->above) &&
        should_ask_other_streams(self, wanted, found))
        return NULL;
    region *the_region = region_of(self, found);
    uint64_t start = wanted->alignment == BLOCK_ALIGNMENT
                         ? found->start
                         : round_up(found->start, wanted->alignment);
    uint64_t end = start + wanted->size;
    if (UNLIKELY(end > the_region->frontier || !region_touch(the_region, start, end)))
        return NULL;
    if (LIKELY(wanted->alignment == BLOCK_ALIGNMENT || start == found->start))
        return heap_take_low(from, found, wanted->size);
    stamp inherited = found->stamp;
    block *taken = heap_take_range(from, found, start, end);
    taken->stamp = inherited;
    return taken;
}

void hand_out(pool *self, const request *wanted, block *taken) {
    account *tag = account_if_tag(self, wanted->account);
    unsigned number = wanted->timeline->number;
    block_set_request(taken, wanted->requested, tag ? tag->number : 0);
    taken->allocated_on = wanted->timeline->label;
    if (wanted->mark) /* the heap has cleared the last one */
        block_set_mark(taken, wanted->mark);

    const cache *own = cache_of(self, number);
    tally_add(&self->usage.direct, wanted->requested);
    tally_note_allocation(&self->usage.direct, wanted->requested,
                          usage_known(&self->usage) +
                              (LIKELY(own) ? tally_in_use(&own->tally) : 0));
    if (tag) {
        tag->direct_allocations++;
        account_raise_peaks(tag, wanted->requested, cache_unreported_of(own, tag));
    }
    index_insert(&self->index, &self->store, taken);
    cache *lender = cache_for(self, wanted->timeline, wanted->arena, taken->size);
    if (UNLIKELY(lender))
        cache_lend(lender, taken);
    pool_stay_awake(self);
}

uint64_t serve_hit(pool *self, const request *wanted) {
    account *tag = account_if_tag(self, wanted->account);
    if (tag && UNLIKELY(!account_charge(tag, wanted->requested)))
        return 0;
    block *taken = take_hit(self, wanted);
    if (UNLIKELY(!taken)) {
        if (tag)
            account_refund(tag, wanted->requested);
        return 0;
    }
    hand_out(self, wanted, taken);
    return taken->start;
}
