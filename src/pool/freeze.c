#include "pool/freeze.h"

/* The last replay has finished, so everything that waited for these lanes is free for all. */
static void finish_lanes(pool *self, freeze *frozen) {
    for (size_t i = 0; frozen->lanes.count; i++, frozen->lanes.count--) {
        timeline *line = frozen->lanes.items[i];
        timeline_declare_finished(line, timeline_end_epoch(line));
        line->users = 0;
        for (arena *any = self->arenas; any; any = any->next)
            heap_share(&any->heap, line->number, line->finished);
    }
}

static void finish_keeper(freeze *frozen) {
    timeline *keeper = frozen->keeper;
    timeline_declare_finished(keeper, timeline_end_epoch(keeper));
    keeper->is_keeper = false;
    keeper->users = 0;
    frozen->keeper = NULL;
}

static void forget_finished_eager_work(const pool *self, freeze *frozen) {
    for (uint32_t i = 0; frozen->eager_work && i < frozen->eager_work->count; i++) {
        if (!streams_is_finished(&self->streams, frozen->eager_work->stamps[i]))
            return;
    }
    stamp_set_release(frozen->eager_work);
    frozen->eager_work = NULL;
}

void collect_dead_graphs(pool *self) {
    if (!self->captures)
        return; /* there has been no graph, and there may be a thousand tags */
    for (owner *each = self->owners; each; each = each->next) {
        freeze *frozen = &each->freeze;
        if (frozen->graphs && atomic_load(&frozen->deaths))
            frozen->graphs -= atomic_exchange(&frozen->deaths, 0);
        forget_finished_eager_work(self, frozen);
        if (!frozen->graphs && !frozen->is_announced && frozen->keeper)
            finish_keeper(frozen);
        if (!frozen->graphs && !frozen->eager_work)
            finish_lanes(self, frozen);
    }
}

bool awaits_eager_work(const pool *self) {
    for (const owner *each = self->owners; each; each = each->next) {
        const stamp_set *work = each->freeze.graphs ? NULL : each->freeze.eager_work;
        for (uint32_t i = 0; work && i < work->count; i++) {
            if (!streams_is_finished(&self->streams, work->stamps[i]) &&
                (streams_can_wait_for(&self->streams, work->stamps[i]) ||
                 streams_timeline_of(&self->streams, work->stamps[i])->was_capturing))
                return true;
        }
    }
    return false;
}

bool has_stranded_graph_pool(const pool *self) {
    for (const owner *each = self->owners; each; each = each->next) {
        if (each->freeze.eager_work && !each->freeze.graphs)
            return streams_have_unfenceable_work(&self->streams);
    }
    return false;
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
