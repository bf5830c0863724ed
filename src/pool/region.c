#include "pool/region.h"

#include "pool/reservation.h"

#include <stdlib.h>

static bool reserve_place(pool *self) {
    return ARRAY_RESERVE(&self->regions, 1) && block_store_reserve(&self->store, 1);
}

static region *new_region(pool *self, arena *home) {
    region *fresh = reserve_place(self) ? calloc(1, sizeof *fresh) : NULL;
    if (fresh)
        fresh->arena = home;
    return fresh;
}

static void insert(pool *self, region *added) {
    size_t id = self->first_region_gap;
    while (id < self->regions.count && self->regions.items[id])
        id++;
    self->regions.count += id == self->regions.count;
    self->regions.items[id] = added;
    added->id = id;
    self->first_region_gap = id + 1;
    added->frontier =
        self->deterministic && region_has_pages(added) ? added->table.start : region_end(added);
    added->touched = true;
    added->lowest =
        heap_add_region(&added->arena->heap, added->table.start, added->table.size, (uint32_t)id);
    added->arena->region_count++;
}

static void withdraw(pool *self, region *empty) {
    size_t id = empty->id;
    heap_remove_region(&empty->arena->heap, empty->lowest);
    self->regions.items[id] = NULL;
    self->first_region_gap = min_u64(self->first_region_gap, id);
    empty->arena->region_count--;
}

sluice_status request_card_free(const pool *self, request *wanted, uint64_t *card_free,
                                failure *why) {
    TRY(card_free_memory(card_free, why));
    uint64_t most_taken = request_padded_size(wanted) + 2 * self->large_page;
    wanted->capacity = min_u64(self->pages.budget.limit, self->pages.budget.held + *card_free);
    wanted->near_headroom = excess(*card_free, most_taken) < self->pages.budget.headroom;
    *card_free = excess(*card_free, wanted->card_overstates);
    return SLUICE_OK;
}

/* Regions start on a page, so only a larger alignment can cost room in a new one. */
static uint64_t size_in_new_region(const request *wanted, uint64_t page_size) {
    return round_up(wanted->size + excess(wanted->alignment, page_size), page_size);
}

uint64_t region_least_segment(const pool *self, const request *wanted) {
    uint64_t unit = self->pages.card.granularity;
    if (borrows_its_regions(self, wanted->arena)) /* a loan may start anywhere */
        return round_up(request_padded_size(wanted), unit);
    return size_in_new_region(wanted, unit);
}

static sluice_status give_segment(pool *self, region *fresh, uint64_t size, failure *why) {
    bool with_handle = fresh->arena->kind == ARENA_STABLE && pool_has_vmm(self);
    TRY(segment_create(&fresh->segment, &self->pages.card, size, with_handle, why));
    fresh->table = (page_table){.start = fresh->segment.start, .size = size};
    budget_add_held(&self->pages.budget, size);
    return SLUICE_OK;
}

static sluice_status give_segment_for(pool *self, region *fresh, request *wanted, failure *why) {
    uint64_t least = region_least_segment(self, wanted);
    fresh->loan = borrows_its_regions(self, fresh->arena) ? borrow_block(self, least) : NULL;
    if (fresh->loan) {
        fresh->table = (page_table){.start = fresh->loan->start, .size = least};
        return SLUICE_OK;
    }
    uint64_t usual = fresh->arena->kind == ARENA_SEGMENTS ? fresh->arena->page_size : 0;
    for (;;) {
        uint64_t card_free = 0;
        TRY(request_card_free(self, wanted, &card_free, why));
        uint64_t room = budget_room(&self->pages.budget, card_free);
        if (least > room)
            return SLUICE_OUT_OF_MEMORY;
        uint64_t size = usual <= room ? max_u64(least, usual) : least;
        sluice_status status = give_segment(self, fresh, size, why);
        if (status != SLUICE_OUT_OF_MEMORY)
            return status;
        wanted->card_overstates += card_free - size + 1;
    }
}

static sluice_status give_addresses_for(const pool *self, region *fresh, const request *wanted,
                                        failure *why) {
    arena *home = fresh->arena;
    TRY(page_table_reserve(&fresh->table, home->region_size,
                           size_in_new_region(wanted, home->page_size), home->page_size, why));
    home->region_size = min_u64(2 * home->region_size, self->largest_region);
    return SLUICE_OK;
}

sluice_status region_add(pool *self, request *wanted, region **added, failure *why) {
    *added = NULL;
    region *fresh = new_region(self, wanted->arena);
    if (!fresh)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = wanted->arena->kind == ARENA_PAGED
                               ? give_addresses_for(self, fresh, wanted, why)
                               : give_segment_for(self, fresh, wanted, why);
    if (status != SLUICE_OK) {
        free(fresh);
        return status == SLUICE_OUT_OF_MEMORY ? SLUICE_OK : status;
    }
    insert(self, fresh);
    *added = fresh;
    return SLUICE_OK;
}

sluice_status region_add_reservation(pool *self, uint64_t size, failure *why) {
    region *fresh = new_region(self, &self->untagged.home->large);
    if (!fresh)
        return FAIL_HOST_MEMORY(why);
    sluice_status status = give_segment(self, fresh, size, why);
    if (status != SLUICE_OK) {
        free(fresh);
        return status;
    }
    fresh->is_reservation = true;
    insert(self, fresh);
    return SLUICE_OK;
}

static bool is_empty_reservation(const region *each) {
    const page_table *table = &each->table;
    return region_has_pages(each) && !owner_is_frozen(owner_of(each)) &&
           !bits_count(table->mapped, 0, slot_count(table)) &&
           !bits_count(table->vacated, 0, slot_count(table));
}

sluice_status release_empty_reservations(pool *self, bool all, failure *why) {
    for (size_t id = self->regions.count; id-- > 0;) {
        region *each = self->regions.items[id];
        if (!each || !is_empty_reservation(each))
            continue;
        if (!all && !owner_of(each)->ended &&
            (each->arena->region_count == 1 || self->deterministic))
            continue;
        TRY(page_table_release(&each->table, why));
        withdraw(self, each);
        free(each);
    }
    return SLUICE_OK;
}

sluice_status region_release_segment(pool *self, region *empty, failure *why) {
    owner *home = owner_of(empty);
    withdraw(self, empty);
    self->segments_leaving++;
    self->stalling_frees += !empty->segment.has_handle;
    home->users++;
    lock_release(&self->lock);
    sluice_status status = segment_destroy(&empty->segment, why);
    lock_acquire(&self->lock);
    home->users--;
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

void region_forget_segment(pool *self, region *empty) {
    withdraw(self, empty);
    if (empty->loan)
        heap_free(heap_of(self, empty->loan), empty->loan, 0);
    else
        self->pages.budget.held -= empty->table.size;
    free(empty);
}
