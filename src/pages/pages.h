/* A device's physical memory on the vmm back end: creating, moving and releasing pages. All calls
 * need a driver scope. */
#ifndef SLUICE_PAGES_PAGES_H
#define SLUICE_PAGES_PAGES_H

#include "base/array.h"
#include "driver/card.h"
#include "heap/stamp.h"
#include "pages/budget.h"
#include "pages/page_table.h"

typedef struct slot_ref {
    page_table *table;
    size_t slot;
} slot_ref;

typedef struct vacated_slot {
    slot_ref place;
    page *page;
    stamp last_work; /* it may be unmapped once this has finished */
} vacated_slot;

typedef struct pages {
    card card;
    budget budget;
    ARRAY(vacated_slot) vacated;
    /* Held but mapped nowhere: the unused part of a reservation, or what the driver failed to
     * release. With a reservation all pages have one size. */
    page *spares;
    uint64_t spare_bytes;
    uint64_t moved;
} pages;

/* One empty slot to be given a page: the one at `from`, or a new one if `from` has no table. */
typedef struct filling {
    slot_ref to, from;
    bool unfinished; /* work may still be using the page at `from` */
    page *page;
} filling;

/* Filling takes two steps, so that a failure in or between them changes nothing. Begin maps every
 * page at its new address; if it fails, `created` tells how many new pages the card gave. After
 * it, either commit or roll back. */
sluice_status pages_begin_fill(pages *self, filling *fillings, size_t count, size_t *created,
                               failure *why);
void pages_commit_fill(pages *self, const filling *fillings, size_t count, stamp unfinished_until);
void pages_roll_back_fill(pages *self, const filling *fillings, size_t count);

/* Unmaps the vacated slots whose work has finished. */
sluice_status pages_unmap_vacated(pages *self, bool (*is_finished)(const void *, stamp),
                                  const void *context, failure *why);

/* Unmaps a mapped slot; the host must have seen all work on its page finish. The page goes back to
 * the driver, unless less than `floor` would then be held: then it becomes a spare. */
sluice_status pages_release(pages *self, slot_ref place, uint64_t floor, failure *why);

/* Creates spares while at most `bytes` are held. If it fails, it keeps what it has. */
sluice_status pages_add_spares(pages *self, uint64_t bytes, uint64_t page_size, failure *why);

/* Until at most `keep` bytes are held. */
sluice_status pages_release_spares(pages *self, uint64_t keep, failure *why);

#endif
