#include "pool/deterministic.h"

#include "pool/occupy.h"

static bool is_below_frontier(spot place) {
    return place.region && place.end <= place.region->frontier;
}

/* The least recently used of the other timelines that have free blocks here, or NULL. */
static const timeline *oldest_other(const pool *self, const request *wanted) {
    const heap *home = &wanted->arena->heap;
    const timeline *oldest = NULL;
    for (unsigned number = 1; number < home->timeline_bound; number++) {
        const timeline *line = self->streams.timelines[number];
        if (line != wanted->timeline && home->bins_of[number] &&
            !bins_are_empty(home->bins_of[number]) &&
            (!oldest || line->last_used < oldest->last_used))
            oldest = line;
    }
    return oldest;
}

static sluice_status take_over_bins(pool *self, const request *wanted, const timeline *other,
                                    failure *why) {
    heap *home = &wanted->arena->heap;
    const bins *theirs = home->bins_of[other->number];
    stamp latest = 0;
    for (block *item = bins_first(theirs, &self->store, 0); item;
         item = bins_next(theirs, &self->store, item))
        latest = max_u64(latest, item->stamp);
    TRY(streams_order_behind(&self->streams, wanted->timeline, latest, why));
    TRY(timeline_fence(wanted->timeline, why));
    while (!bins_are_empty(theirs))
        heap_restamp(home, bins_first(theirs, &self->store, 0), wanted->timeline->fenced);
    return SLUICE_OK;
}

static sluice_status take_over_oldest_waiting(pool *self, const request *wanted, failure *why) {
    heap *home = &wanted->arena->heap;
    block *oldest = &self->store.blocks[home->oldest_waiting];
    stamp covering = 0;
    TRY(take_over_work(self, wanted->timeline, oldest->stamps, &covering, why));
    heap_restamp(home, oldest, covering);
    return SLUICE_OK;
}

static void move_frontier(const pool *self, spot place) {
    const page_table *table = &place.region->table;
    uint64_t extent = place.end - table->start;
    extent += (uint64_t)(budget_growing_slack(&self->pages.budget) * (double)extent);
    place.region->frontier =
        table->start + min_u64(round_up(extent, slot_size(table)), table->size);
}

sluice_status spot_deterministic(pool *self, request *wanted, spot *found, failure *why) {
    heap *home = &wanted->arena->heap;
    if (!is_below_frontier(spot_from_bins(self, wanted))) {
        for (unsigned number = 1; number < home->timeline_bound; number++) {
            if (number != wanted->timeline->number)
                heap_share(home, number, 0); /* only what was never used */
        }
    }
    while (!is_below_frontier(spot_from_bins(self, wanted))) {
        const timeline *other = oldest_other(self, wanted);
        if (other)
            TRY(take_over_bins(self, wanted, other, why));
        else if (home->oldest_waiting)
            TRY(take_over_oldest_waiting(self, wanted, why));
        else
            break;
    }
    TRY(spot_usual(self, wanted, found, why));
    if (found->region && !is_below_frontier(*found))
        move_frontier(self, *found);
    return SLUICE_OK;
}
