#include "pages/pages.h"

#include <stdlib.h>

static uint64_t address_of(slot_ref place) {
    return slot_address(place.table, place.slot);
}

static void mark_unmapped(slot_ref place) {
    bit_assign(place.table->mapped, place.slot, false);
    page_table_untouch(place.table, place.slot);
}

static sluice_status create_page(pages *self, uint64_t size, page **created, failure *why) {
    page *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_HOST_MEMORY(why);
    CUresult result = card_create_handle(&self->card, size, &fresh->handle);
    if (result != CUDA_SUCCESS) {
        free(fresh);
        return driver_status(result, "cuMemCreate", why);
    }
    fresh->size = size;
    self->budget.held += size; /* the peak rises at the commit */
    *created = fresh;
    return SLUICE_OK;
}

static void push_spare(pages *self, page *unmapped) {
    unmapped->next_spare = self->spares;
    self->spares = unmapped;
    self->spare_bytes += unmapped->size;
}

static page *pop_spare(pages *self) {
    page *spare = self->spares;
    self->spares = spare->next_spare;
    self->spare_bytes -= spare->size;
    return spare;
}

static sluice_status discard_page(pages *self, page *unmapped, uint64_t floor, failure *why) {
    bool is_reserved = self->budget.held - unmapped->size < floor;
    sluice_status status =
        is_reserved ? SLUICE_OK : CUDA_STATUS(why, cuMemRelease, unmapped->handle);
    if (is_reserved || status != SLUICE_OK) {
        push_spare(self, unmapped);
        return status;
    }
    self->budget.held -= unmapped->size;
    free(unmapped);
    return SLUICE_OK;
}

static sluice_status drop_mapping(pages *self, page *item, uint64_t floor, failure *why) {
    return --item->mappings == 0 ? discard_page(self, item, floor, why) : SLUICE_OK;
}

/* Room in the list was reserved when the fill began. */
static void vacate(pages *self, slot_ref place, page *item, stamp last_work) {
    mark_unmapped(place);
    bit_assign(place.table->vacated, place.slot, true);
    self->vacated.items[self->vacated.count++] = (vacated_slot){place, item, last_work};
}

/* Unmaps an address that no work uses. If the driver fails, it is tried again on the next miss. */
static void unmap_unused(pages *self, slot_ref place, page *item) {
    failure ignored;
    mark_unmapped(place);
    if (CUDA(cuMemUnmap, address_of(place), item->size) == CUDA_SUCCESS)
        (void)drop_mapping(self, item, self->budget.reserved, &ignored);
    else
        vacate(self, place, item, 0);
}

static sluice_status map_one(pages *self, filling *item, size_t *created, failure *why) {
    uint64_t size = slot_size(item->to.table);
    if (item->from.table) {
        item->page = item->from.table->pages[item->from.slot];
    } else if (self->spares && self->spares->size == size) {
        item->page = pop_spare(self);
    } else {
        TRY(create_page(self, size, &item->page, why));
        ++*created;
    }
    sluice_status status =
        CUDA_STATUS(why, cuMemMap, address_of(item->to), size, 0, item->page->handle, 0);
    failure ignored;
    if (status == SLUICE_OK)
        item->page->mappings++;
    else if (!item->from.table)
        (void)discard_page(self, item->page, self->budget.reserved, &ignored);
    return status;
}

/* One call for each run of neighbouring slots. */
static sluice_status grant_access(const pages *self, const filling *fillings, size_t count,
                                  failure *why) {
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count; end++) {
            if (fillings[end].to.table != fillings[first].to.table ||
                fillings[end].to.slot != fillings[end - 1].to.slot + 1)
                break;
        }
        slot_ref start = fillings[first].to;
        CUresult result = card_grant_access(&self->card, address_of(start),
                                            (end - first) * slot_size(start.table));
        TRY(driver_status(result, "cuMemSetAccess", why));
    }
    return SLUICE_OK;
}

sluice_status pages_begin_fill(pages *self, filling *fillings, size_t count, size_t *created,
                               failure *why) {
    *created = 0;
    if (!ARRAY_RESERVE(&self->vacated, count))
        return FAIL_HOST_MEMORY(why);
    sluice_status status = SLUICE_OK;
    size_t mapped = 0;
    while (mapped < count && (status = map_one(self, &fillings[mapped], created, why)) == SLUICE_OK)
        mapped++;
    if (status == SLUICE_OK)
        status = grant_access(self, fillings, count, why);
    if (status != SLUICE_OK)
        pages_roll_back_fill(self, fillings, mapped);
    return status;
}

void pages_roll_back_fill(pages *self, const filling *fillings, size_t count) {
    for (size_t i = 0; i < count; i++)
        unmap_unused(self, fillings[i].to, fillings[i].page);
}

void pages_commit_fill(pages *self, const filling *fillings, size_t count, stamp unfinished_until) {
    budget_add_held(&self->budget, 0);
    for (const filling *item = fillings; item < fillings + count; item++) {
        item->to.table->pages[item->to.slot] = item->page;
        bit_assign(item->to.table->mapped, item->to.slot, true);
        bit_assign(item->to.table->touched, item->to.slot, true);
        if (!item->from.table)
            continue;
        self->moved++;
        self->budget.churn += item->page->size;
        if (item->unfinished)
            vacate(self, item->from, item->page, unfinished_until);
        else
            unmap_unused(self, item->from, item->page);
    }
}

sluice_status pages_unmap_vacated(pages *self, bool (*is_finished)(const void *, stamp),
                                  const void *context, failure *why) {
    for (size_t i = self->vacated.count; i-- > 0;) {
        vacated_slot old = self->vacated.items[i];
        if (!is_finished(context, old.last_work))
            continue;
        TRY(CUDA_STATUS(why, cuMemUnmap, address_of(old.place), old.page->size));
        bit_assign(old.place.table->vacated, old.place.slot, false);
        self->vacated.items[i] = self->vacated.items[--self->vacated.count];
        TRY(drop_mapping(self, old.page, self->budget.reserved, why));
    }
    return SLUICE_OK;
}

sluice_status pages_release(pages *self, slot_ref place, uint64_t floor, failure *why) {
    CHECK(bit_is_set(place.table->mapped, place.slot));
    page *item = place.table->pages[place.slot];
    TRY(CUDA_STATUS(why, cuMemUnmap, address_of(place), item->size));
    mark_unmapped(place);
    return drop_mapping(self, item, floor, why);
}

sluice_status pages_add_spares(pages *self, uint64_t bytes, uint64_t page_size, failure *why) {
    while (self->budget.held + page_size <= bytes) {
        page *spare = NULL;
        TRY(create_page(self, page_size, &spare, why));
        push_spare(self, spare);
    }
    budget_add_held(&self->budget, 0);
    return SLUICE_OK;
}

sluice_status pages_release_spares(pages *self, uint64_t keep, failure *why) {
    while (self->spares && self->budget.held > keep)
        TRY(discard_page(self, pop_spare(self), 0, why));
    return SLUICE_OK;
}
