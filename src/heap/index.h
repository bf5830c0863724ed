/* Finds a taken block by its address: a hash table chained through the blocks. */
#ifndef SLUICE_HEAP_INDEX_H
#define SLUICE_HEAP_INDEX_H

#include "heap/block.h"

typedef struct block_index {
    block_id *buckets;
    unsigned bits;
    size_t count, grow_at;
} block_index;

/* The top `bits` of a multiplicative hash, which spreads addresses of any stride. */
static inline size_t hash_address(uint64_t address, unsigned bits) {
    return (size_t)(address * (0x9E3779B97F4A7C15U / BLOCK_ALIGNMENT) >> (64 - bits));
}

bool index_init(block_index *self);
void index_destroy(block_index *self);
__attribute__((cold, noinline)) void index_grow(block_index *self, block_store *store);

/* Makes the table smaller, if it is nearly empty. That costs less than its last growth did. */
void index_shrink(block_index *self, block_store *store);

static inline void index_insert(block_index *self, block_store *store, block *taken) {
    block_id *bucket = &self->buckets[hash_address(taken->start, self->bits)];
    taken->next_in_index = *bucket;
    *bucket = block_id_of(store, taken);
    if (UNLIKELY(++self->count >= self->grow_at))
        index_grow(self, store);
}

/* The link that names the block at `address`; it holds 0 if there is none. */
static inline block_id *index_link(const block_index *self, const block_store *store,
                                   uint64_t address) {
    block_id *link = &self->buckets[hash_address(address, self->bits)];
    while (*link && block_at(store, *link)->start != address)
        link = &block_at(store, *link)->next_in_index;
    return link;
}

static inline void index_unlink(block_index *self, const block_store *store, block_id *link) {
    *link = block_at(store, *link)->next_in_index;
    self->count--;
}

#endif
