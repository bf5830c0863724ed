/* Whether a request would fit if something were given up. Bytes do not tell: memory comes back only
 * in whole pages or segments, so this plays it through on the copy of the layout. */
#ifndef SLUICE_OBSERVE_RELIEF_H
#define SLUICE_OBSERVE_RELIEF_H

#include "inspect/shortage.h"
#include "observe/ranking.h"

typedef struct relief {
    bool is_enough;
    uint64_t bytes; /* of the blocks that it takes */
    size_t blocks;
} relief;

/* These need the shortage's layout, and are false if host memory ran out. */
bool relief_by_freeing_blocks(const shortage *lack, const ranking *live, relief *found);
bool relief_by_destroying_graphs(const shortage *lack, relief *found);

/* The most bytes in a row that are free for the request in segments that are staying anyway. */
uint64_t relief_largest_gap(const shortage *lack);

#endif
