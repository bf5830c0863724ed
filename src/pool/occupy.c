#include "pool/occupy.h"

#include "pool/hit.h"
#include "pool/region.h"
#include "pool/supply.h"

#include <stdlib.h>

sluice_status take_over_work(pool *self, const request *wanted, const stamp_set *work,
                             stamp *covering, failure *why) {
    timeline *own = wanted->timeline;
    *covering = 0;
    bool waits = false;
    for (uint32_t i = 0; work && i < work->count; i++) {
        stamp point = work->stamps[i];
        if (stamp_timeline(point) == own->number) {
            *covering = point;
        } else if (wanted->cannot_wait || request_needs_finished_memory(wanted)) {
            CHECK(streams_is_finished(&self->streams, point));
        } else if (point) {
            TRY(streams_order_behind(&self->streams, own, point, why));
            waits = true;
        }
    }
    if (waits) {
        TRY(timeline_fence(own, why));
        *covering = own->fenced;
        timeline_want(own, *covering); /* free memory gets this stamp too */
    }
    return SLUICE_OK;
}

static bool brings_unfinished_page(const demand *made, size_t slot) {
    const filling *fillings = made->fillings.items;
    return made->moves &&
           ((fillings[0].to.slot == slot && fillings[0].unfinished) ||
            (fillings[made->moves - 1].to.slot == slot && fillings[made->moves - 1].unfinished));
}

/* A moved page brings its history, so what the block leaves over of one is not finished either. */
static block *carve(const spot *place, const demand *made, stamp inherited) {
    const page_table *table = &place->region->table;
    heap *the_heap = &place->region->arena->heap;
    uint64_t start = place->start;
    uint64_t end = place->end;
    if (brings_unfinished_page(made, slot_at(table, start)))
        start = slot_address(table, slot_at(table, start));
    if (brings_unfinished_page(made, slot_at(table, end - 1)))
        end = slot_address(table, slot_from(table, end));

    (void)region_touch(place->region, start, end);
    block *taken = heap_take_range(the_heap, place->near, start, end);
    taken->stamp = inherited;
    if (end > place->end)
        heap_free(the_heap, heap_split_taken(the_heap, taken, place->end), inherited);
    if (start < place->start) {
        block *leftover = taken;
        taken = heap_split_taken(the_heap, leftover, place->start);
        heap_free(the_heap, leftover, inherited);
    }
    return taken;
}

uint64_t target_with(pool *self, const request *wanted) {
    int64_t in_use = (int64_t)usage_known(&self->usage);
    return target_bytes(&self->tier.target, self->tier.policy.slack,
                        (in_use > 0 ? (uint64_t)in_use : 0) + wanted->requested, self->large_page);
}

sluice_status bytes_held_with(const pool *self, const request *wanted, spot place, uint64_t *bytes,
                              failure *why) {
    TRY(count_staying(self, place.region, place.start, place.end, bytes, why));
    if (!place.region)
        *bytes += region_least_segment(self, wanted);
    else if (place.region->backing == BACKING_PAGES)
        *bytes += page_table_missing(&place.region->table, place.start, place.end) *
                  wanted->arena->page_size;
    return SLUICE_OK;
}

sluice_status fits_once_finished(pool *self, request *wanted, spot place, bool *fits,
                                 failure *why) {
    uint64_t needed = 0;
    TRY(bytes_held_with(self, wanted, place, &needed, why));
    TRY(tier_measure(&self->tier, &wanted->room, why));
    wanted->lacking = excess(needed, tier_capacity(&self->tier, wanted->room, 0));
    *fits = wanted->lacking <= wanted->room.spill;
    return SLUICE_OK;
}

/* Under `deterministic`, a spot is chosen before it is known whether it can be taken now. */
static bool needs_host_wait(const pool *self, const request *wanted, spot place) {
    for (const block *item = place.near; item && item->start < place.end;
         item = block_above(&self->store, item)) {
        if (block_end(item) > place.start &&
            block_readiness(self, item, wanted) == READY_AFTER_HOST_WAIT)
            return true;
    }
    return false;
}

static bool list_empty_slots(demand *needed) {
    const spot *place = &needed->place;
    page_table *table = &place->region->table;
    for (size_t slot = slot_at(table, place->start);
         place->region->backing == BACKING_PAGES && slot < slot_from(table, place->end); slot++) {
        if (bit_is_set(table->mapped, slot))
            continue;
        if (!ARRAY_RESERVE(&needed->fillings, 1))
            return false;
        needed->fillings.items[needed->fillings.count++] = (filling){.to = {table, slot}};
    }
    return true;
}

/* A miss has just fenced every timeline that can be, so what is still wanted needs a wait. */
static void commit(pool *self, demand *met, stamp inherited) {
    const timeline *own = met->wanted->timeline;
    size_t vacated = self->tier.vacated.count;
    pages_commit_fill(&self->tier, met->fillings.items, met->fillings.count, inherited);
    if (own->is_device_wide && own->wanted > own->fenced)
        target_note_stranded(&self->tier.target,
                             (self->tier.vacated.count - vacated) * met->page_size);
}

static sluice_status fill_and_carve(pool *self, demand *needed, block **taken, failure *why) {
    const spot *place = &needed->place;
    if (!list_empty_slots(needed) || !block_store_reserve(&self->store, 4))
        return FAIL_HOST_MEMORY(why);
    TRY(obtain(self, needed, why));
    if (!needed->is_met)
        return SLUICE_OK;
    stamp inherited = 0;
    sluice_status status = SLUICE_OK;
    if (add_work_on(self, place->near, place->start, place->end, &needed->work))
        status = take_over_work(self, needed->wanted, needed->work, &inherited, why);
    else
        status = FAIL_HOST_MEMORY(why);
    if (status != SLUICE_OK) {
        pages_roll_back_fill(&self->tier, needed->fillings.items, needed->fillings.count);
        return status;
    }
    commit(self, needed, inherited);
    *taken = carve(place, needed, inherited);
    return SLUICE_OK;
}

/* Where no context fence is recorded, each move leaves its old mapping until the next wait for the
 * device. Beyond this many the pool grows instead, as the client's own allocator would. */
enum { MOST_VACATED = 4096 };

static bool may_move_unfinished_pages(const pool *self, const request *wanted) {
    return !wanted->cannot_wait &&
           (!wanted->timeline->is_device_wide || self->tier.vacated.count < MOST_VACATED);
}

sluice_status occupy(pool *self, request *wanted, spot place, readiness hardest, block **taken,
                     failure *why) {
    bool is_possible = place.region && !needs_host_wait(self, wanted, place);
    if (is_possible && tier_is_over_limit(&self->tier))
        TRY(fits_once_finished(self, wanted, place, &is_possible, why));
    if (!is_possible)
        return SLUICE_OK;
    demand needed = {.page_size = wanted->arena->page_size,
                     .target = target_with(self, wanted),
                     .room = &wanted->room,
                     .hardest = may_move_unfinished_pages(self, wanted) ? hardest : READY_FINISHED,
                     .wanted = wanted,
                     .place = place};
    sluice_status status = fill_and_carve(self, &needed, taken, why);
    free(needed.fillings.items);
    stamp_set_release(needed.work);
    return status;
}
