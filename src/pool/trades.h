/* Which live pages should change place, by their heat. */
#ifndef SLUICE_POOL_TRADES_H
#define SLUICE_POOL_TRADES_H

#include "pool/state.h"

/* A mapped slot, by its address, since regions may go while the lock is let go. */
typedef struct candidate {
    uint64_t address, page_size;
    float heat;
} candidate;

typedef struct move_plan {
    ARRAY(candidate) to_host, to_card; /* the coldest first, and the hottest first */
} move_plan;

/* A page comes in for another if its heat is at least `ratio` times the other's, and exceeds that
 * one's by at least `more`. */
typedef struct trade_terms {
    float ratio, more;
} trade_terms;

typedef struct move_wish {
    uint64_t too_much;        /* bytes that must leave the card */
    uint64_t room;            /* bytes that may come to it */
    const trade_terms *terms; /* or NULL, for no trades */
} move_wish;

/* False if host memory ran out. The caller frees both lists. */
bool plan_moves(const pool *self, move_wish wish, move_plan *plan);

/* Whether the slot has a page, on that side, that nobody else knows of. */
bool may_migrate(const region *the_region, size_t slot, bool is_on_host);

#endif
