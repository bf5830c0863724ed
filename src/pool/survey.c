#include "pool/survey.h"

#include <stdlib.h>

static readiness worse(readiness a, readiness b) {
    return a > b ? a : b;
}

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
        worst = worse(worst, stamp_readiness(self, the_arena, item->stamps->stamps[i], wanted));
    return worst;
}

readiness region_readiness(const pool *self, const region *the_region) {
    readiness worst = owner_is_frozen(owner_of(the_region)) ? READY_NEVER : READY_FINISHED;
    for (const block *item = the_region->lowest; item && worst != READY_NEVER;
         item = block_above(&self->store, item))
        worst = worse(worst, block_readiness(self, item, NULL));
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

/* Turns consecutive stretches of addresses into runs of pages. */
typedef struct surveyor {
    const pool *pool;
    const request *wanted;
    survey *found;
    bool out_of_host_memory;
    region *region;
    /* The page that is partly seen. */
    readiness worst;
    const block *lowest;
} surveyor;

static void add_run(surveyor *self, size_t first, size_t end) {
    if (self->worst == READY_NEVER)
        return;
    end = bits_end_of_last(self->region->table.mapped, first, end);
    if (end == first)
        return;
    if (!ARRAY_RESERVE(self->found, 1)) {
        self->out_of_host_memory = true;
        return;
    }
    bool in_other_arena = self->wanted && self->region->arena != self->wanted->arena;
    self->found->items[self->found->count++] =
        (free_run){self->region, first, end, self->worst, self->lowest, in_other_arena};
}

static void see_stretch(surveyor *self, const block *item, uint64_t start, uint64_t end,
                        readiness ready) {
    const page_table *table = &self->region->table;
    while (start < end) {
        size_t slot = slot_at(table, start);
        bool starts_page = start == slot_address(table, slot);
        self->worst = starts_page ? ready : worse(self->worst, ready);
        self->lowest = starts_page ? item : self->lowest;
        if (slot_at(table, end) == slot)
            return;
        size_t stop = starts_page ? slot_at(table, end) : slot + 1;
        add_run(self, slot, stop);
        start = slot_address(table, stop);
    }
}

static void see_block(surveyor *self, const block *item) {
    readiness ready = block_readiness(self->pool, item, self->wanted);
    if (item->state != BLOCK_FREE || ready == READY_FINISHED) {
        see_stretch(self, item, item->start, block_end(item), ready);
        return;
    }
    see_stretch(self, item, item->start, item->dirty_start, READY_FINISHED);
    see_stretch(self, item, item->dirty_start, item->dirty_end, ready);
    see_stretch(self, item, item->dirty_end, block_end(item), READY_FINISHED);
}

static bool has_movable_pages(const arena *the_arena) {
    return the_arena->backing == BACKING_PAGES && !owner_is_frozen(the_arena->owner);
}

/* Each run of blocks that are not taken is walked once, from its lowest. */
static void see_run_if_lowest(surveyor *self, const block *item) {
    const block_store *store = &self->pool->store;
    if (block_at(store, item->below)->state != BLOCK_TAKEN)
        return;
    for (; item && item->state != BLOCK_TAKEN; item = block_above(store, item))
        see_block(self, item);
}

static void see_from(surveyor *self, const block *item, survey_depth depth) {
    self->region = region_of(self->pool, item);
    self->worst = READY_NEVER; /* whatever lies below it on its first page */
    if (depth == SURVEY_THOROUGH)
        see_run_if_lowest(self, item);
    else
        see_block(self, item);
}

static void see_arena(surveyor *self, const arena *the_arena, survey_depth depth) {
    const block_store *store = &self->pool->store;
    uint64_t least = depth == SURVEY_THOROUGH ? 0 : the_arena->page_size;
    for (unsigned number = 0; number < the_arena->heap.timeline_bound; number++) {
        const bins *each = the_arena->heap.bins_of[number];
        for (const block *item = each ? bins_first(each, store, least) : NULL; item;
             item = bins_next(each, store, item))
            see_from(self, item, depth);
    }
    for (block_id id = depth == SURVEY_THOROUGH ? the_arena->heap.newest_waiting : 0; id;
         id = block_at(store, id)->older)
        see_from(self, block_at(store, id), depth);
}

static int compare_runs(const void *left, const void *right) {
    const free_run *a = left;
    const free_run *b = right;
    if (a->in_other_arena != b->in_other_arena)
        return a->in_other_arena ? 1 : -1;
    return slot_address(&a->region->table, a->first) < slot_address(&b->region->table, b->first)
               ? 1
               : -1;
}

sluice_status survey_free_pages(const pool *self, const request *wanted, survey_depth depth,
                                survey *found, failure *why) {
    found->count = 0;
    surveyor walker = {.pool = self, .wanted = wanted, .found = found};
    for (const arena *each = self->arenas; each; each = each->next) {
        if (has_movable_pages(each))
            see_arena(&walker, each, depth);
    }
    if (walker.out_of_host_memory)
        return FAIL_HOST_MEMORY(why);
    if (found->count > 1)
        qsort(found->items, found->count, sizeof *found->items, compare_runs);
    return SLUICE_OK;
}

sluice_status count_staying(const pool *self, const region *except, uint64_t start, uint64_t end,
                            uint64_t *bytes, failure *why) {
    *bytes = 0;
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        const page_table *table = &each->table;
        if (each->backing == BACKING_PAGES)
            *bytes += bits_count(table->mapped, 0, slot_count(table)) * slot_size(table);
        else if (each->backing != BACKING_LOAN &&
                 (each == except || region_readiness(self, each) == READY_NEVER))
            *bytes += table->size;
    }
    survey free_pages = {0};
    sluice_status status = survey_free_pages(self, NULL, SURVEY_THOROUGH, &free_pages, why);
    for (size_t i = 0; i < free_pages.count; i++) {
        const free_run *run = &free_pages.items[i];
        const page_table *table = &run->region->table;
        size_t count = bits_count(table->mapped, run->first, run->end);
        if (run->region == except)
            count -= bits_count(table->mapped, max_u64(run->first, slot_at(table, start)),
                                min_u64(run->end, slot_from(table, end)));
        *bytes -= count * slot_size(table);
    }
    free(free_pages.items);
    return status;
}
