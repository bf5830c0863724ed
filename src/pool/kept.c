#include "pool/kept.h"

#include "pool/live.h"
#include "pool/settle.h"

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

static sluice_status keep(pool *self, graph_use *graphs, block *live, failure *why) {
    if (!graphs->keeper) {
        TRY(streams_add_lane(&self->streams, &graphs->keeper, why));
        graphs->keeper->is_keeper = true;
    }
    return add_keepers_stamp(self, live, timeline_open(graphs->keeper)) ? SLUICE_OK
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
                TRY(keep(self, &graph_pool->graphs, item, why));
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

/* The launches made so far must still finish, so the device's work takes the keeper's place. */
static bool let_go(pool *self, stamp_set *work) {
    bool was_kept = false;
    for (stamp *point = work->stamps; point < work->stamps + work->count; point++) {
        if (streams_is_finished(&self->streams, *point) ||
            !streams_timeline_of(&self->streams, *point)->is_keeper)
            continue;
        *point = timeline_open(self->streams.unknown);
        timeline_want(self->streams.unknown, *point);
        was_kept = true;
    }
    return was_kept;
}

static bool has_stamp_of(const stamp_set *work, const timeline *line) {
    for (uint32_t i = 0; i < work->count; i++) {
        if (stamp_timeline(work->stamps[i]) == line->number)
            return true;
    }
    return false;
}

/* The largest go first, so that a small workspace outlasts a large tensor. `owned` may be NULL. */
static bool let_go_of_largest(pool *self, const timeline *owned, uint64_t needed) {
    uint64_t given_up = 0;
    for (uint64_t least = (uint64_t)1 << floor_log2(needed); least >= BLOCK_ALIGNMENT; least /= 2) {
        for (const arena *each = self->arenas; each; each = each->next) {
            for (block *item = block_or_null(&self->store, each->heap.newest_waiting);
                 item && given_up < needed; item = block_or_null(&self->store, item->older)) {
                if (item->size >= least && (!owned || has_stamp_of(item->stamps, owned)) &&
                    let_go(self, item->stamps))
                    given_up += item->size;
            }
        }
    }
    return given_up > 0;
}

bool let_go_of_kept_blocks(pool *self, const request *wanted) {
    return self->streams.anywhere && (let_go_of_largest(self, wanted->timeline, wanted->size) ||
                                      let_go_of_largest(self, NULL, wanted->size));
}
