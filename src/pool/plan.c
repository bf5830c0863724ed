#include "pool/plan.h"

#include "pool/region.h"
#include "pool/trim.h"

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
    return budget_target(&self->pages.budget, peak, self->large_page);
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

static bool lies_under(const spot *place, const region *home, size_t slot) {
    return home == place->region && slot >= slot_at(&home->table, place->start) &&
           slot < slot_from(&home->table, place->end);
}

static uint64_t bytes_to_create(const planner *self) {
    return plan_new_bytes(self->plan, self->wanted);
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
    const page *spare = self->pool->pages.spares;
    bool spares_fit = spare && self->budget.reserved; /* only then are they all of one size */
    made->spare_bytes = spares_fit ? self->pool->pages.spare_bytes : 0;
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

/* Under `deterministic`, a spot is chosen before it is known whether it can be taken now. */
static bool needs_host_wait(const pool *self, const request *wanted, const spot *place) {
    for (const block *item = place->near; item && item->start < place->end;
         item = block_above(&self->store, item)) {
        if (block_end(item) > place->start &&
            block_readiness(self, item, wanted) == READY_AFTER_HOST_WAIT)
            return true;
    }
    return false;
}

sluice_status plan_pages(pool *self, request *wanted, const spot *place, readiness hardest,
                         plan *made, failure *why) {
    made->feasible = !needs_host_wait(self, wanted, place);
    if (made->feasible && self->over_limit)
        TRY(fits_once_finished(self, wanted, place, &made->feasible, why));
    if (!made->feasible)
        return SLUICE_OK;
    const page_table *table = &place->region->table;
    if (table->mapped && page_table_missing(table, place->start, place->end))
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

sluice_status fits_once_finished(pool *self, request *wanted, const spot *place, bool *fits,
                                 failure *why) {
    uint64_t needed = 0;
    if (!place->region)
        needed = region_least_segment(self, wanted);
    else if (region_has_pages(place->region))
        needed = page_table_missing(&place->region->table, place->start, place->end) *
                 wanted->arena->page_size;
    uint64_t staying = 0;
    uint64_t card_free = 0;
    TRY(count_staying(self, place->region, place->start, place->end, &staying, why));
    TRY(request_card_free(self, wanted, &card_free, why));
    const budget *means = &self->pages.budget;
    *fits = staying + needed <= min_u64(means->limit, means->held + card_free);
    return SLUICE_OK;
}
