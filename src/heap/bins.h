/* Free blocks by size: 32 bins to a power of two, newest first, under a bitmap. Sizes in one bin
 * differ by at most 1/32. */
#ifndef SLUICE_HEAP_BINS_H
#define SLUICE_HEAP_BINS_H

#include "base/size.h"
#include "heap/block.h"

#include <string.h>

#define LARGEST_BLOCK ((uint64_t)1 << 47)

enum { BIN_WORDS = 18, NO_BIN = BIN_WORDS * 64 };

typedef struct bins {
    block_id newest[NO_BIN + 1]; /* that of NO_BIN stays 0 */
    /* Sharing looks at every block, so it is skipped if neither of these has changed. */
    bool added_since_shared;
    stamp shared_up_to;
    uint64_t bins_in_use[BIN_WORDS];
    /* A flag for each of those words is cheaper to keep than a bit, and eight are read at once. */
    bool word_in_use[BIN_WORDS + 8];
} bins;

static inline size_t bin_of(uint64_t size) {
    uint64_t units = size / BLOCK_ALIGNMENT;
    size_t shift = floor_log2(units | 32) - 5;
    return (shift << 5) + (units >> shift);
}

static inline uint64_t bins_eight_words_from(const bins *self, size_t word) {
    uint64_t flags;
    memcpy(&flags, &self->word_in_use[word], sizeof flags);
    return flags;
}

/* The first bin from `bin` on in which either set has a block, or NO_BIN. */
static inline size_t bins_first_of_either(const bins *one, const bins *other, size_t bin) {
    size_t word = bin / 64;
    uint64_t here = (one->bins_in_use[word] | other->bins_in_use[word]) >> (bin % 64);
    if (here)
        return bin + lowest_set_bit(here);
    for (word++; word < BIN_WORDS; word += 8) {
        uint64_t later = bins_eight_words_from(one, word) | bins_eight_words_from(other, word);
        if (LIKELY(later)) {
            word += lowest_set_bit(later) / 8;
            return word * 64 + lowest_set_bit(one->bins_in_use[word] | other->bins_in_use[word]);
        }
    }
    return NO_BIN;
}

static inline size_t bins_first_from(const bins *self, size_t bin) {
    return bins_first_of_either(self, self, bin);
}

static inline bool bins_are_empty(const bins *self) {
    return bins_first_from(self, 0) == NO_BIN;
}

static inline void bins_insert(bins *self, block_store *store, block *item) {
    size_t bin = bin_of(item->size);
    block_id id = block_id_of(store, item);
    block_id older = self->newest[bin];
    item->bin = (uint16_t)bin;
    item->newer = 0;
    item->older = older;
    block_at(store, older)->newer = id;
    self->newest[bin] = id;
    self->added_since_shared = true;
    self->bins_in_use[bin / 64] |= (uint64_t)1 << (bin % 64);
    self->word_in_use[bin / 64] = true;
}

static inline void bins_remove(bins *self, block_store *store, const block *item) {
    size_t bin = item->bin;
    block_id newer = item->newer;
    block_id older = item->older;
    block_at(store, older)->newer = newer;
    if (newer) {
        block_at(store, newer)->older = older;
        return;
    }
    self->newest[bin] = older;
    if (older)
        return;
    self->bins_in_use[bin / 64] ^= (uint64_t)1 << (bin % 64);
    self->word_in_use[bin / 64] = self->bins_in_use[bin / 64] != 0;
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
