/* Random calls on a heap, against a model that remembers the work on every 512 bytes. */
#include "heap/heap.h"
#include "heap/index.h"

#include <stdio.h>
#include <stdlib.h>

enum { UNITS = 4096, TIMELINES = 3, MOST_LIVE = 200, SEEDS = 20, STEPS = 3000 };

#define START ((uint64_t)1 << 40)

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

typedef struct world {
    uint64_t random;
    block_store store;
    block_index index;
    heap heap;
    block *lowest;
    block *live[MOST_LIVE];
    size_t live_count;
    stamp open[TIMELINES + 1], finished[TIMELINES + 1];
    stamp work[UNITS]; /* of the last free, until the unit is taken again */
} world;

static uint64_t random_below(world *self, uint64_t bound) {
    self->random = self->random * 6364136223846793005U + 1442695040888963407U;
    return (self->random >> 33) % bound;
}

static size_t unit_at(uint64_t address) {
    return (address - START) / BLOCK_ALIGNMENT;
}

static bool is_finished(const world *self, stamp point) {
    return point <= self->finished[stamp_timeline(point)];
}

/* No unfinished work may be forgotten, or put down to another timeline or an earlier epoch. */
static void check_covers(const world *self, stamp given, uint64_t start, uint64_t end) {
    for (size_t unit = unit_at(start); unit < unit_at(end); unit++) {
        stamp needed = self->work[unit];
        REQUIRE(is_finished(self, needed) ||
                (stamp_timeline(given) == stamp_timeline(needed) && given >= needed));
    }
}

static void check_free_block(const world *self, const block *item) {
    REQUIRE(item->bin == bin_of(item->size));
    if (!item->stamp) {
        check_covers(self, 0, item->start, block_end(item));
        const block *above = block_at(&self->store, item->above);
        REQUIRE(above->state != BLOCK_FREE || above->stamp);
        return;
    }
    REQUIRE(item->start <= item->dirty_start && item->dirty_start < item->dirty_end &&
            item->dirty_end <= block_end(item));
    check_covers(self, 0, item->start, item->dirty_start);
    check_covers(self, item->stamp, item->dirty_start, item->dirty_end);
    check_covers(self, 0, item->dirty_end, block_end(item));
}

static size_t count_binned(const world *self) {
    size_t count = 0;
    for (unsigned number = 0; number <= TIMELINES; number++) {
        const bins *each = heap_bins(&self->heap, number);
        for (const block *item = bins_first(each, &self->store, 0); item;
             item = bins_next(each, &self->store, item), count++)
            REQUIRE(item->state == BLOCK_FREE && stamp_timeline(item->stamp) == number);
    }
    return count;
}

static void check_heap(const world *self) {
    uint64_t address = START;
    size_t free_blocks = 0;
    block_id below = 0;
    for (const block *item = self->lowest; item; item = block_above(&self->store, item)) {
        REQUIRE(item->start == address && item->size > 0 && item->below == below);
        address = block_end(item);
        below = block_id_of(&self->store, item);
        REQUIRE(*index_link(&self->index, &self->store, item->start) ==
                (item->state == BLOCK_TAKEN ? below : 0));
        if (item->state == BLOCK_FREE) {
            check_free_block(self, item);
            free_blocks++;
        }
    }
    REQUIRE(unit_at(address) == UNITS);
    REQUIRE(count_binned(self) == free_blocks);
}

static bool any_would_fit(const world *self, unsigned timeline, uint64_t size) {
    for (const block *item = self->lowest; item; item = block_above(&self->store, item)) {
        if (item->state == BLOCK_FREE && item->size >= size &&
            (!item->stamp || stamp_timeline(item->stamp) == timeline))
            return true;
    }
    return false;
}

static void take(world *self, unsigned timeline) {
    uint64_t size = BLOCK_ALIGNMENT * (1 + random_below(self, 1U << random_below(self, 9)));
    block *found = heap_find(&self->heap, timeline, size);
    REQUIRE((found != NULL) == any_would_fit(self, timeline, size));
    if (!found || self->live_count == MOST_LIVE)
        return;
    REQUIRE(block_store_reserve(&self->store, 2));
    stamp inherited = found->stamp;
    uint64_t offset = random_below(self, (found->size - size) / BLOCK_ALIGNMENT + 1);
    uint64_t start = found->start + offset * BLOCK_ALIGNMENT;
    bool from_the_middle = random_below(self, 4) == 0;
    block *taken = from_the_middle ? heap_take_range(&self->heap, found, start, start + size)
                                   : heap_take_low(&self->heap, found, size);
    inherited = from_the_middle ? inherited : taken->stamp;
    REQUIRE(taken->size == size && (!inherited || stamp_timeline(inherited) == timeline));
    check_covers(self, inherited, taken->start, block_end(taken));
    index_insert(&self->index, &self->store, taken);
    self->live[self->live_count++] = taken;
}

static void give_back(world *self, size_t place, unsigned timeline) {
    block *freed = self->live[place];
    self->live[place] = self->live[--self->live_count];
    for (size_t unit = unit_at(freed->start); unit < unit_at(block_end(freed)); unit++)
        self->work[unit] = self->open[timeline];
    index_unlink(&self->index, &self->store, index_link(&self->index, &self->store, freed->start));
    heap_free(&self->heap, freed, self->open[timeline]);
}

/* Ends the open epoch, and lets the work finish up to it or to the one before. */
static void make_progress(world *self, unsigned timeline, bool fully) {
    self->finished[timeline] = self->open[timeline] - (fully ? 0 : ONE_EPOCH);
    self->open[timeline] += ONE_EPOCH;
    heap_share(&self->heap, timeline, self->finished[timeline]);
    const bins *own = heap_bins(&self->heap, timeline);
    for (const block *item = bins_first(own, &self->store, 0); item;
         item = bins_next(own, &self->store, item))
        REQUIRE(!is_finished(self, item->stamp) &&
                item->dirty_end - item->dirty_start == item->size);
}

static void run_seed(world *self) {
    REQUIRE(block_store_init(&self->store, UNITS * (uint64_t)2) && index_init(&self->index) &&
            heap_init(&self->heap, &self->store));
    self->lowest = heap_add_region(&self->heap, START, UNITS * (uint64_t)BLOCK_ALIGNMENT, 0);
    for (unsigned timeline = 1; timeline <= TIMELINES; timeline++) {
        REQUIRE(heap_prepare(&self->heap, timeline));
        self->open[timeline] = timeline + ONE_EPOCH;
    }
    for (int step = 0; step < STEPS; step++) {
        unsigned timeline = 1 + (unsigned)random_below(self, TIMELINES);
        uint64_t choice = random_below(self, 100);
        if (choice < 50)
            take(self, timeline);
        else if (choice < 94 && self->live_count)
            give_back(self, random_below(self, self->live_count), timeline);
        else
            make_progress(self, timeline, choice % 2);
        check_heap(self);
    }
    while (self->live_count)
        give_back(self, 0, 1);
    for (unsigned timeline = 1; timeline <= TIMELINES; timeline++)
        make_progress(self, timeline, true);
    REQUIRE(!self->lowest->above && !self->lowest->stamp);
    heap_destroy(&self->heap);
    index_destroy(&self->index);
    block_store_destroy(&self->store);
}

static void check_that_bins_are_ordered_and_narrow(void) {
    for (uint64_t size = BLOCK_ALIGNMENT; size < LARGEST_BLOCK;) {
        uint64_t larger = round_up(size + size / 32 + 1, BLOCK_ALIGNMENT);
        REQUIRE(bin_of(size) < bin_of(larger) && bin_of(larger) < NO_BIN - 1);
        size = larger;
    }
}

static void check_that_any_bin_is_found_from_any_below(void) {
    static bins own;
    static const bins none;
    block_store store;
    REQUIRE(block_store_init(&store, 1));
    block *item = block_new(&store);
    for (item->size = BLOCK_ALIGNMENT; item->size <= LARGEST_BLOCK; item->size *= 2) {
        bins_insert(&own, &store, item);
        for (size_t from = 0; from < NO_BIN; from++) {
            size_t expected = from <= item->bin ? item->bin : NO_BIN;
            REQUIRE(bins_first_of_either(&own, &none, from) == expected &&
                    bins_first_of_either(&none, &own, from) == expected);
        }
        bins_remove(&own, &store, item);
        REQUIRE(bins_are_empty(&own));
    }
    block_store_destroy(&store);
}

static void check_that_early_blocks_share_no_pair_of_cache_lines(void) {
    enum { EARLY = 4000, LINES = 8192 };
    static bool is_used[LINES];
    block_store store;
    REQUIRE(block_store_init(&store, LINES));
    for (size_t count = 0; count < LINES - 1; count++) {
        size_t line = (size_t)(block_new(&store) - store.blocks);
        REQUIRE(line > 0 && line < LINES && !is_used[line]);
        REQUIRE(count >= EARLY || !is_used[line ^ 1]);
        is_used[line] = true;
    }
    REQUIRE(!block_store_reserve(&store, 1));
    block_store_destroy(&store);
}

int main(void) {
    check_that_bins_are_ordered_and_narrow();
    check_that_any_bin_is_found_from_any_below();
    check_that_early_blocks_share_no_pair_of_cache_lines();
    static world each;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        each = (world){.random = seed};
        run_seed(&each);
    }
    return 0;
}
