#include "pool/deterministic.h"

#include "pool/occupy.h"
#include "pool/share.h"

static bool is_below_frontier(spot place) {
    return place.region && place.end <= place.region->frontier;
}

static stamp latest_in(const pool *self, const bins *theirs) {
    stamp latest = 0;
    for (const block *item = bins_first(theirs, &self->store, 0); item;
         item = bins_next(theirs, &self->store, item))
        latest = max_u64(latest, item->stamp);
    return latest;
}

/* Whether a device-wide timeline has been fenced depends on timing, so that is not asked. */
static bool may_take_over(const pool *self, const request *wanted, stamp point) {
    const timeline *line = streams_timeline_of(&self->streams, point);
    if (!point || line == wanted->timeline)
        return true;
    return line->is_device_wide ? !stays_with_timeline(wanted->arena, line)
                                : streams_can_wait_for(&self->streams, point);
}

static bool may_take_over_all(const pool *self, const request *wanted, const stamp_set *work) {
    for (uint32_t i = 0; i < work->count; i++) {
        if (!may_take_over(self, wanted, work->stamps[i]))
            return false;
    }
    return true;
}

/* Of the other timelines with free blocks here, the latest stamp of the least recently used. */
static stamp oldest_other(const pool *self, const request *wanted) {
    const heap *the_heap = &wanted->arena->heap;
    stamp oldest = 0;
    for (unsigned number = 1; number < the_heap->timeline_bound; number++) {
        const timeline *line = self->streams.timelines[number];
        if (line == wanted->timeline || !the_heap->bins_of[number] ||
            (oldest && line->last_used > streams_timeline_of(&self->streams, oldest)->last_used))
            continue;
        stamp latest = latest_in(self, the_heap->bins_of[number]);
        if (latest && may_take_over(self, wanted, latest))
            oldest = latest;
    }
    return oldest;
}

static sluice_status take_over_bins(pool *self, const request *wanted, stamp latest, failure *why) {
    heap *the_heap = &wanted->arena->heap;
    const bins *theirs = the_heap->bins_of[stamp_timeline(latest)];
    stamp_set *work = NULL;
    if (!stamp_set_insert(&work, latest))
        return FAIL_HOST_MEMORY(why);
    stamp covering = 0;
    sluice_status status = take_over_work(self, wanted, work, &covering, why);
    stamp_set_release(work);
    while (status == SLUICE_OK && !bins_are_empty(theirs))
        heap_restamp(the_heap, bins_first(theirs, &self->store, 0), covering);
    return status;
}

/* The oldest waiting block that does not wait for a graph, or NULL. */
static block *oldest_waiting(const pool *self, const request *wanted) {
    block *item = block_or_null(&self->store, wanted->arena->heap.oldest_waiting);
    while (item && !may_take_over_all(self, wanted, item->stamps))
        item = block_or_null(&self->store, item->newer);
    return item;
}

static sluice_status take_over_waiting(pool *self, const request *wanted, block *oldest,
                                       failure *why) {
    heap *the_heap = &wanted->arena->heap;
    stamp covering = 0;
    TRY(take_over_work(self, wanted, oldest->stamps, &covering, why));
    heap_restamp(the_heap, oldest, covering);
    return SLUICE_OK;
}

static void move_frontier(const pool *self, spot place) {
    const page_table *table = &place.region->table;
    uint64_t extent = place.end - table->start;
    extent += (uint64_t)(growing_slack(self->tier.policy.slack) * (double)extent);
    place.region->frontier =
        table->start + min_u64(round_up(extent, slot_size(table)), table->size);
}

sluice_status spot_deterministic(pool *self, request *wanted, spot *found, bool *must_wait,
                                 failure *why) {
    *found = (spot){0};
    if (!is_below_frontier(spot_from_bins(self, wanted)))
        share_never_used(&wanted->arena->heap, wanted->timeline->number);
    while (!is_below_frontier(spot_from_bins(self, wanted))) {
        stamp other = oldest_other(self, wanted);
        block *waiting = other ? NULL : oldest_waiting(self, wanted);
        if (!other && !waiting)
            break;
        *must_wait = (other ? stamp_readiness(self, wanted->arena, other, wanted)
                            : block_readiness(self, waiting, wanted)) == READY_AFTER_HOST_WAIT;
        if (*must_wait)
            return SLUICE_OK;
        TRY(other ? take_over_bins(self, wanted, other, why)
                  : take_over_waiting(self, wanted, waiting, why));
    }
    TRY(spot_usual(self, wanted, found, why));
    if (found->region && !is_below_frontier(*found))
        move_frontier(self, *found);
    return SLUICE_OK;
}
