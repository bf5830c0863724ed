#include "pool/walk.h"

enum { WAITING_LIST = MAX_TIMELINES };

free_walk walk_begin(const arena *the_arena, uint64_t least) {
    return (free_walk){.arena = the_arena,
                       .first_bin = bin_of(least),
                       .list = least ? the_arena->heap.timeline_bound - 1 : WAITING_LIST,
                       .bin = bin_of(least)};
}

static bool is_where_it_was(const pool *self, const free_walk *walk, const block *item) {
    bool is_in_list = walk->list == WAITING_LIST
                          ? item->state == BLOCK_WAITING
                          : item->state == BLOCK_FREE && item->bin == walk->bin &&
                                stamp_timeline(item->stamp) == walk->list;
    return is_in_list && region_of(self, item)->arena == walk->arena;
}

/* If the last block has left its list, that begins again. */
static block_id next_in_list(const pool *self, const free_walk *walk) {
    const heap *the_heap = &walk->arena->heap;
    const block *last = block_at(&self->store, walk->last);
    bool continues = walk->last && is_where_it_was(self, walk, last);
    if (continues && (last->older || walk->list == WAITING_LIST))
        return last->older;
    if (walk->list == WAITING_LIST)
        return the_heap->newest_waiting;
    const bins *each = the_heap->bins_of[walk->list];
    return each ? each->newest[bins_first_from(each, walk->bin + continues)] : 0;
}

block *walk_next(const pool *self, free_walk *walk) {
    while (!(walk->last = next_in_list(self, walk))) {
        if (walk->list == 0)
            return NULL;
        walk->list = (unsigned)min_u64(walk->list, walk->arena->heap.timeline_bound) - 1;
        walk->bin = walk->first_bin;
    }
    block *next = block_or_null(&self->store, walk->last);
    walk->bin = next->state == BLOCK_FREE ? next->bin : walk->bin;
    return next;
}
