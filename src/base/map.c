#include "base/map.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 };

static char *entry_at(const map *self, size_t place) {
    return self->places + place * self->entry_size;
}

static uint64_t key_of(const void *entry) {
    uint64_t key = 0;
    memcpy(&key, entry, sizeof key);
    return key;
}

/* Addresses come in regular strides, so every bit of the key has to reach the low ones. The seed
 * keeps any one input from always colliding. */
static size_t first_choice(const map *self, uint64_t key) {
    const uint64_t golden_ratio = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t hash = key ^ self->seed;
    for (int round = 0; round < 2; round++)
        hash = (hash ^ hash >> 32) * golden_ratio;
    return (hash ^ hash >> 32) & (self->capacity - 1);
}

/* Where the key is, or else where it belongs. */
static size_t place_of(const map *self, uint64_t key) {
    if (!key)
        return self->capacity;
    size_t place = first_choice(self, key);
    while (key_of(entry_at(self, place)) && key_of(entry_at(self, place)) != key)
        place = (place + 1) & (self->capacity - 1);
    return place;
}

static bool is_taken(const map *self, size_t place) {
    return place == self->capacity ? self->has_zero : key_of(entry_at(self, place)) != 0;
}

void *map_find(const map *self, uint64_t key) {
    if (!self->count)
        return NULL;
    size_t place = place_of(self, key);
    return is_taken(self, place) ? entry_at(self, place) : NULL;
}

void *map_next(const map *self, size_t *place) {
    for (; self->count && *place <= self->capacity; ++*place) {
        if (is_taken(self, *place))
            return entry_at(self, *place);
    }
    return NULL;
}

static void put_with_room(map *self, const void *entry) {
    size_t place = place_of(self, key_of(entry));
    self->count += !is_taken(self, place);
    self->has_zero |= place == self->capacity;
    memcpy(entry_at(self, place), entry, self->entry_size);
}

bool map_reserve(map *self, size_t entry_size) {
    if (2 * self->count < self->capacity)
        return true;
    map larger = {.entry_size = entry_size,
                  .capacity = self->capacity ? 2 * self->capacity : FIRST_CAPACITY,
                  .seed = self->capacity ? self->seed : clock_now()};
    larger.places = calloc(larger.capacity + 1, entry_size);
    if (!larger.places)
        return false;
    const void *each = NULL;
    for (size_t place = 0; (each = map_next(self, &place)); place++)
        put_with_room(&larger, each);
    free(self->places);
    *self = larger;
    return true;
}

bool map_put(map *self, const void *entry, size_t entry_size) {
    if (!map_reserve(self, entry_size))
        return false;
    put_with_room(self, entry);
    return true;
}

/* Later entries move back into the gap, so that every search still ends at an empty place. */
void map_remove(map *self, void *entry) {
    self->count--;
    if (!key_of(entry)) {
        self->has_zero = false;
        return;
    }
    size_t mask = self->capacity - 1;
    size_t gap = (size_t)((char *)entry - self->places) / self->entry_size;
    for (size_t at = (gap + 1) & mask; is_taken(self, at); at = (at + 1) & mask) {
        size_t from_choice = (at - first_choice(self, key_of(entry_at(self, at)))) & mask;
        if (from_choice >= ((at - gap) & mask)) {
            memcpy(entry_at(self, gap), entry_at(self, at), self->entry_size);
            gap = at;
        }
    }
    memset(entry_at(self, gap), 0, sizeof(uint64_t));
}

void map_destroy(map *self) {
    free(self->places);
    *self = (map){0};
}
