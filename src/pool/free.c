/* The calls on a live block: freeing it, recording a stream on it, and describing it. */
#include "pool/settle.h"

/* In a block's `stamps`, a timeline's bare number means all its work up to the free. */
static bool lasts_until_the_free(stamp point) {
    return point < ONE_EPOCH;
}

/* The index's link to the live block at `address`, which is now the pool's alone; or NULL. */
static inline block_id *find_live(pool *self, uint64_t address) {
    block_id *link = index_link(&self->index, &self->store, address);
    block *found = &self->store.blocks[*link];
    if (UNLIKELY(!*link) || (found->lender && !cache_recall(cache_of(self, found->lender), found)))
        return NULL;
    return link;
}

/* An unattached stream may be gone by the time anybody looks again, so it is fenced now. */
__attribute__((noinline)) static sluice_status fence_unattached(pool *self, CUstream stream,
                                                                timeline **line, failure *why) {
    driver_scope scope;
    TRY(pool_enter_driver(self, &scope, why));
    sluice_status status = streams_identify(&self->streams, &scope, stream, line, why);
    if (status == SLUICE_OK)
        status = timeline_fence(*line, why);
    driver_leave(&scope);
    return status;
}

/* The stamp of all that the stream has queued. If it is unattached, it must have been fenced since.
 */
static inline stamp stamp_so_far(const timeline *line) {
    return line->attachments ? timeline_open(line) : line->fenced;
}

/* Completes the block's `stamps` with the work that it inherited and with `own`, and drops them if
 * nothing but `own` is unfinished. Room for two more was reserved. */
static void gather_stamps(pool *self, block *freed, stamp own) {
    stamp_set *set = freed->stamps;
    uint32_t recorded = set->count;
    set->count = 0;
    for (uint32_t i = 0; i <= recorded; i++) {
        stamp point = i < recorded ? set->stamps[i] : freed->stamp;
        if (point && lasts_until_the_free(point))
            point = stamp_so_far(streams_timeline_of(&self->streams, point));
        if (point && (self->deterministic || !streams_is_finished(&self->streams, point))) {
            timeline_want(streams_timeline_of(&self->streams, point), point);
            stamp_set_add(set, point);
        }
    }
    stamp_set_add(set, own);
    if (set->count == 1) {
        stamp_set_release(set);
        freed->stamps = NULL;
    }
}

static inline bool keep_in_cache(pool *self, const timeline *line, block *freed) {
    cache *own = cache_of(self, line->number);
    if (!own || !line->attachments)
        return false;
    if (cache_keep(own, freed))
        return true;
    drain_cache(self, line->number, false); /* it is full, perhaps of sizes that are done with */
    return false;
}

static inline sluice_status free_block(pool *self, uint64_t address, CUstream stream,
                                       failure *why) {
    block_id *link = find_live(self, address);
    if (UNLIKELY(!link))
        return SLUICE_INVALID_POINTER;
    block *freed = &self->store.blocks[*link];
    timeline *line = streams_attached(&self->streams, stream);
    if (UNLIKELY(!line))
        TRY(fence_unattached(self, stream, &line, why));

    heap *home = heap_of(self, freed);
    stamp own = stamp_so_far(line);
    bool other_streams =
        freed->stamps || (freed->stamp && stamp_timeline(freed->stamp) != line->number);
    if (UNLIKELY(!heap_prepare(home, line->number) ||
                 (other_streams && !stamp_set_reserve(&freed->stamps, 2))))
        return FAIL_HOST_MEMORY(why);
    if (UNLIKELY(other_streams))
        gather_stamps(self, freed, own);

    tally_add(&self->usage.direct, -freed->requested);
    if (freed->size <= LARGEST_CACHED_BLOCK && !freed->stamps) {
        if (keep_in_cache(self, line, freed))
            return SLUICE_OK;
        link = index_link(&self->index, &self->store, address); /* a drain changes the chains */
    }
    index_unlink(&self->index, &self->store, link);
    line->wanted = own;
    if (UNLIKELY(freed->stamps))
        heap_free_waiting(home, freed);
    else
        heap_free(home, freed, own);
    return SLUICE_OK;
}

bool pool_free_to_cache(pool *self, uint64_t address, CUstream stream) {
    stream = canonical_stream(stream);
    cache *own = cache_of(self, streams_guess_attached(&self->streams, stream));
    return own && cache_free(own, stream, address);
}

sluice_status pool_free(pool *self, uint64_t address, CUstream stream, failure *why) {
    lock_acquire(&self->lock);
    sluice_status status = free_block(self, address, canonical_stream(stream), why);
    lock_release(&self->lock);
    return status;
}

static sluice_status record_stream(pool *self, uint64_t address, CUstream stream, failure *why) {
    const block_id *link = find_live(self, address);
    if (!link)
        return SLUICE_INVALID_POINTER;
    block *live = &self->store.blocks[*link];
    timeline *line = streams_attached(&self->streams, stream);
    if (!line)
        TRY(fence_unattached(self, stream, &line, why));
    if (!stamp_set_reserve(&live->stamps, 1))
        return FAIL_HOST_MEMORY(why);

    /* Either kind covers an earlier record of the timeline: if that was to last until the free, the
     * stream has been detached since. */
    stamp_set *set = live->stamps;
    uint32_t place = 0;
    while (place < set->count && stamp_timeline(set->stamps[place]) != line->number)
        place++;
    set->stamps[place] = line->attachments ? line->number : line->fenced;
    set->count += place == set->count;
    return SLUICE_OK;
}

sluice_status pool_record_stream(pool *self, uint64_t address, CUstream stream, failure *why) {
    lock_acquire(&self->lock);
    sluice_status status = record_stream(self, address, canonical_stream(stream), why);
    lock_release(&self->lock);
    return status;
}

sluice_status pool_block_info(pool *self, uint64_t address, sluice_block_info *info) {
    lock_acquire(&self->lock);
    const block_id *link = find_live(self, address);
    if (link) {
        info->requested = self->store.blocks[*link].requested;
        info->usable = self->store.blocks[*link].size;
        info->device = self->pages.card.ordinal;
    }
    lock_release(&self->lock);
    return link ? SLUICE_OK : SLUICE_INVALID_POINTER;
}
