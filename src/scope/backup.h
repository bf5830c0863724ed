/* The contents of a paused owner's pages, in host memory. For use within a transition; copying and
 * pinning let go of the lock. */
#ifndef SLUICE_SCOPE_BACKUP_H
#define SLUICE_SCOPE_BACKUP_H

#include "pool/state.h"

typedef struct saved_page {
    slot_ref place;
    void **contents; /* its entry in the region's `saved` */
} saved_page;

typedef ARRAY(saved_page) page_list;

/* Notes which pages must come back and, if `with_contents`, copies them out. No work may be using
 * them. */
sluice_status backup_save(pool *self, owner *paused, bool with_contents, failure *why);

/* Adds the saved pages that are still needed. False if host memory ran out. */
bool backup_list(const pool *self, const owner *paused, page_list *list);

/* Leaves the pages from `first` on out of the copy. */
void backup_forget_contents(const page_list *list, size_t first);

/* Copies the contents back. The pages have been mapped again. */
sluice_status backup_restore(pool *self, const page_list *list, failure *why);

#endif
