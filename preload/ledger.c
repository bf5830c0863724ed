#include "ledger.h"

#include "base/lock.h"
#include "base/map.h"

enum { SHARD_BITS = 6, SHARDS = 1 << SHARD_BITS };

typedef struct shard {
    _Alignas(64) lock lock; /* guards the shard; nothing else is taken under it */
    map entries;
} shard;

static shard shards[SHARDS];

static shard *shard_of(CUdeviceptr address) {
    return &shards[(address * 0x9E3779B97F4A7C15ULL) >> (64 - SHARD_BITS)];
}

/* If the address is there already, that block was freed in some way that is not seen. */
bool ledger_add(const entry *added) {
    shard *self = shard_of(added->address);
    lock_acquire(&self->lock);
    bool has_room = map_put(&self->entries, added, sizeof *added);
    lock_release(&self->lock);
    return has_room;
}

static bool take_and_unlock(shard *self, entry *found, entry *taken) {
    if (found) {
        *taken = *found;
        map_remove(&self->entries, found);
    }
    lock_release(&self->lock);
    return found != NULL;
}

bool ledger_take(CUdeviceptr address, entry *taken) {
    shard *self = shard_of(address);
    lock_acquire(&self->lock);
    return take_and_unlock(self, map_find(&self->entries, address), taken);
}

static bool take_next_classic(shard *self, int device, CUcontext context, size_t *place,
                              entry *taken) {
    lock_acquire(&self->lock);
    entry *found = NULL;
    while ((found = map_next(&self->entries, place)) &&
           !(found->is_classic && found->device == device && found->context == context))
        ++*place;
    return take_and_unlock(self, found, taken);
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
        entry *each = NULL;
        for (size_t place = 0; (each = map_next(&self->entries, &place)); place++)
            visit(each, data);
        lock_release(&self->lock);
    }
}
