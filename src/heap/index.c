#include "heap/index.h"

#include <stdlib.h>

enum { FIRST_BITS = 12 };

bool index_init(block_index *self) {
    *self = (block_index){.buckets = calloc((size_t)1 << FIRST_BITS, sizeof(block_id)),
                          .bits = FIRST_BITS,
                          .grow_at = (size_t)1 << (FIRST_BITS - 1)};
    return self->buckets != NULL;
}

void index_destroy(block_index *self) {
    free(self->buckets);
}

void index_grow(block_index *self, block_store *store) {
    self->grow_at *= 2;
    size_t old_size = (size_t)1 << self->bits;
    block_id *buckets = calloc(2 * old_size, sizeof *buckets);
    if (!buckets)
        return; /* longer chains are still right */
    self->bits++;
    for (size_t old = 0; old < old_size; old++) {
        for (block_id id = self->buckets[old], next; id; id = next) {
            block *item = block_at(store, id);
            block_id *bucket = &buckets[hash_address(item->start, self->bits)];
            next = item->next_in_index;
            item->next_in_index = *bucket;
            *bucket = id;
        }
    }
    free(self->buckets);
    self->buckets = buckets;
}
