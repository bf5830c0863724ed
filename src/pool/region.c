#include "pool/region.h"

#include "pool/survey.h"

#include <stdlib.h>

static bool reserve_place(pool *self) {
    return ARRAY_RESERVE(&self->regions, 1) && block_store_reserve(&self->store, 1);
}

static void insert(pool *self, region *added) {
    size_t id = self->first_region_gap;
    while (id < self->regions.count && self->regions.items[id])
        id++;
    self->regions.count += id == self->regions.count;
    self->regions.items[id] = added;
    self->first_region_gap = id + 1;
    added->frontier =
        self->deterministic && pool_has_vmm(self) ? added->table.start : region_end(added);
    added->lowest =
        heap_add_region(&added->arena->heap, added->table.start, added->table.size, (uint32_t)id);
}

static void withdraw(pool *self, region *empty) {
    size_t id = empty->lowest->region;
    heap_remove_region(&empty->arena->heap, empty->lowest);
    self->regions.items[id] = NULL;
    self->first_region_gap = min_u64(self->first_region_gap, id);
}

sluice_status request_card_free(const pool *self, request *wanted, uint64_t *card_free,
                                failure *why) {
    TRY(card_free_memory(card_free, why));
    uint64_t most_taken = request_padded_size(wanted) + 2 * wanted->arena->page_size;
    wanted->near_headroom = excess(*card_free, most_taken) < self->pages.budget.headroom;
    *card_free = excess(*card_free, wanted->card_overstates);
    return SLUICE_OK;
}

/* Regions start on a page, so only a larger alignment can cost room in a new one. */
static uint64_t size_in_new_region(const request *wanted, uint64_t page_size) {
    return round_up(wanted->size + excess(wanted->alignment, page_size), page_size);
}

uint64_t region_least_segment(const pool *self, const request *wanted) {
    return size_in_new_region(wanted, self->pages.card.granularity);
}

static sluice_status create_segment(pool *self, request *wanted, page_table *table, failure *why) {
    uint64_t least = region_least_segment(self, wanted);
    for (;;) {
        uint64_t card_free = 0;
        TRY(request_card_free(self, wanted, &card_free, why));
        uint64_t room = budget_room(&self->pages.budget, card_free);
        if (least > room)
            return SLUICE_OUT_OF_MEMORY;
        uint64_t usual = max_u64(least, wanted->arena->page_size);
        uint64_t size = usual <= room ? usual : least;
        CUdeviceptr start = 0;
        sluice_status status = CUDA_STATUS(why, cuMemAlloc_v2, &start, size);
        if (status == SLUICE_OK) {
            *table = (page_table){.start = start, .size = size};
            budget_add_held(&self->pages.budget, size);
        }
        if (status != SLUICE_OUT_OF_MEMORY)
            return status;
        wanted->card_overstates += card_free - size + 1;
    }
}

sluice_status region_add(pool *self, request *wanted, region **added, failure *why) {
    *added = NULL;
    region *fresh = calloc(1, sizeof *fresh);
    if (!fresh || !reserve_place(self)) {
        free(fresh);
        return FAIL_HOST_MEMORY(why);
    }
    arena *home = fresh->arena = wanted->arena;
    sluice_status status =
        pool_has_vmm(self)
            ? page_table_reserve(&fresh->table, home->region_size,
                                 size_in_new_region(wanted, home->page_size), home->page_size, why)
            : create_segment(self, wanted, &fresh->table, why);
    if (status != SLUICE_OK) {
        free(fresh);
        return status == SLUICE_OUT_OF_MEMORY ? SLUICE_OK : status;
    }
    insert(self, fresh);
    *added = fresh;
    return SLUICE_OK;
}

sluice_status release_empty_reservations(pool *self, size_t from, failure *why) {
    for (region *each = region_from(self, from), *next; each; each = next) {
        next = next_region(self, each);
        size_t slots = slot_at(&each->table, region_end(each));
        if (bits_count(each->table.mapped, 0, slots) || bits_count(each->table.vacated, 0, slots))
            continue;
        TRY(page_table_release(&each->table, why));
        withdraw(self, each);
        free(each);
    }
    return SLUICE_OK;
}

static sluice_status release_segment(pool *self, region *empty, failure *why) {
    withdraw(self, empty);
    self->segments_leaving++;
    lock_release(&self->lock);
    lock_check_none_held();
    sluice_status status = CUDA_STATUS(why, cuMemFree_v2, empty->table.start);
    lock_acquire(&self->lock);
    self->segments_leaving--;
    if (status != SLUICE_OK && reserve_place(self)) {
        insert(self, empty);
        return status;
    }
    if (status == SLUICE_OK)
        self->pages.budget.held -= empty->table.size;
    free(empty);
    return status;
}

sluice_status release_empty_segments(pool *self, uint64_t keep, uint64_t *released, failure *why) {
    for (size_t id = self->regions.count; id-- > 0 && self->pages.budget.held > keep;) {
        region *each = self->regions.items[id];
        if (!each || region_readiness(self, each) != READY_FINISHED)
            continue;
        uint64_t size = each->table.size;
        TRY(release_segment(self, each, why));
        *released += size;
    }
    return SLUICE_OK;
}
