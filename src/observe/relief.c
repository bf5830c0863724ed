#include "observe/relief.h"

#include <stdlib.h>

/* A range that keeps memory from going back, linked to the nearest such in its region. */
typedef struct pin {
    const range *range;
    struct pin *below, *above;
} pin;

typedef struct rehearsal {
    const shortage *lack;
    uint64_t capacity;
    pin *pins; /* one for each range of the layout, but only those of pins are filled in */
    uint64_t staying;
} rehearsal;

static bool is_pin(const range *each) {
    return each->state == SLUICE_RANGE_LIVE || each->state == SLUICE_RANGE_KEPT_FOR_GRAPHS ||
           (each->is_stuck && each->state != SLUICE_RANGE_PAUSED);
}

static bool begin(rehearsal *self, const shortage *lack) {
    const range *ranges = lack->layout.ranges.items;
    size_t count = lack->layout.ranges.count;
    *self = (rehearsal){lack, shortage_capacity(lack), calloc(count + 1, sizeof(pin)),
                        .staying = lack->staying};
    pin *last = NULL;
    for (size_t i = 0; self->pins && i < count; i++) {
        if (!is_pin(&ranges[i]))
            continue;
        pin *added = &self->pins[i];
        bool follows = last && last->range->region_start == ranges[i].region_start;
        *added = (pin){&ranges[i], follows ? last : NULL, NULL};
        if (follows)
            last->above = added;
        last = added;
    }
    return self->pins != NULL;
}

static uint64_t page_below(const range *on, uint64_t address) {
    return address - (address - on->region_start) % on->page_size;
}

static uint64_t page_above(const range *on, uint64_t address) {
    return page_below(on, address + on->page_size - 1);
}

/* What only this pin keeps. */
static uint64_t bytes_kept_by(const range *own, const pin *self) {
    if (!own->page_size)
        return self->below || self->above ? 0 : own->region_end - own->region_start;
    uint64_t start = page_below(own, own->start);
    uint64_t end = page_above(own, own->end);
    if (self->below)
        start = max_u64(start, page_above(own, self->below->range->end));
    if (self->above)
        end = min_u64(end, page_below(own, self->above->range->start));
    return excess(end, start);
}

/* The addresses that a pin opens, counting only those with memory that is known to be there. */
static uint64_t gap_left_by(const range *own, const pin *self) {
    if (own->page_size)
        return own->end - own->start;
    return (self->above ? self->above->range->start : own->region_end) -
           (self->below ? self->below->range->end : own->region_start);
}

/* Returns whether the request then fits: in the pin's place, or else in new memory. */
static bool pull(rehearsal *self, const range *gone) {
    const pin *pulled = &self->pins[gone - self->lack->layout.ranges.items];
    const placement *place = &self->lack->place;
    bool fits_in_its_place = gone->arena == place->arena &&
                             gap_left_by(gone, pulled) >= place->gap &&
                             self->staying <= self->capacity;
    self->staying = excess(self->staying, bytes_kept_by(gone, pulled));
    if (pulled->below)
        pulled->below->above = pulled->above;
    if (pulled->above)
        pulled->above->below = pulled->below;
    return fits_in_its_place || self->staying + place->fresh <= self->capacity;
}

bool relief_by_destroying_graphs(const shortage *lack, relief *found) {
    rehearsal trial;
    if (!begin(&trial, lack))
        return false;
    for (size_t i = 0; i < lack->layout.ranges.count && !found->is_enough; i++) {
        const range *each = &lack->layout.ranges.items[i];
        if (each->state == SLUICE_RANGE_KEPT_FOR_GRAPHS && !each->is_stuck)
            found->is_enough = pull(&trial, each);
    }
    free(trial.pins);
    return true;
}

bool relief_by_freeing_blocks(const shortage *lack, const ranking *live, relief *found) {
    rehearsal trial;
    if (!begin(&trial, lack))
        return false;
    uint64_t tag_in_use = lack->tag_in_use;
    bool fits = lack->needed <= trial.capacity;
    while (found->blocks < live->count && !found->is_enough) {
        const range *freed = live->items[found->blocks++].range;
        fits |= !freed->is_stuck && pull(&trial, freed);
        if (freed->account == lack->account)
            tag_in_use = excess(tag_in_use, freed->requested);
        found->bytes += freed->requested;
        found->is_enough =
            fits && (!lack->tag_limit || lack->requested <= excess(lack->tag_limit, tag_in_use));
    }
    free(trial.pins);
    return true;
}

uint64_t relief_largest_gap(const shortage *lack) {
    uint64_t largest = 0;
    uint64_t run = 0;
    for (size_t i = 0; i < lack->layout.ranges.count; i++) {
        const range *each = &lack->layout.ranges.items[i];
        bool is_usable = each->state == SLUICE_RANGE_TRAPPED && !each->is_stuck &&
                         !each->page_size && each->arena == lack->place.arena;
        run = each->start == each->region_start ? 0 : run;
        run = is_usable ? run + (each->end - each->start) : 0;
        largest = max_u64(largest, run);
    }
    return largest / lack->place.unit * lack->place.unit;
}
