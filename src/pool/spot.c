#include "pool/spot.h"

#include "pool/hit.h"
#include "pool/region.h"

static spot low_end_of(const pool *self, const request *wanted, block *item) {
    uint64_t start = round_up(item->start, wanted->alignment);
    return (spot){region_of(self, item), item, start, start + wanted->size};
}

spot spot_from_bins(const pool *self, const request *wanted) {
    block *found = find_for(wanted);
    return found ? low_end_of(self, wanted, found) : (spot){0};
}

/* One past the last vacated slot under [start, end), or 0 if there is none. */
static size_t end_of_vacated(const pool *self, const region *the_region, uint64_t start,
                             uint64_t end) {
    const page_table *table = &the_region->table;
    if (self->tier.vacated.count == 0 || the_region->backing != BACKING_PAGES)
        return 0;
    size_t first = slot_at(table, start);
    size_t stop = bits_end_of_last(table->vacated, first, slot_from(table, end));
    return stop > first ? stop : 0;
}

/* Takes the vacated slots around `slot` out of a free block, until they are unmapped. */
static sluice_status put_vacated_aside(pool *self, block *from, size_t slot, failure *why) {
    const page_table *table = &region_of(self, from)->table;
    size_t first = slot;
    size_t end = slot + 1;
    while (slot_address(table, first) > from->start && bit_is_set(table->vacated, first - 1))
        first--;
    while (slot_address(table, end) < block_end(from) && bit_is_set(table->vacated, end))
        end++;

    stamp_set *set = NULL;
    bool has_memory = block_store_reserve(&self->store, 2) && stamp_set_reserve(&set, 1);
    for (size_t i = 0; has_memory && i < self->tier.vacated.count; i++) {
        const vacated_slot *old = &self->tier.vacated.items[i];
        if (old->place.table == table && old->place.slot >= first && old->place.slot < end)
            has_memory = stamp_set_insert(&set, old->last_work);
    }
    if (!has_memory) {
        stamp_set_release(set);
        return FAIL_HOST_MEMORY(why);
    }
    set->vacated = true;
    heap *the_heap = heap_of(self, from);
    block *aside = heap_take_range(the_heap, from, max_u64(slot_address(table, first), from->start),
                                   min_u64(slot_address(table, end), block_end(from)));
    aside->stamps = set;
    heap_free_waiting(the_heap, aside);
    return SLUICE_OK;
}

sluice_status spot_usual(pool *self, request *wanted, spot *found, failure *why) {
    while ((*found = spot_from_bins(self, wanted)).region) {
        size_t end = end_of_vacated(self, found->region, found->start, found->end);
        if (!end)
            return SLUICE_OK;
        TRY(put_vacated_aside(self, found->near, end - 1, why));
    }
    return spot_in_new_region(self, wanted, found, why);
}

sluice_status spot_in_new_region(pool *self, request *wanted, spot *found, failure *why) {
    *found = (spot){0};
    region *added = NULL;
    TRY(region_add(self, wanted, &added, why));
    if (added)
        *found = low_end_of(self, wanted, added->lowest);
    if (added && found->end > region_end(added)) /* a driver that aligns less than any known */
        *found = (spot){0};
    return SLUICE_OK;
}

typedef struct searcher {
    const pool *pool;
    const request *wanted;
    spot_search rules;
    region *region;
    uint64_t gap_start, gap_end; /* the usable addresses that are being looked at */
    spot best;
    uint64_t best_cost;
} searcher;

/* The pages under a spot, less those at its ends that its neighbours keep busy anyway. */
static uint64_t pages_made_busy(const searcher *self, uint64_t start, uint64_t end) {
    const page_table *table = &self->region->table;
    size_t first = slot_at(table, start);
    size_t last = slot_at(table, end - 1);
    bool shares_first =
        self->gap_start > slot_address(table, first) && bit_is_set(table->mapped, first);
    bool shares_last =
        self->gap_end < slot_address(table, last + 1) && bit_is_set(table->mapped, last);
    return excess(last - first + 1, (uint64_t)shares_first + shares_last);
}

/* Lower is better. */
static uint64_t cost_of(const searcher *self, uint64_t start, uint64_t end) {
    if (self->region->backing != BACKING_PAGES)
        return self->gap_end - self->gap_start;
    uint64_t busy = pages_made_busy(self, start, end);
    if (is_deterministic(self->pool, self->wanted)) /* which pages are mapped depends on timing */
        return busy;
    uint64_t missing = page_table_missing(&self->region->table, start, end);
    bool pages_stay = owner_is_frozen(owner_of(self->region)); /* so all mapped ones are busy */
    return self->rules.fewest_missing || pages_stay ? missing << 32 | busy : busy << 32 | missing;
}

/* The order in which the bins give their blocks may depend on timing, and this does not. */
static bool lies_before_best(const searcher *self, uint64_t start) {
    return self->region == self->best.region ? start < self->best.start
                                             : self->region->id < self->best.region->id;
}

/* Tries the first spot from `from` on. */
static void consider(searcher *self, block *near, uint64_t from) {
    const page_table *table = &self->region->table;
    uint64_t start = 0;
    uint64_t end = 0;
    for (size_t vacated_end = 1; vacated_end; from = slot_address(table, vacated_end)) {
        start = round_up(from, self->wanted->alignment);
        end = start + self->wanted->size;
        if (start < self->gap_start || end > self->gap_end)
            return;
        vacated_end =
            self->rules.over_vacated ? 0 : end_of_vacated(self->pool, self->region, start, end);
    }
    uint64_t cost = cost_of(self, start, end);
    if (!self->best.region || cost < self->best_cost ||
        (cost == self->best_cost && lies_before_best(self, start))) {
        self->best = (spot){self->region, near, start, end};
        self->best_cost = cost;
    }
}

/* The fewest pages are needed at one end of a gap, or from the start of a page. */
static void search_gap(searcher *self, block *lowest) {
    const request *wanted = self->wanted;
    if (self->gap_end - self->gap_start < wanted->size)
        return;
    for (block *item = lowest; item && item->start + wanted->size <= self->gap_end;
         item = block_above(&self->pool->store, item))
        consider(self, item, item->start);
    consider(self, lowest, round_up(self->gap_start, wanted->arena->page_size));
    if (self->gap_end < region_end(self->region))
        consider(self, lowest, (self->gap_end - wanted->size) & ~(wanted->alignment - 1));
}

static bool is_usable(const searcher *self, block_id id) {
    return block_readiness(self->pool, block_at(&self->pool->store, id), self->wanted) <=
           self->rules.hardest;
}

spot spot_best(const pool *self, const request *wanted, spot_search rules) {
    searcher search = {.pool = self, .wanted = wanted, .rules = rules};
    free_walk walk = walk_begin(wanted->arena, 0);
    for (block *lowest; (lowest = walk_next(self, &walk));) {
        if (!is_usable(&search, block_id_of(&self->store, lowest)) ||
            is_usable(&search, lowest->below))
            continue;
        const block *highest = lowest;
        while (is_usable(&search, highest->above))
            highest = block_above(&self->store, highest);
        search.region = region_of(self, lowest);
        search.gap_start = lowest->start;
        search.gap_end = block_end(highest);
        search_gap(&search, lowest);
    }
    return search.best;
}
