#include "pool/heat.h"

#include "pool/context.h"
#include "pool/extents.h"

#include <stdlib.h>

/* Even a few bytes on the host make a kernel wait for the link, for as long as this many take. */
#define LEAST_BYTES_OF_A_USE (128 * KIB)

/* Pages hold a little more than their blocks. */
enum { PARTS_OF_USE_TO_ONE_OF_WASTE = 50 };

/* A kernel that names this many blocks works through a list of them, as an optimizer's does. */
enum { FEWEST_BLOCKS_OF_A_LIST = 8 };

/* Steps are alike if their lengths are this close. Those that never are must not keep a sample
 * open. */
enum { PARTS_OF_A_STEP_THAT_MAY_VARY = 32, FRESH_STARTS_FOR_A_LENGTH = 3 };

typedef struct named_blocks {
    const block *items[MOST_WORDS_OF_A_USE];
    size_t count;
    uint64_t bytes;
    bool any_on_host;
} named_blocks;

/* A graph's scratch is free, and has merged with its neighbours, so it is all warmed together. */
static void add_block_at(const pool *self, uint64_t address, named_blocks *named) {
    const region *the_region = region_at(self, address);
    if (!the_region || the_region->backing != BACKING_PAGES)
        return;
    const block *used = block_over(self, the_region, address);
    if (used->state != BLOCK_TAKEN && !owner_is_frozen(owner_of(the_region)))
        return;
    for (size_t i = 0; i < named->count; i++)
        if (named->items[i] == used)
            return;
    const page_table *table = &the_region->table;
    named->items[named->count++] = used;
    named->bytes += used->size;
    named->any_on_host |=
        table->host_count &&
        bits_count(table->on_host, slot_at(table, used->start), slot_from(table, block_end(used)));
}

static void warm_block(pool *self, const block *used, float weight) {
    sample *taken = &self->sample;
    page_table *table = &region_of(self, used)->table;
    if (!table->warmth)
        table->warmth = calloc(slot_count(table), sizeof *table->warmth);
    if (!table->warmth)
        return;
    if (used->size < LEAST_BYTES_OF_A_USE)
        weight *= (float)LEAST_BYTES_OF_A_USE / (float)used->size;
    size_t end = min_u64(slot_from(table, block_end(used)), table->slot_bound);
    for (size_t slot = slot_at(table, used->start); slot < end; slot++) {
        slot_warmth *each = &table->warmth[slot];
        uint64_t bytes = min_u64(block_end(used), slot_address(table, slot + 1)) -
                         max_u64(used->start, slot_address(table, slot));
        if (each->last_use && each->last_use <= taken->counted_from) {
            each->earlier_heat = each->heat;
            each->heat = 0;
        }
        each->heat += weight * (float)bytes / (float)slot_size(table);
        if (each->last_use)
            taken->longest_gap = max_u64(taken->longest_gap, taken->uses - each->last_use);
        else
            taken->last_discovery = taken->uses;
        each->last_use = taken->uses;
    }
}

static bool is_listed(const named_list *list, const block *item) {
    for (size_t i = 0; i < list->count; i++)
        if (list->starts[i] == item->start)
            return true;
    return false;
}

/* A long list takes several launches in a row. Each names again the block in which the last one
 * stopped, and whatever that one left in the unused part of its arguments. Those count once. */
static void warm_blocks(pool *self, uint64_t kernel, const named_blocks *named, traffic made) {
    named_list *last = &self->sample.last_list;
    bool is_list = named->count >= FEWEST_BLOCKS_OF_A_LIST;
    bool goes_on = is_list && kernel == last->kernel;
    for (size_t i = 0; i < named->count; i++) {
        const block *used = named->items[i];
        warm_block(self, used,
                   goes_on && is_listed(last, used) ? 0 : crossings_of_block(made, used->size));
    }
    last->kernel = kernel;
    last->count = is_list ? named->count : 0;
    for (size_t i = 0; i < last->count; i++)
        last->starts[i] = named->items[i]->start;
}

/* A slot that the count has not seen may belong to another phase of the job. That is a reason to
 * keep its page on the card, but not to fetch it, since nothing tells how rare that phase is. */
static void fade_earlier_heat(pool *self, bool begins_sample) {
    for (region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        for (size_t slot = 0; each->table.warmth && slot < each->table.slot_bound; slot++) {
            slot_warmth *warmth = &each->table.warmth[slot];
            if (begins_sample) {
                *warmth = (slot_warmth){.earlier_heat = slot_heat(*warmth) / 2};
            } else if (warmth->last_use > self->sample.counted_from) {
                warmth->earlier_heat = 0;
            } else {
                bool is_on_host = bit_is_set(each->table.on_host, slot);
                warmth->earlier_heat = is_on_host ? 0 : slot_heat(*warmth) / 4;
                warmth->heat = 0;
            }
        }
    }
}

static bool has_counted_usual_steps(const sample *self) {
    uint64_t counted = self->uses - self->counted_from;
    bool has_kept_its_length =
        self->longest_gap >= self->uses_a_step - self->uses_a_step / PARTS_OF_A_STEP_THAT_MAY_VARY;
    return self->last_discovery <= self->counted_from + counted / 4 &&
           (has_kept_its_length || self->fresh_starts >= FRESH_STARTS_FOR_A_LENGTH);
}

/* A job's first steps are unlike the rest, and in a sample's first step the kernels are not yet
 * timed. So unless those are a small part of what has been counted, the count starts afresh. One
 * layer of a model looks like a step too, so the end takes a long stretch with no new slot. */
static void end_or_start_afresh(pool *self) {
    sample *taken = &self->sample;
    taken->uses_a_step = max_u64(taken->uses_a_step, taken->longest_gap);
    if (!taken->may_end || !taken->uses_a_step ||
        (taken->uses - taken->counted_from) % taken->uses_a_step)
        return;
    if (!has_counted_usual_steps(taken)) {
        taken->fresh_starts++;
        taken->counted_from = taken->uses;
        taken->uses_a_step = taken->longest_gap;
        taken->longest_gap = 0;
    } else if (taken->uses - taken->last_discovery >= taken->uses / 3) {
        taken->is_open = false;
        fade_earlier_heat(self, false);
    }
}

/* In another context the stream, if it is a default one, would be another too. */
static timing *begin_timing(pool *self, launch which, CUstream stream) {
    failure ignored;
    driver_scope scope;
    CUcontext current = NULL;
    if (CUDA(cuCtxGetCurrent, &current) != CUDA_SUCCESS || current != self->tier.card.context ||
        pool_enter_driver(self, &scope, &ignored) != SLUICE_OK)
        return NULL;
    timing *begun = timing_begin(&self->sample.times, &self->tier.card, which, stream);
    driver_leave(&scope);
    return begun;
}

static timing *warm(pool *self, const memory_use *use, const CUstream *stream) {
    sample *taken = &self->sample;
    named_blocks named; /* its list is too large to clear for every launch */
    named.count = named.bytes = named.any_on_host = 0;
    for (size_t i = 0; i < use->count; i++)
        add_block_at(self, use->words[i], &named);
    if (!named.count)
        return NULL;
    launch which = {use->kernel, use->shared_bytes, use->groups, named.bytes};
    taken->uses++;
    warm_blocks(self, use->kernel, &named, kernel_traffic(&taken->times, which));
    end_or_start_afresh(self);
    return stream && !named.any_on_host && kernel_times_want(&taken->times, which)
               ? begin_timing(self, which, *stream)
               : NULL;
}

/* A profiler's callback may launch work from within a call that Sluice makes under the lock. */
timing *pool_warm(pool *self, const memory_use *use, const CUstream *stream) {
    if (driver_is_entered())
        return NULL;
    lock_acquire(&self->lock);
    timing *begun = self->sample.is_open ? warm(self, use, stream) : NULL;
    lock_release(&self->lock);
    return begun;
}

void pool_begin_sample(pool *self) {
    lock_acquire(&self->lock);
    fade_earlier_heat(self, true);
    self->sample = (sample){.is_open = true, .times = self->sample.times};
    usage_begin_period(&self->usage);
    lock_release(&self->lock);
}

static void visit_timings(pool *self, void (*visit)(kernel_times *)) {
    failure ignored;
    driver_scope scope;
    if (self->sample.times.timings && card_is_active(&self->tier.card) &&
        pool_enter_driver(self, &scope, &ignored) == SLUICE_OK) {
        visit(&self->sample.times);
        driver_leave(&scope);
    }
}

void pool_drop_timings(pool *self) {
    lock_acquire(&self->lock);
    visit_timings(self, kernel_times_drop_pending);
    lock_release(&self->lock);
}

sample_progress pool_follow_sample(pool *self, sample_ending ending) {
    sample *taken = &self->sample;
    lock_acquire(&self->lock);
    visit_timings(self, kernel_times_collect);
    taken->may_end = ending != LET_IT_RUN;
    taken->is_open &= ending != END_NOW;
    sample_progress progress = {taken->is_open, taken->uses, taken->uses_a_step};
    lock_release(&self->lock);
    return progress;
}

bool pool_has_fitted_in_sample(pool *self) {
    failure ignored;
    driver_scope scope;
    if (!card_is_active(&self->tier.card) || pool_lock_and_enter(self, &scope, &ignored))
        return false;
    card_room room = {0};
    sluice_status status = tier_measure(&self->tier, &room, &ignored);
    uint64_t peak = usage_peak_of_period(&self->usage);
    bool has_fitted =
        peak + peak / PARTS_OF_USE_TO_ONE_OF_WASTE <= tier_capacity(&self->tier, room, 0);
    return pool_leave_and_unlock(self, &scope, status) == SLUICE_OK && has_fitted;
}

void pool_forget_heat(pool *self) {
    (void)pool_follow_sample(self, END_NOW);
    lock_acquire(&self->lock);
    for (region *each = next_region(self, NULL); each; each = next_region(self, each)) {
        free(each->table.warmth);
        each->table.warmth = NULL;
    }
    lock_release(&self->lock);
}
