/* Whether a request would fit if something were given up. Bytes do not tell: memory comes back only
 * in whole pages or segments, so this plays it through on the copy of the layout. */
#ifndef SLUICE_OBSERVE_RELIEF_H
#define SLUICE_OBSERVE_RELIEF_H

#include "inspect/shortage.h"

typedef struct relief {
    bool is_enough;
    uint64_t bytes; /* of the blocks that it takes */
    size_t blocks;
} relief;

/* `capacity` is what may be held. These are false if host memory ran out. */
bool relief_by_freeing_blocks(const shortage *lack, uint64_t capacity, relief *found);
bool relief_by_destroying_graphs(const shortage *lack, uint64_t capacity, relief *found);

/* The most bytes in a row that are free for the request in segments that are staying anyway. */
uint64_t relief_largest_gap(const shortage *lack);

/* The order in which blocks are listed, and freed. */
static inline bool block_comes_before(const range *a, const range *b) {
    return a->requested != b->requested ? a->requested > b->requested : a->start < b->start;
}

#endif
