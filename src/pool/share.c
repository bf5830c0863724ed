#include "pool/share.h"

/* A waiting block goes back to the bins once one stream at most is still at work on it. */
static void return_if_ready(pool *self, arena *the_arena, block *waiting) {
    const stamp_set *set = waiting->stamps;
    unsigned unfinished = 0;
    /* Vacated addresses have no bytes to be finished, so they rejoin their stream's blocks. */
    stamp last_work = set->vacated ? set->stamps[0] : 0;
    for (uint32_t i = 0; i < set->count; i++) {
        stamp point = set->stamps[i];
        const timeline *line = streams_timeline_of(&self->streams, point);
        if (!point ||
            (point <= line->finished && (set->vacated || !stays_with_timeline(the_arena, line))))
            continue;
        if (line->is_keeper)
            return;
        unfinished++;
        last_work = point;
    }
    if (unfinished <= (set->vacated ? 0U : 1U) &&
        heap_prepare(&the_arena->heap, stamp_timeline(last_work)))
        heap_restamp(&the_arena->heap, waiting, last_work);
}

size_t return_waiting_blocks(pool *self, arena *the_arena) {
    size_t seen = 0;
    for (block_id id = the_arena->heap.newest_waiting; id; seen++) {
        block *waiting = block_or_null(&self->store, id);
        id = waiting->older;
        return_if_ready(self, the_arena, waiting);
    }
    return seen;
}

size_t share_finished(pool *self, arena *the_arena, unsigned except) {
    size_t seen = return_waiting_blocks(self, the_arena);
    for (unsigned number = 1; number < the_arena->heap.timeline_bound; number++) {
        const timeline *line = self->streams.timelines[number];
        if (number != except)
            seen += heap_share(&the_arena->heap, number,
                               stays_with_timeline(the_arena, line) ? 0 : line->finished);
    }
    return seen;
}

void share_never_used(heap *blocks, unsigned except) {
    for (unsigned number = 1; number < blocks->timeline_bound; number++) {
        if (number != except)
            heap_share(blocks, number, 0);
    }
}
