#include "graphs/kept.h"

#include "pool/caches.h"
#include "pool/live.h"

/* A block may be kept for hundreds of graphs, so only its newest stamp is looked at. */
static bool add_keepers_stamp(const pool *self, block *live, stamp point) {
    if (!stamp_set_reserve(&live->stamps, 1))
        return false;
    stamp_set *set = live->stamps;
    stamp newest = set->count ? set->stamps[set->count - 1] : 0;
    bool is_outdated =
        newest == point || (newest >= ONE_EPOCH && streams_is_finished(&self->streams, newest));
    set->count += !is_outdated;
    set->stamps[set->count - 1] = point;
    return true;
}

static sluice_status keep(pool *self, freeze *frozen, block *live, failure *why) {
    if (!frozen->keeper) {
        TRY(streams_add_lane(&self->streams, &frozen->keeper, why));
        frozen->keeper->is_keeper = true;
    }
    return add_keepers_stamp(self, live, timeline_open(frozen->keeper)) ? SLUICE_OK
                                                                        : FAIL_HOST_MEMORY(why);
}

/* Only its own cache can have lent its blocks, and that is closed. Others are not read at all. */
static bool is_live_on(const block *item, const timeline *owned) {
    return item->state == BLOCK_TAKEN && (!item->lender || item->lender == owned->number) &&
           !item->cached && item->allocated_on == owned->label;
}

static sluice_status keep_blocks_of(pool *self, owner *graph_pool, const timeline *owned,
                                    failure *why) {
    drain_cache(self, owned->number, true);
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (owner_of(each) == graph_pool)
            continue;
        for (block *item = each->lowest; item; item = block_above(&self->store, item)) {
            if (is_live_on(item, owned))
                TRY(keep(self, &graph_pool->freeze, item, why));
        }
    }
    return SLUICE_OK;
}

sluice_status keep_older_blocks(pool *self, owner *graph_pool, CUstream stream, failure *why) {
    for (unsigned number = 1; number <= self->streams.count; number++) {
        const timeline *line = self->streams.timelines[number];
        if (timeline_is_owned_by(line, stream))
            TRY(keep_blocks_of(self, graph_pool, line, why));
    }
    return SLUICE_OK;
}
