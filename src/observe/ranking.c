#include "observe/ranking.h"

#include <stdlib.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

/* Highest digit first. Blocks with the same one keep their order. */
static void sort_by_digit(const ranking *from, unsigned shift, ranked_block *to) {
    size_t ends[DIGITS] = {0};
    for (size_t i = 0; i < from->count; i++)
        ends[(from->items[i].requested >> shift) % DIGITS]++;
    for (size_t digit = DIGITS - 1; digit-- > 0;)
        ends[digit] += ends[digit + 1];
    for (size_t i = from->count; i-- > 0;)
        to[--ends[(from->items[i].requested >> shift) % DIGITS]] = from->items[i];
}

/* A radix sort, since there may be millions. The layout is in order of address already. */
bool rank_blocks(const range_list *layout, ranking *made) {
    *made = (ranking){.items = calloc(layout->ranges.count + 1, sizeof(ranked_block))};
    ranked_block *other = calloc(layout->ranges.count + 1, sizeof(ranked_block));
    bool has_memory = made->items && other;
    uint64_t largest = 0;
    for (size_t i = 0; has_memory && i < layout->ranges.count; i++) {
        const range *each = &layout->ranges.items[i];
        if (each->state != SLUICE_RANGE_LIVE)
            continue;
        made->items[made->count++] = (ranked_block){each->requested, each};
        largest = max_u64(largest, each->requested);
    }
    for (unsigned shift = 0; largest >> shift; shift += DIGIT_BITS) {
        ranked_block *sorted = other;
        sort_by_digit(made, shift, sorted);
        other = made->items;
        made->items = sorted;
    }
    free(other);
    return has_memory;
}
