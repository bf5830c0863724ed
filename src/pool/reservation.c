#include "pool/reservation.h"

#include "pool/region.h"
#include "pool/settle.h"
#include "pool/survey.h"

sluice_status take_reservation(pool *self, failure *why) {
    const budget *means = &self->pages.budget;
    uint64_t held = means->held;
    if (held >= means->reserved)
        return SLUICE_OK;
    uint64_t card_free = 0;
    TRY(card_free_memory(&card_free, why));
    sluice_status status = SLUICE_OUT_OF_MEMORY;
    if (means->reserved - held <= card_free)
        status = pool_has_vmm(self)
                     ? pages_add_spares(&self->pages, means->reserved, self->large_page, why)
                     : region_add_reservation(self, means->reserved - held, why);
    if (status == SLUICE_OK)
        return SLUICE_OK;
    failure ignored;
    (void)pages_release_spares(&self->pages, held, &ignored);
    if (status != SLUICE_OUT_OF_MEMORY)
        return status;
    return FAIL(why, SLUICE_OUT_OF_MEMORY,
                "out of memory on device %d: %s needs %s, but Sluice holds %s and the card has %s "
                "free of %s",
                self->pages.card.ordinal, means->fixed ? "the fixed policy" : "prealloc",
                size_text(means->reserved).text, size_text(held).text, size_text(card_free).text,
                size_text(self->pages.card.total).text);
}

void retake_reservation(pool *self) {
    failure ignored;
    if (self->reservation_is_owed)
        self->reservation_is_owed = take_reservation(self, &ignored) != SLUICE_OK;
}

block *borrow_block(pool *self, uint64_t size) {
    heap *lender = &self->untagged.home->large.heap;
    share_finished(self, &self->untagged.home->large, 0);
    block *found = block_store_reserve(&self->store, 2) ? heap_find(lender, 0, size) : NULL;
    if (!found)
        return NULL;
    region_of(self, found)->touched = true;
    block *loan = heap_take_low(lender, found, size);
    loan->cached = true;
    return loan;
}

void return_empty_loans(pool *self) {
    for (size_t id = 0; self->one_arena && id < self->regions.count; id++) {
        region *each = self->regions.items[id];
        if (each && each->loan && region_readiness(self, each) == READY_FINISHED)
            region_forget_segment(self, each);
    }
}

bool is_loan_coming_back(const pool *self) {
    for (const region *each = next_region(self, NULL); self->one_arena && each;
         each = next_region(self, each)) {
        if (each->loan && region_readiness(self, each) != READY_NEVER)
            return true;
    }
    return false;
}
