#include "heap/index.h"

#include <stdlib.h>

enum { FIRST_BITS = 12 };

/* Hits wait for a shrink. With so few blocks, moving them costs less than reading the old table. */
enum { BUCKETS_PER_BLOCK_TO_SHRINK = 512 };

bool index_init(block_index *self) {
    *self = (block_index){.buckets = calloc((size_t)1 << FIRST_BITS, sizeof(block_id)),
                          .bits = FIRST_BITS,
                          .grow_at = (size_t)1 << (FIRST_BITS - 1)};
    return self->buckets != NULL;
}

void index_destroy(block_index *self) {
    free(self->buckets);
}

/* Without the memory it changes nothing: a table of any size is still right. */
static bool rehash(block_index *self, block_store *store, unsigned bits) {
    block_id *buckets = calloc((size_t)1 << bits, sizeof *buckets);
    if (!buckets)
        return false;
    for (size_t old = 0, moved = 0; moved < self->count; old++) {
        for (block_id id = self->buckets[old], next; id; id = next, moved++) {
            block *item = block_at(store, id);
            block_id *bucket = &buckets[hash_address(item->start, bits)];
            next = item->next_in_index;
            item->next_in_index = *bucket;
            *bucket = id;
        }
    }
    free(self->buckets);
    self->buckets = buckets;
    self->bits = bits;
    return true;
}

void index_grow(block_index *self, block_store *store) {
    self->grow_at *= 2;
    rehash(self, store, self->bits + 1);
}

void index_shrink(block_index *self, block_store *store) {
    if (self->count * BUCKETS_PER_BLOCK_TO_SHRINK > (size_t)1 << self->bits)
        return;
    unsigned bits = FIRST_BITS;
    while ((size_t)1 << bits < 4 * self->count) /* room for as many again */
        bits++;
    if (bits < self->bits && rehash(self, store, bits))
        self->grow_at = (size_t)1 << (bits - 1);
}
