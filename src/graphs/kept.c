#include "graphs/kept.h"

#include "graphs/state.h"
#include "pool/caches.h"
#include "pool/live.h"
#include "pool/owner.h"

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

static bool is_unnamed_graph_pool(const owner *the_owner) {
    return the_owner->graph_use && !the_owner->graph_use->handle;
}

/* A graph pool has no caches, so each block that is taken there is live. */
static bool is_clients_output(const block *item) {
    return item->state == BLOCK_TAKEN && label_is_device_wide(item->allocated_on);
}

bool has_outputs_of_unnamed_pools(const pool *self) {
    for (const owner *each = self->owners; each; each = each->next) {
        for (const block *item = NULL;
             is_unnamed_graph_pool(each) && (item = owner_next_block(each, item));) {
            if (is_clients_output(item))
                return true;
        }
    }
    return false;
}

static sluice_status keep_outputs_of_unnamed_pools(pool *self, owner *graph_pool, failure *why) {
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (owner_of(each) == graph_pool || !is_unnamed_graph_pool(owner_of(each)))
            continue;
        for (block *item = each->lowest; item; item = block_above(&self->store, item)) {
            if (is_clients_output(item))
                TRY(keep(self, &graph_pool->freeze, item, why));
        }
    }
    return SLUICE_OK;
}

sluice_status keep_older_blocks(pool *self, owner *graph_pool, CUstream stream, failure *why) {
    if (is_unnamed_graph_pool(graph_pool))
        TRY(keep_outputs_of_unnamed_pools(self, graph_pool, why));
    for (unsigned number = 1; number <= self->streams.count; number++) {
        const timeline *line = self->streams.timelines[number];
        if (timeline_is_owned_by(line, stream))
            TRY(keep_blocks_of(self, graph_pool, line, why));
    }
    return SLUICE_OK;
}
