#include "pool/plan.h"

#include "pool/region.h"

#include <stdlib.h>

typedef struct planner {
    pool *pool;
    const request *wanted;
    const spot *place;
    plan *plan;
    survey free_pages;
    uint64_t target;
    /* As they would be after the plan's releases. */
    budget budget;
    uint64_t card_free;
} planner;

uint64_t target_with(pool *self, const request *wanted) {
    const usage *counts = &self->usage;
    int64_t in_use = (int64_t)usage_known(counts);
    uint64_t peak = max_u64(max_u64(counts->direct.peak, counts->peak_before_reset),
                            (in_use > 0 ? (uint64_t)in_use : 0) + wanted->requested);
    return budget_target(&self->pages.budget, peak, self->large.page_size);
}

static bool add_work(stamp_set **work, stamp point) {
    if (!stamp_set_reserve(work, 1))
        return false;
    stamp_set_add(*work, point);
    return true;
}

/* Adds the work on [start, end), which begins in or above `item`. */
static bool add_work_on(const pool *self, const block *item, uint64_t start, uint64_t end,
                        stamp_set **work) {
    bool added = true;
    for (; added && item && item->start < end; item = block_above(&self->store, item)) {
        if (block_end(item) <= start)
            continue;
        CHECK(item->state != BLOCK_TAKEN);
        if (item->state == BLOCK_WAITING) {
            for (uint32_t i = 0; added && i < item->stamps->count; i++)
                added = !item->stamps->stamps[i] || add_work(work, item->stamps->stamps[i]);
        } else if (item->stamp && item->dirty_start < end && item->dirty_end > start) {
            added = add_work(work, item->stamp);
        }
    }
    return added;
}

static bool lies_under(const spot *place, const region *home, size_t slot) {
    return home == place->region && slot >= slot_at(&home->table, place->start) &&
           slot < slot_from(&home->table, place->end);
}

static uint64_t bytes_to_create(const planner *self) {
    return (self->plan->fillings.count - self->plan->moves) * self->wanted->arena->page_size;
}

static bool is_within_slack(const planner *self) {
    return bytes_to_create(self) <= budget_easy_room(&self->budget, self->target, self->card_free);
}

static bool is_within_limit(const planner *self) {
    return bytes_to_create(self) <= budget_room(&self->budget, self->card_free);
}

/* Plans to move pages that are from `easiest` to `hardest` to use, until there are `enough`. */
static bool move_pages(planner *self, readiness easiest, readiness hardest,
                       bool (*enough)(const planner *)) {
    for (size_t i = 0; i < self->free_pages.count && !enough(self); i++) {
        const free_run *run = &self->free_pages.items[i];
        page_table *table = &run->region->table;
        if (run->region->arena->page_size != self->wanted->arena->page_size ||
            run->readiness < easiest || run->readiness > hardest)
            continue;
        for (size_t slot = run->end; !enough(self) && run_next_page(run, &slot);) {
            if (lies_under(self->place, run->region, slot))
                continue;
            filling *move = &self->plan->fillings.items[self->plan->moves++];
            move->from = (slot_ref){table, slot};
            move->unfinished = run->readiness != READY_FINISHED;
            if (move->unfinished && !add_work_on(self->pool, run->lowest, slot_address(table, slot),
                                                 slot_address(table, slot + 1), &self->plan->work))
                return false;
        }
    }
    return true;
}

static bool release_pages_of_other_sizes(planner *self) {
    for (size_t i = 0; i < self->free_pages.count && !is_within_slack(self); i++) {
        const free_run *run = &self->free_pages.items[i];
        page_table *table = &run->region->table;
        uint64_t size = slot_size(table);
        if (size == self->wanted->arena->page_size || run->readiness != READY_FINISHED)
            continue;
        for (size_t slot = run->end; !is_within_slack(self) && run_next_page(run, &slot);) {
            if (table->pages[slot]->mappings > 1)
                continue; /* it would stay held */
            if (!ARRAY_RESERVE(&self->plan->releases, 1))
                return false;
            self->plan->releases.items[self->plan->releases.count++] = (slot_ref){table, slot};
            self->budget.held -= size;
            self->card_free += size;
        }
    }
    return true;
}

/* Lists the missing pages, all to be created so far. */
static bool start_plan(planner *self) {
    plan *made = self->plan;
    const spot *place = self->place;
    page_table *table = &place->region->table;
    made->fillings.count = made->moves = made->releases.count = 0;
    if (made->work)
        made->work->count = 0;
    self->budget = self->pool->pages.budget;
    self->card_free = made->card_free;
    for (size_t slot = slot_at(table, place->start);
         table->mapped && slot < slot_from(table, place->end); slot++) {
        if (bit_is_set(table->mapped, slot))
            continue;
        if (!ARRAY_RESERVE(&made->fillings, 1))
            return false;
        made->fillings.items[made->fillings.count++] = (filling){.to = {table, slot}};
    }
    return add_work_on(self->pool, place->near, place->start, place->end, &made->work);
}

/* New pages within the slack; free pages that need no wait; new pages in exchange for another
 * arena's; new pages up to the limit; and only then pages that need a wait. */
static sluice_status plan_to_depth(planner *self, readiness hardest, survey_depth depth,
                                   failure *why) {
    if (!start_plan(self))
        return FAIL_HOST_MEMORY(why);
    if (!is_within_slack(self)) {
        TRY(survey_free_pages(self->pool, self->wanted, depth, &self->free_pages, why));
        bool may_wait = hardest == READY_AFTER_WAIT;
        if (!move_pages(self, READY_FINISHED, may_wait ? READY_ON_OWN_STREAM : hardest,
                        is_within_slack) ||
            !release_pages_of_other_sizes(self) ||
            (may_wait && !move_pages(self, READY_AFTER_WAIT, READY_AFTER_WAIT, is_within_limit)))
            return FAIL_HOST_MEMORY(why);
    }
    self->plan->feasible = is_within_limit(self);
    return SLUICE_OK;
}

sluice_status plan_pages(pool *self, request *wanted, const spot *place, readiness hardest,
                         plan *made, failure *why) {
    made->feasible = true;
    if (self->over_limit)
        TRY(fits_once_finished(self, wanted, place, &made->feasible, why));
    if (!made->feasible)
        return SLUICE_OK;
    const page_table *table = &place->region->table;
    if (table->mapped && !page_table_is_mapped(table, place->start, place->end))
        TRY(request_card_free(self, wanted, &made->card_free, why));

    planner deciding = {self, wanted, place, made, .target = target_with(self, wanted)};
    made->feasible = false;
    sluice_status status = SLUICE_OK;
    if (hardest != READY_AFTER_WAIT) /* no wait for a page that a longer look would have spared */
        status = plan_to_depth(&deciding, hardest, SURVEY_QUICK, why);
    if (status == SLUICE_OK && !made->feasible)
        status = plan_to_depth(&deciding, hardest, SURVEY_THOROUGH, why);
    free(deciding.free_pages.items);
    return status;
}

void plan_discard(plan *self) {
    free(self->fillings.items);
    free(self->releases.items);
    stamp_set_release(self->work);
}

static sluice_status count_free_pages_outside(const pool *self, const spot *place, uint64_t *bytes,
                                              failure *why) {
    survey free_pages = {0};
    sluice_status status = survey_free_pages(self, NULL, SURVEY_THOROUGH, &free_pages, why);
    for (size_t i = 0; i < free_pages.count; i++) {
        const free_run *run = &free_pages.items[i];
        for (size_t slot = run->end; run_next_page(run, &slot);)
            *bytes += lies_under(place, run->region, slot) ? 0 : slot_size(&run->region->table);
    }
    free(free_pages.items);
    return status;
}

/* All that is held outside the segments that have live blocks or the spot. */
static uint64_t count_free_segments_outside(const pool *self, const spot *place) {
    uint64_t bytes = self->pages.budget.held;
    for (const region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        if (each == place->region || region_readiness(self, each) == READY_NEVER)
            bytes -= each->table.size;
    }
    return bytes;
}

sluice_status fits_once_finished(pool *self, request *wanted, const spot *place, bool *fits,
                                 failure *why) {
    uint64_t spare = 0;
    uint64_t needed = 0;
    if (pool_has_vmm(self)) {
        TRY(count_free_pages_outside(self, place, &spare, why));
        needed = page_table_missing(&place->region->table, place->start, place->end) *
                 wanted->arena->page_size;
    } else {
        spare = count_free_segments_outside(self, place);
        needed = place->region ? 0 : region_least_segment(self, wanted);
    }
    uint64_t card_free = 0;
    TRY(request_card_free(self, wanted, &card_free, why));
    const budget *means = &self->pages.budget;
    *fits = means->held - spare + needed <= min_u64(means->limit, means->held + card_free);
    return SLUICE_OK;
}
