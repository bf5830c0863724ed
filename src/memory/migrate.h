/* Taking the contents of slots to host pages and back, through those pages' windows. No work may be
 * using the slots. All calls need a driver scope. */
#ifndef SLUICE_MEMORY_MIGRATE_H
#define SLUICE_MEMORY_MIGRATE_H

#include "memory/tier.h"

enum { PAGES_MIGRATED_AT_ONCE = 16 };

typedef enum direction { TO_HOST, TO_CARD } direction;

sluice_status copy_stream_open(CUstream *stream, failure *why);
void copy_stream_close(CUstream stream);

sluice_status queue_page_copy(CUstream stream, slot_ref place, const page *host_page, direction way,
                              failure *why);

/* Even if it fails, the copies that were queued do not outlive it. */
sluice_status finish_page_copies(CUstream stream, failure *why);

typedef struct migration {
    slot_ref place;
    page *page;            /* the new one; afterwards whichever of the two is not in the slot */
    bool is_left_unmapped; /* the driver has kept refusing even the old page */
} migration;

/* Puts other pages in the slots, with the same contents: all host pages in place of the card's, or
 * all the reverse. After a failure some may have changed place, and nothing is lost. */
sluice_status migrate(const tier *self, CUstream stream, migration *items, size_t count,
                      failure *why);

#endif
