/* The state of a pool at the moment that a request did not fit. Reports are made from it once the
 * lock has been let go. */
#ifndef SLUICE_INSPECT_SHORTAGE_H
#define SLUICE_INSPECT_SHORTAGE_H

#include "inspect/ranges.h"

/* What it takes to place the request where nothing is yet. */
typedef struct placement {
    const struct arena *arena; /* whose free blocks can serve it; only to be compared */
    uint64_t gap;              /* the size of such a block */
    uint64_t fresh;            /* or else, this much in new pages or a new segment */
    uint64_t unit;             /* of that */
    uint64_t smallest;         /* a smaller request would go to another arena */
    uint64_t padding;          /* that its alignment may cost */
} placement;

typedef struct shortage {
    pool *pool;
    uint64_t requested;
    unsigned account;
    uint64_t generation; /* of that account */
    uint64_t tag_in_use, tag_limit;
    bool has_addresses;
    bool is_shared_beside_reservation; /* on `plain`, where it cannot lie in the reserved segment */

    uint64_t limit; /* NO_LIMIT for none */
    uint64_t held, card_free;
    uint64_t attainable; /* what could be held, but for the limit */
    uint64_t staying;    /* what would be held after all work had finished, and a trim */
    uint64_t needed;     /* the same, with the request at its tightest spot */
    placement place;
    range_list layout;
} shortage;

void shortage_destroy(shortage *self);

/* The request has failed for good. Takes the pool's lock. */
void shortage_count_failure(const shortage *self);

#endif
