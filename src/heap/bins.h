/* Free blocks by size: 32 bins to a power of two, newest first, under a two-level bitmap. Sizes
 * in one bin differ by at most 1/32. */
#ifndef SLUICE_HEAP_BINS_H
#define SLUICE_HEAP_BINS_H

#include "base/size.h"
#include "heap/block.h"

#define LARGEST_BLOCK ((uint64_t)1 << 47)

enum { BIN_WORDS = 18, NO_BIN = BIN_WORDS * 64 };

typedef struct bins {
    uint64_t words_in_use;
    /* Sharing looks at every block, so it is skipped if neither of these has changed. */
    bool added_since_shared;
    stamp shared_up_to;
    uint64_t bins_in_use[BIN_WORDS];
    block_id newest[NO_BIN + 1]; /* that of NO_BIN stays 0 */
} bins;

static inline unsigned bin_of(uint64_t size) {
    uint64_t units = size / BLOCK_ALIGNMENT;
    unsigned shift = floor_log2(units | 32) - 5;
    return (shift << 5) + (unsigned)(units >> shift);
}

static inline bool bins_are_empty(const bins *self) {
    return self->words_in_use == 0;
}

/* The first bin from `bin` on in which either set has a block, or NO_BIN. */
static inline unsigned bins_first_of_either(const bins *one, const bins *other, unsigned bin) {
    unsigned word = bin / 64;
    uint64_t here = (one->bins_in_use[word] | other->bins_in_use[word]) >> (bin % 64);
    if (here)
        return bin + (unsigned)__builtin_ctzll(here);
    uint64_t later = (one->words_in_use | other->words_in_use) >> (word + 1);
    if (!later)
        return NO_BIN;
    word += 1 + (unsigned)__builtin_ctzll(later);
    return word * 64 + (unsigned)__builtin_ctzll(one->bins_in_use[word] | other->bins_in_use[word]);
}

static inline unsigned bins_first_from(const bins *self, unsigned bin) {
    return bins_first_of_either(self, self, bin);
}

static inline void bins_insert(bins *self, block_store *store, block *item) {
    unsigned bin = bin_of(item->size);
    block_id id = block_id_of(store, item);
    item->bin = (uint16_t)bin;
    item->newer = 0;
    item->older = self->newest[bin];
    store->blocks[item->older].newer = id;
    self->newest[bin] = id;
    self->added_since_shared = true;
    self->bins_in_use[bin / 64] |= (uint64_t)1 << (bin % 64);
    self->words_in_use |= (uint64_t)1 << (bin / 64);
}

static inline void bins_remove(bins *self, block_store *store, const block *item) {
    unsigned bin = item->bin;
    store->blocks[item->older].newer = item->newer;
    if (item->newer) {
        store->blocks[item->newer].older = item->older;
        return;
    }
    self->newest[bin] = item->older;
    if (item->older)
        return;
    self->bins_in_use[bin / 64] ^= (uint64_t)1 << (bin % 64);
    self->words_in_use ^= (uint64_t)(self->bins_in_use[bin / 64] == 0) << (bin / 64);
}

/* Iteration, from the bin of `size` upward. */
static inline block *bins_first(const bins *self, const block_store *store, uint64_t size) {
    return block_or_null(store, self->newest[bins_first_from(self, bin_of(size))]);
}

static inline block *bins_next(const bins *self, const block_store *store, const block *item) {
    return block_or_null(store, item->older ? item->older
                                            : self->newest[bins_first_from(self, item->bin + 1U)]);
}

#endif
