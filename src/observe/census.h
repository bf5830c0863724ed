/* The part of an out-of-memory report that takes a walk of every block. Among many blocks, one
 * census serves several tries of a request, while a callback frees blocks. */
#ifndef SLUICE_OBSERVE_CENSUS_H
#define SLUICE_OBSERVE_CENSUS_H

#include "observe/relief.h"

enum { BLOCKS_REPORTED = 5 };

typedef struct census {
    range_list layout;
    bool is_current; /* the layout is the one that the latest try met */
    tag_use *tags;   /* by account, as the layout has them */
    uint64_t trapped, pending, kept_for_graphs;
    relief by_blocks, by_graphs;
    uint64_t largest_gap;
    const range *largest[BLOCKS_REPORTED];
    size_t largest_count;
    ranking live;
    size_t next_to_list; /* in `live` */
} census;

/* Replaces `self`, which is all zero at first, and leaves the shortage with no layout. False if
 * host memory ran out. The caller must hold no lock. */
bool census_take(census *self, shortage *lack);

/* Makes an older census serve for `lack`: it then lists only blocks that are still live. */
void census_carry_over(census *self, const shortage *lack);

void census_discard(census *self);

#endif
