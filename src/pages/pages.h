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
    page *spares; /* held but mapped nowhere, because the driver failed to release them */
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

/* Gives back the page of a mapped slot. The host must have seen all work on it finish. */
sluice_status pages_release(pages *self, slot_ref place, failure *why);

sluice_status pages_release_spares(pages *self, failure *why);

#endif
