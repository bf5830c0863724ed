#include "observe/census.h"

#include <stdlib.h>

static bool add_up(census *self, const range_list *layout) {
    self->tags = calloc(layout->tags.count, sizeof *self->tags);
    if (!self->tags)
        return false;
    for (size_t number = 0; number < layout->tags.count; number++)
        self->tags[number].name = layout->tags.items[number];
    for (size_t i = 0; i < layout->ranges.count; i++) {
        const range *each = &layout->ranges.items[i];
        uint64_t length = each->end - each->start;
        if (each->state == SLUICE_RANGE_LIVE) {
            self->tags[each->account].bytes += each->requested;
            self->trapped += length - each->requested;
        }
        self->trapped += each->state == SLUICE_RANGE_TRAPPED ? length : 0;
        self->pending += each->state == SLUICE_RANGE_PENDING ? length : 0;
        self->kept_for_graphs += each->state == SLUICE_RANGE_KEPT_FOR_GRAPHS ? length : 0;
    }
    return true;
}

static bool rehearse(census *self, const shortage *lack) {
    self->largest_gap = relief_largest_gap(lack);
    if (lack->place.fresh > shortage_capacity(lack))
        return true;
    /* A higher limit is advised before any freeing. */
    bool limit_would_do = !shortage_passes_tag_limit(lack) && lack->needed <= lack->attainable;
    return (limit_would_do || relief_by_freeing_blocks(lack, &self->live, &self->by_blocks)) &&
           (!self->kept_for_graphs || relief_by_destroying_graphs(lack, &self->by_graphs));
}

bool census_take(census *self, shortage *lack) {
    census_discard(self);
    bool has_memory = shortage_add_layout(lack) && add_up(self, &lack->layout) &&
                      rank_blocks(&lack->layout, &self->live) && rehearse(self, lack);
    while (has_memory && self->next_to_list < min_u64(self->live.count, BLOCKS_REPORTED))
        self->largest[self->largest_count++] = self->live.items[self->next_to_list++].range;
    self->is_current = !lack->layout_is_late;
    self->layout = lack->layout;
    lack->layout = (range_list){0};
    lack->has_layout = false;
    return has_memory;
}

/* The blocks that are advised to be freed are the first in line, so a block is one of them if fewer
 * than their number are still live before it. */
static void list_if_live(census *self, const shortage *lack, const range *listed) {
    relief *advised = &self->by_blocks;
    if (shortage_still_has(lack, listed)) {
        self->largest[self->largest_count++] = listed;
    } else if (self->largest_count < advised->blocks) {
        advised->bytes -= listed->requested;
        advised->is_enough &= --advised->blocks > 0;
    }
}

void census_carry_over(census *self, const shortage *lack) {
    size_t listed_before = self->largest_count;
    self->is_current = false;
    self->largest_count = 0;
    for (size_t i = 0; i < listed_before; i++)
        list_if_live(self, lack, self->largest[i]);
    while (self->next_to_list < self->live.count && self->largest_count < BLOCKS_REPORTED)
        list_if_live(self, lack, self->live.items[self->next_to_list++].range);
}

void census_discard(census *self) {
    range_list_discard(&self->layout);
    free(self->tags);
    free(self->live.items);
    *self = (census){0};
}
