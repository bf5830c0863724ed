#include "replay/index_map.h"

#include "base/clock.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

void index_map_destroy(index_map *map) {
    free(map->entries);
    *map = (index_map){0};
}

/* Pointers come in regular strides, so every bit of the key has to reach the low ones. The seed
 * keeps any one file from always colliding. */
static size_t home_of(const index_map *map, uint64_t key) {
    const uint64_t golden_ratio = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t hash = key ^ map->seed;
    for (int round = 0; round < 2; round++)
        hash = (hash ^ hash >> 32) * golden_ratio;
    return (hash ^ hash >> 32) & (map->capacity - 1);
}

/* The key's entry, or the unused one where it belongs. */
static index_entry *probe(const index_map *map, uint64_t key) {
    size_t at = home_of(map, key);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

index_entry *index_map_find(const index_map *map, uint64_t key) {
    if (map->count == 0)
        return NULL;
    index_entry *entry = probe(map, key);
    return entry->used ? entry : NULL;
}

static bool grow(index_map *map) {
    index_map larger = *map;
    larger.capacity = map->capacity ? 2 * map->capacity : FIRST_CAPACITY;
    larger.seed = map->capacity ? map->seed : clock_now();
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->entries[i].used)
            *probe(&larger, map->entries[i].key) = map->entries[i];
    }
    free(map->entries);
    *map = larger;
    return true;
}

bool index_map_add(index_map *map, uint64_t key, uint32_t index) {
    if (map->count >= map->capacity / 2 && !grow(map))
        return false;
    *probe(map, key) = (index_entry){.key = key, .index = index, .used = true};
    map->count++;
    return true;
}

/* Later entries move back into the gap, so that no tombstones pile up. */
void index_map_remove(index_map *map, index_entry *entry) {
    const size_t mask = map->capacity - 1;
    size_t gap = (size_t)(entry - map->entries);
    for (size_t at = (gap + 1) & mask; map->entries[at].used; at = (at + 1) & mask) {
        size_t from_home = (at - home_of(map, map->entries[at].key)) & mask;
        if (from_home >= ((at - gap) & mask)) {
            map->entries[gap] = map->entries[at];
            gap = at;
        }
    }
    map->entries[gap].used = false;
    map->count--;
}
