/* A map from any 64-bit key to an index. */
#ifndef SLUICE_REPLAY_INDEX_MAP_H
#define SLUICE_REPLAY_INDEX_MAP_H

#include "base/map.h"

typedef struct index_entry {
    uint64_t key;
    uint32_t index;
} index_entry;

/* False if host memory ran out. */
static inline bool index_map_add(map *indexes, uint64_t key, uint32_t index) {
    return map_put(indexes, &(index_entry){key, index}, sizeof(index_entry));
}

#endif
