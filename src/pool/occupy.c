#include "pool/occupy.h"

#include "pool/hit.h"
#include "pool/plan.h"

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

static bool brings_unfinished_page(const plan *made, size_t slot) {
    const filling *fillings = made->fillings.items;
    return made->moves &&
           ((fillings[0].to.slot == slot && fillings[0].unfinished) ||
            (fillings[made->moves - 1].to.slot == slot && fillings[made->moves - 1].unfinished));
}

/* A moved page brings its history, so what the block leaves over of one is not finished either. */
static block *carve(const spot *place, const plan *made, stamp inherited) {
    const page_table *table = &place->region->table;
    heap *home = &place->region->arena->heap;
    uint64_t start = place->start;
    uint64_t end = place->end;
    if (brings_unfinished_page(made, slot_at(table, start)))
        start = slot_address(table, slot_at(table, start));
    if (brings_unfinished_page(made, slot_at(table, end - 1)))
        end = slot_address(table, slot_from(table, end));

    (void)region_touch(place->region, start, end);
    block *taken = heap_take_range(home, place->near, start, end);
    taken->stamp = inherited;
    if (end > place->end)
        heap_free(home, heap_split_taken(home, taken, place->end), inherited);
    if (start < place->start) {
        block *leftover = taken;
        taken = heap_split_taken(home, leftover, place->start);
        heap_free(home, leftover, inherited);
    }
    return taken;
}

/* The card gave less than it reported, so the next plan counts on less than this one asked for. */
static void distrust_card(request *wanted, const plan *made, uint64_t released, size_t created) {
    uint64_t page_size = wanted->arena->page_size;
    uint64_t given = min_u64(created * page_size, plan_new_bytes(made, wanted) - page_size);
    wanted->card_overstates += made->card_free + released - given;
}

static sluice_status carry_out(pool *self, request *wanted, const spot *place, plan *made,
                               block **taken, failure *why) {
    if (!block_store_reserve(&self->store, 4))
        return FAIL_HOST_MEMORY(why);
    uint64_t released = 0;
    for (size_t i = 0; i < made->releases.count; i++) {
        TRY(pages_release(&self->pages, made->releases.items[i], 0, why));
        released += slot_size(made->releases.items[i].table);
    }
    self->pages.budget.churn += released;

    filling *fillings = made->fillings.items;
    size_t count = made->fillings.count;
    size_t created = 0;
    sluice_status status = pages_begin_fill(&self->pages, fillings, count, &created, why);
    if (status == SLUICE_OUT_OF_MEMORY && plan_new_bytes(made, wanted)) {
        distrust_card(wanted, made, released, created);
        return SLUICE_OK;
    }
    TRY(status);

    stamp inherited = 0;
    status = take_over_work(self, wanted, made->work, &inherited, why);
    if (status != SLUICE_OK) {
        pages_roll_back_fill(&self->pages, fillings, count);
        return status;
    }
    pages_commit_fill(&self->pages, fillings, count, inherited);
    *taken = carve(place, made, inherited);
    return SLUICE_OK;
}

sluice_status occupy(pool *self, request *wanted, spot place, readiness hardest, block **taken,
                     failure *why) {
    plan made = {.feasible = place.region != NULL};
    sluice_status status = SLUICE_OK;
    while (status == SLUICE_OK && made.feasible && !*taken) {
        status = plan_pages(self, wanted, &place, hardest, &made, why);
        if (status == SLUICE_OK && made.feasible)
            status = carry_out(self, wanted, &place, &made, taken, why);
    }
    plan_discard(&made);
    return status;
}
