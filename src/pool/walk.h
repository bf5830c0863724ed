/* Stepping through an arena's blocks that are not taken. It takes no time in the number of the live
 * ones, and the heap may change between two steps: a block may then be met twice, or not at all. */
#ifndef SLUICE_POOL_WALK_H
#define SLUICE_POOL_WALK_H

#include "pool/state.h"

/* The order is the one in which blocks move: the waiting ones, each timeline's, the finished. */
typedef struct free_walk {
    const arena *arena;
    size_t first_bin;
    unsigned list; /* a timeline's number, or WAITING_LIST */
    size_t bin;
    block_id last; /* the one that was met last in that bin, or 0 */
} free_walk;

/* With `least` at 0 it meets all. Otherwise it leaves out the waiting and the smaller ones. */
free_walk walk_begin(const arena *the_arena, uint64_t least);

/* NULL after the last. */
block *walk_next(const pool *self, free_walk *walk);

#endif
