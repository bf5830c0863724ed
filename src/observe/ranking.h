/* A layout's live blocks in the order in which they are listed, and advised to be freed: the
 * largest first, and of equal ones the lowest. */
#ifndef SLUICE_OBSERVE_RANKING_H
#define SLUICE_OBSERVE_RANKING_H

#include "inspect/ranges.h"

typedef struct ranked_block {
    uint64_t requested; /* a copy, so that sorting reads its memory in order */
    const range *range;
} ranked_block;

typedef struct ranking {
    ranked_block *items; /* to `free` */
    size_t count;
} ranking;

/* False if host memory ran out. */
bool rank_blocks(const range_list *layout, ranking *made);

#endif
