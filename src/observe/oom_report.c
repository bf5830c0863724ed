#include "observe/oom_report.h"

#include "memory/tier.h"
#include "observe/relief.h"

#include <stdlib.h>
#include <string.h>

static const char *name_of(const oom_report *self, unsigned account_number) {
    return account_number ? self->names[account_number].text : NULL;
}

static void count_range(oom_report *self, const range *each) {
    sluice_oom_report *figures = &self->figures;
    uint64_t length = each->end - each->start;
    if (each->state == SLUICE_RANGE_LIVE) {
        figures->in_use += each->requested;
        figures->trapped += length - each->requested;
        self->tags[each->account].bytes += each->requested;
    }
    figures->trapped += each->state == SLUICE_RANGE_TRAPPED ? length : 0;
    figures->pending += each->state == SLUICE_RANGE_PENDING ? length : 0;
    figures->kept_for_graphs += each->state == SLUICE_RANGE_KEPT_FOR_GRAPHS ? length : 0;
}

static void divide_card(oom_report *self, const shortage *lack) {
    sluice_oom_report *figures = &self->figures;
    for (size_t i = 0; i < lack->layout.ranges.count; i++)
        count_range(self, &lack->layout.ranges.items[i]);
    figures->cached = excess(lack->held, figures->in_use + figures->trapped + figures->pending +
                                             figures->kept_for_graphs);
    uint64_t rest = excess(figures->card_total, lack->held);
    figures->card_free = min_u64(lack->card_free, rest);
    figures->outside = rest - figures->card_free;
}

static int largest_first(const void *left, const void *right) {
    uint64_t a = ((const sluice_oom_item *)left)->bytes;
    uint64_t b = ((const sluice_oom_item *)right)->bytes;
    return (a < b) - (a > b);
}

static void list_tags(oom_report *self, size_t account_count) {
    size_t count = 0;
    for (unsigned number = 0; number < account_count; number++) {
        if (self->tags[number].bytes)
            self->tags[count++] =
                (sluice_oom_item){.bytes = self->tags[number].bytes, .tag = name_of(self, number)};
    }
    qsort(self->tags, count, sizeof *self->tags, largest_first);
    self->figures.tags = self->tags;
    self->figures.tag_count = count;
}

static void list_largest_blocks(oom_report *self, const range_list *layout) {
    const range *largest[BLOCKS_REPORTED + 1];
    size_t count = 0;
    for (size_t i = 0; i < layout->ranges.count; i++) {
        const range *each = &layout->ranges.items[i];
        if (each->state != SLUICE_RANGE_LIVE)
            continue;
        size_t place = count;
        for (; place > 0 && block_comes_before(each, largest[place - 1]); place--)
            largest[place] = largest[place - 1];
        largest[place] = each;
        count += count < BLOCKS_REPORTED;
    }
    for (size_t i = 0; i < count; i++)
        self->blocks[i] = (sluice_oom_item){.bytes = largest[i]->requested,
                                            .tag = name_of(self, largest[i]->account),
                                            .ptr = (void *)(uintptr_t)largest[i]->start};
    self->figures.blocks = self->blocks;
    self->figures.block_count = count;
}

static bool fill(oom_report *self, const shortage *lack) {
    const card *gpu = pool_card(lack->pool);
    sluice_oom_report *figures = &self->figures;
    *figures = (sluice_oom_report){.size = sizeof *figures,
                                   .requested = lack->requested,
                                   .device = gpu->ordinal,
                                   .tag = name_of(self, lack->account),
                                   .limit = lack->limit == NO_LIMIT ? 0 : lack->limit,
                                   .card_total = gpu->total,
                                   .processes = self->neighbours.items,
                                   .text = self->text};
    divide_card(self, lack);
    list_tags(self, lack->layout.tags.count);
    list_largest_blocks(self, &lack->layout);
    neighbours_find(gpu, &self->neighbours);
    figures->process_count = self->neighbours.count;
    verdict found;
    if (!advise(lack, figures, &found))
        return false;
    figures->reason = found.reason;
    figures->advice = found.advice;
    figures->advice_bytes = found.bytes;
    self->blocks_to_free = found.blocks;
    return true;
}

oom_report *oom_report_create(const shortage *lack) {
    size_t count = lack->layout.tags.count;
    oom_report *self = calloc(1, sizeof *self + count * (sizeof *self->tags + sizeof(tag_name)));
    if (!self)
        return NULL;
    self->names = memcpy(&self->tags[count], lack->layout.tags.items, count * sizeof(tag_name));
    if (fill(self, lack))
        return self;
    free(self);
    return NULL;
}
