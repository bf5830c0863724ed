#include "pool/kept.h"

#include "pool/live.h"
#include "pool/settle.h"

static sluice_status keep(pool *self, graph_use *graphs, block *live, failure *why) {
    if (!graphs->keeper) {
        TRY(streams_add_lane(&self->streams, &graphs->keeper, why));
        graphs->keeper->is_keeper = true;
    }
    return record_work(live, graphs->keeper, timeline_open(graphs->keeper)) ? SLUICE_OK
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
        if (owner_of(each) == graph_pool || stays_with_timeline(each->arena, owned))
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

bool let_go_of_kept_blocks(pool *self) {
    bool any = false;
    for (const arena *each = self->arenas; each; each = each->next) {
        for (block_id id = each->heap.newest_waiting; id; id = block_at(&self->store, id)->older)
            any |= let_go(self, block_at(&self->store, id)->stamps);
    }
    return any;
}
