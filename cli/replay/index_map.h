/* A hash table from any 64-bit key to an index. Start with all zeros. */
#ifndef SLUICE_REPLAY_INDEX_MAP_H
#define SLUICE_REPLAY_INDEX_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct index_entry {
    uint64_t key;
    uint32_t index;
    bool used;
} index_entry;

typedef struct index_map {
    index_entry *entries; /* open addressing, at most half full */
    size_t capacity;      /* a power of two, or 0 */
    size_t count;
    uint64_t seed;
} index_map;

void index_map_destroy(index_map *map);

/* NULL if the key is not there. The entry is good until the map changes. */
index_entry *index_map_find(const index_map *map, uint64_t key);

/* The key must not be there. Returns false if host memory ran out. */
bool index_map_add(index_map *map, uint64_t key, uint32_t index);

void index_map_remove(index_map *map, index_entry *entry);

#endif
