/* A hash table of structs whose first field is a 64-bit key. All zero at first. An entry's address
 * is good until the table next changes. */
#ifndef SLUICE_BASE_MAP_H
#define SLUICE_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Open addressing, at most half full. A key of 0 marks an empty place, so the entry that really has
 * that key lies in one more place, after the last. */
typedef struct map {
    char *places;
    size_t entry_size;
    size_t capacity; /* a power of two, or 0 */
    size_t count;
    uint64_t seed;
    bool has_zero;
} map;

/* NULL if the key is not there. */
void *map_find(const map *self, uint64_t key);

/* Makes sure that the next map_put succeeds. False if host memory ran out. */
bool map_reserve(map *self, size_t entry_size);

/* Copies an entry in, over any with its key. False if host memory ran out. */
bool map_put(map *self, const void *entry, size_t entry_size);

void map_remove(map *self, void *entry);

/* The first entry from *place on, which is moved to it; or NULL. After removing that entry, ask
 * again from the same place, and otherwise from the next. */
void *map_next(const map *self, size_t *place);

void map_destroy(map *self);

#endif
