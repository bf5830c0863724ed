/* Choosing the addresses for a request that missed. */
#ifndef SLUICE_POOL_SPOT_H
#define SLUICE_POOL_SPOT_H

#include "pool/survey.h"

/* Addresses on which nothing is live. All zero means that none was found. */
typedef struct spot {
    region *region;
    block *near; /* the block at `start`, or one below it; good until the heap changes */
    uint64_t start, end;
} spot;

/* The spot that a hit would take, if the heap has one. */
spot spot_from_bins(const pool *self, const request *wanted);

/* That, or else the start of a new region. Vacated addresses that it meets are put aside. */
sluice_status spot_usual(pool *self, request *wanted, spot *found, failure *why);

sluice_status spot_in_new_region(pool *self, request *wanted, spot *found, failure *why);

typedef struct spot_search {
    readiness hardest;   /* that a block in the spot may be */
    bool fewest_missing; /* the fewest pages to bring, rather than the fewest to make busy */
    bool over_vacated;   /* as if the vacated addresses were unmapped already */
} spot_search;

/* The best spot of all. Takes time in the number of free blocks. */
spot spot_best(const pool *self, const request *wanted, spot_search rules);

#endif
