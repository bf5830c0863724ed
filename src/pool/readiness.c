#include "pool/readiness.h"

readiness stamp_readiness(const pool *self, const arena *the_arena, stamp point,
                          const request *wanted) {
    if (!point)
        return READY_FINISHED;
    const timeline *line = streams_timeline_of(&self->streams, point);
    /* The allocators that a stream-owned timeline stands in for keep small and large blocks, and
     * private pools, apart. So its programs may count on that. */
    bool is_own =
        wanted && line == wanted->timeline && (!line->is_device_wide || the_arena == wanted->arena);
    if (!is_own && stays_with_timeline(the_arena, line))
        return READY_NEVER;
    if (point <= line->finished)
        return READY_FINISHED;
    if (is_own)
        return READY_ON_OWN_STREAM;
    if (!streams_can_wait_for(&self->streams, point))
        return timeline_needs_device(line) ? READY_AFTER_HOST_WAIT : READY_NEVER;
    return wanted && request_needs_finished_memory(wanted) ? READY_AFTER_HOST_WAIT
                                                           : READY_AFTER_WAIT;
}

readiness block_readiness(const pool *self, const block *item, const request *wanted) {
    if (item->state == BLOCK_TAKEN)
        return READY_NEVER;
    const arena *the_arena = region_of(self, item)->arena;
    if (item->state == BLOCK_FREE)
        return stamp_readiness(self, the_arena, item->stamp, wanted);
    readiness worst = READY_FINISHED;
    for (uint32_t i = 0; i < item->stamps->count; i++)
        worst =
            less_ready(worst, stamp_readiness(self, the_arena, item->stamps->stamps[i], wanted));
    return worst;
}

readiness region_readiness(const pool *self, const region *the_region) {
    readiness worst = owner_is_frozen(owner_of(the_region)) ? READY_NEVER : READY_FINISHED;
    for (const block *item = the_region->lowest; item && worst != READY_NEVER;
         item = block_above(&self->store, item))
        worst = less_ready(worst, block_readiness(self, item, NULL));
    return worst;
}

bool add_work_on(const pool *self, const block *item, uint64_t start, uint64_t end,
                 stamp_set **work) {
    bool added = true;
    for (; added && item && item->start < end; item = block_above(&self->store, item)) {
        if (block_end(item) <= start)
            continue;
        CHECK(item->state != BLOCK_TAKEN);
        if (item->state == BLOCK_WAITING) {
            for (uint32_t i = 0; added && i < item->stamps->count; i++)
                added = !item->stamps->stamps[i] || stamp_set_insert(work, item->stamps->stamps[i]);
        } else if (item->stamp && item->dirty_start < end && item->dirty_end > start) {
            added = stamp_set_insert(work, item->stamp);
        }
    }
    return added;
}
