#include "ledger.h"

#include "base/lock.h"

#include <stdlib.h>

enum { SHARDS = 64, FIRST_CAPACITY = 16 };

/* Open addressing, at most half full. An address of 0 is an empty place. */
typedef struct shard {
    _Alignas(64) lock lock; /* guards the shard; nothing else is taken under it */
    entry *places;
    size_t capacity, count;
} shard;

static shard shards[SHARDS];

static uint64_t hash_of(CUdeviceptr address) {
    return (address * 0x9E3779B97F4A7C15ULL) >> 26U;
}

static shard *shard_of(CUdeviceptr address) {
    return &shards[(hash_of(address) >> 32U) % SHARDS];
}

/* Where the address is, or else where it belongs. */
static size_t place_of(const shard *self, CUdeviceptr address) {
    size_t place = hash_of(address) & (self->capacity - 1);
    while (self->places[place].address && self->places[place].address != address)
        place = (place + 1) & (self->capacity - 1);
    return place;
}

static bool grow(shard *self) {
    entry *old = self->places;
    size_t old_capacity = self->capacity;
    size_t capacity = old_capacity ? 2 * old_capacity : FIRST_CAPACITY;
    entry *places = calloc(capacity, sizeof *places);
    if (!places)
        return false;
    self->places = places;
    self->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].address)
            places[place_of(self, old[i].address)] = old[i];
    free(old);
    return true;
}

/* Later entries move back into the gap, so that every search still ends at an empty place. */
static void remove_at(shard *self, size_t gap) {
    size_t mask = self->capacity - 1;
    for (size_t at = (gap + 1) & mask; self->places[at].address; at = (at + 1) & mask) {
        size_t from_home = (at - hash_of(self->places[at].address)) & mask;
        if (from_home >= ((at - gap) & mask)) {
            self->places[gap] = self->places[at];
            gap = at;
        }
    }
    self->places[gap].address = 0;
    self->count--;
}

bool ledger_add(const entry *added) {
    shard *self = shard_of(added->address);
    lock_acquire(&self->lock);
    bool has_room = 2 * self->count < self->capacity || grow(self);
    if (has_room) {
        entry *place = &self->places[place_of(self, added->address)];
        self->count += place->address == 0; /* else it was freed in some way that is not seen */
        *place = *added;
    }
    lock_release(&self->lock);
    return has_room;
}

bool ledger_take(CUdeviceptr address, entry *taken) {
    shard *self = shard_of(address);
    lock_acquire(&self->lock);
    size_t place = self->count ? place_of(self, address) : 0;
    bool is_there = self->count && self->places[place].address;
    if (is_there) {
        *taken = self->places[place];
        remove_at(self, place);
    }
    lock_release(&self->lock);
    return is_there;
}

static bool take_next_classic(shard *self, int device, CUcontext context, size_t *place,
                              entry *taken) {
    lock_acquire(&self->lock);
    for (; *place < self->capacity; ++*place) {
        *taken = self->places[*place];
        if (taken->address && taken->is_classic && taken->device == device &&
            taken->context == context)
            break;
    }
    bool is_there = *place < self->capacity;
    if (is_there)
        remove_at(self, *place);
    lock_release(&self->lock);
    return is_there;
}

void ledger_take_classic(int device, CUcontext context, void (*each)(const entry *taken)) {
    for (size_t i = 0; i < SHARDS; i++) {
        entry taken;
        for (size_t place = 0; take_next_classic(&shards[i], device, context, &place, &taken);)
            each(&taken);
    }
}

void ledger_visit(void (*visit)(entry *each, void *data), void *data) {
    for (shard *self = shards; self < shards + SHARDS; self++) {
        lock_acquire(&self->lock);
        for (size_t place = 0; place < self->capacity; place++)
            if (self->places[place].address)
                visit(&self->places[place], data);
        lock_release(&self->lock);
    }
}
