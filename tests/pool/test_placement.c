/* Where blocks go: alignment, page sizes, slack, and placement that ignores timing. */
#include "support/harness.h"

TEST(every_alignment_is_kept, .card = 8 * GIB, .backends = VMM | PLAIN, .gpu = VMM) {
    const size_t sizes[] = {1, 513, 70 * KIB, MIB - 1, (3 * MIB) + 1};
    stream s = stream_create();
    for (size_t alignment = 1; alignment <= GIB; alignment *= 2) {
        block blocks[COUNT_OF(sizes)];
        block_alloc(MIB + 512, s); /* so that no block is aligned by luck */
        block_alloc(512, s);
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            CHECK_OK(block_try_alloc(&blocks[i], sizes[i], alignment, s));
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            block_free(blocks[i]);
    }
}

TEST(a_cached_block_does_not_serve_a_stricter_alignment, .card = 64 * MIB,
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    for (int i = 0; i < 16; i++) {
        block aligned;
        block_alloc(512, s);
        block_free(block_alloc(KIB, s));
        CHECK_OK(block_try_alloc(&aligned, KIB, 64 * KIB, s));
    }
}

TEST(alignment_costs_addresses_not_pages, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    for (int i = 0; i < 4; i++) {
        block aligned;
        CHECK_OK(block_try_alloc(&aligned, 2 * MIB, 16 * MIB, s));
    }
    CHECK_EQ(stats_now().held, 8 * MIB);
}

static uint64_t page_under_a_block_of(size_t size, stream s) {
    return sim()->sluice_sim_mapping_at(address_of(block_alloc(size, s)), NULL);
}

static void check_page_sizes(uint64_t large_page) {
    stream s = stream_create();
    uint64_t smallest_large = max_u64(large_page / 8, MIB);
    CHECK_EQ(page_under_a_block_of(1, s), 2 * MIB);
    CHECK_EQ(stats_now().held, 2 * MIB);
    CHECK_EQ(page_under_a_block_of(smallest_large, s), 2 * MIB); /* its owner is still small */
    CHECK_EQ(page_under_a_block_of(large_page / 2, s), large_page);
    CHECK_EQ(page_under_a_block_of(smallest_large - 1, s), 2 * MIB);
    CHECK_EQ(page_under_a_block_of(smallest_large, s), large_page);
}

TEST(a_small_card_has_small_pages, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    check_page_sizes(2 * MIB);
}

TEST(pages_stop_growing_with_the_card, .card = 141 * GIB, .backends = VMM, .streams = UNATTACHED) {
    check_page_sizes(32 * MIB);
}

TEST(the_limit_sets_the_page_size, .card = 80 * GIB, .limit = 12 * GIB, .backends = VMM,
     .streams = UNATTACHED) {
    check_page_sizes(8 * MIB);
}

TEST(free_memory_sets_the_page_size, .card = 80 * GIB, .backends = VMM, .streams = UNATTACHED) {
    CHECK(sim()->sluice_sim_neighbour(0, 75 * GIB), "the card is not empty");
    check_page_sizes(4 * MIB);
}

static uint64_t page_under_a_new_block(stream s) {
    block item = block_alloc(40 * MIB, s);
    return sim()->sluice_sim_mapping_at(address_of(item), NULL);
}

TEST(pages_shrink_while_a_neighbour_has_most_of_the_card, .card = 80 * GIB, .backends = VMM) {
    stream s = stream_create();
    CHECK_EQ(page_under_a_new_block(s), 32 * MIB);
    CHECK(sim()->sluice_sim_neighbour(0, 75 * GIB), "the card is not empty");
    page_under_a_new_block(s); /* this one finds out */
    CHECK_EQ(page_under_a_new_block(s), 2 * MIB);
    CHECK(sim()->sluice_sim_neighbour(0, 0), "the neighbour did not leave");
    page_under_a_new_block(s);
    CHECK_EQ(page_under_a_new_block(s), 32 * MIB);
}

TEST(what_fits_on_small_pages_fits_under_a_lowered_limit, .card = 80 * GIB, .backends = VMM) {
    stream s = stream_create();
    block_free(block_alloc(MIB, s));
    stream_finish(s);
    CHECK_OK(sluice_configure("limit=42MiB"));
    CHECK_EQ(page_under_a_new_block(s), 2 * MIB);
}

/* Leaves a hole of 40 MiB that a request of 42 MiB cannot use: 122 MiB in use, 162 MiB if no page
 * moves. */
static void outgrow_a_hole(void) {
    stream s = stream_create();
    block hole = block_alloc(40 * MIB, s);
    block_alloc(80 * MIB, s);
    block_free(hole);
    stream_finish(s);
    block_alloc(42 * MIB, s);
}

TEST(no_slack_moves_pages_before_it_takes_more, .card = GIB, .settings = "slack=0", .backends = VMM,
     .gpu = VMM) {
    outgrow_a_hole();
    CHECK_EQ(stats_now().peak_held, 122 * MIB);
    CHECK_EQ(stats_now().pages_moved, 20);
}

TEST(ample_slack_takes_more_before_it_moves_pages, .card = GIB, .settings = "slack=50%",
     .backends = VMM) {
    outgrow_a_hole();
    CHECK_EQ(stats_now().held, 162 * MIB);
    CHECK_EQ(stats_now().pages_moved, 0);
}

TEST(default_slack_starts_at_two_percent, .card = GIB, .backends = VMM) {
    outgrow_a_hole();
    CHECK_LE(stats_now().peak_held, 122 * MIB * 102 / 100);
}

/* Each round would move some pages back and forth, but never a share of the peak that is large. */
TEST(moving_the_same_pages_earns_slack, .card = GIB, .backends = VMM) {
    stream s = stream_create();
    uint64_t moved_when_warm = 0;
    block_alloc(500 * MIB, s);
    for (int round = 0; round < 16; round++) {
        if (round == 9)
            moved_when_warm = stats_now().pages_moved;
        block hole = block_alloc(30 * MIB, s);
        block wall = block_alloc(2 * MIB, s);
        block_free(hole);
        stream_finish(s);
        block_free(block_alloc(32 * MIB, s));
        block_free(wall);
        stream_finish(s);
    }
    CHECK_LE(1, moved_when_warm);
    CHECK_EQ(stats_now().pages_moved, moved_when_warm);
    CHECK_LE(stats_now().peak_held, 534 * MIB * 107 / 100);
}

TEST(slack_is_passed_rather_than_insert_a_wait, .card = GIB, .settings = "slack=0",
     .backends = VMM) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    block pending = block_alloc(32 * MIB, s1);
    hold(s1);
    block_free(pending);
    block_alloc(32 * MIB, s2);
    stream_finish(s2);
}

TEST(a_steady_loop_stops_calling_the_driver, .card = GIB, .backends = VMM | PLAIN,
     .streams = ATTACHED) {
    stream s = stream_create();
    uint64_t calls_when_warm = 0;
    block_alloc(200 * MIB, s);
    for (int round = 0; round < 100; round++) {
        if (round == 90)
            calls_when_warm = stats_now().driver_calls;
        block first = block_alloc(40 * MIB, s);
        block second = block_alloc(7 * MIB, s);
        block_free(first);
        block third = block_alloc(45 * MIB, s);
        block_free(block_alloc(3 * KIB, s));
        block_free(second);
        block_free(third);
    }
    CHECK_EQ(stats_now().driver_calls, calls_when_warm);
}

static void keep_busy(stream s) {
    for (int i = 0; i < 200; i++)
        block_free(block_alloc(100 * KIB, s));
}

TEST(a_stream_takes_what_another_has_finished_with_before_it_reaches_further, .card = GIB,
     .backends = VMM) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    block first = block_alloc(8 * MIB, s1);
    block_alloc(2 * MIB, s1);
    block_free(block_alloc(64 * MIB, s2)); /* so the pages at the end are mapped */
    block_free(block_alloc(2 * MIB, s2));
    stream_finish(s2);
    stream s3 = stream_create();
    block_alloc(2 * MIB, s3);
    uint64_t hole = address_of(first);
    block_free(first);
    stream_finish(s1);
    keep_busy(s3);
    CHECK_EQ(address_of(block_alloc(8 * MIB, s3)), hole);
}

TEST(a_large_block_does_not_reach_further_even_just_after_a_look, .card = GIB, .backends = VMM,
     .streams = ATTACHED) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    block_free(block_alloc(256 * MIB, s2)); /* so the pages at the end are mapped */
    stream_finish(s2);
    block first = block_alloc(64 * MIB, s1);
    block_alloc(64 * MIB, s1);
    uint64_t hole = address_of(first);
    block_free(first);
    stream_finish(s1);
    CHECK_EQ(address_of(block_alloc(64 * MIB, s2)), hole);
}

TEST(streams_that_take_turns_stop_calling_the_driver, .card = GIB, .backends = VMM,
     .streams = ATTACHED) {
    stream streams[] = {stream_create(), stream_create(), stream_create()};
    uint64_t calls_when_warm = 0;
    block_free(block_alloc(100 * MIB, streams[0]));
    for (int turn = 0; turn < 900; turn++) {
        if (turn == 300)
            calls_when_warm = stats_now().driver_calls;
        block_free(block_alloc(8 * MIB, streams[turn % 3]));
        stream_finish(streams[turn % 3]);
    }
    CHECK_EQ(stats_now().driver_calls, calls_when_warm);
}

enum { TIMED_STEPS = 600, TIMED_SLOTS = 12, TIMED_STREAMS = 3 };

typedef enum timing { ALL_FINISHES, NOTHING_FINISHES, SOME_FINISHES, TIMING_COUNT } timing;

typedef struct timed_run {
    timing timing;
    uint64_t addresses[TIMED_STEPS];
} timed_run;

static void disturb_timing(timing chosen, uint64_t *state, stream s) {
    if (chosen == NOTHING_FINISHES || (chosen == SOME_FINISHES && random_below(state, 4) == 0))
        hold(s);
    if (chosen == SOME_FINISHES && random_below(state, 16) == 0)
        go_all();
}

/* The same calls whatever the timing. */
static void record_addresses(void *item) {
    timed_run *run = item;
    uint64_t workload = 1;
    uint64_t noise = 2;
    stream streams[TIMED_STREAMS];
    block slots[TIMED_SLOTS] = {0};
    for (size_t i = 0; i < TIMED_STREAMS; i++)
        streams[i] = stream_create();
    for (size_t step = 0; step < TIMED_STEPS; step++) {
        stream s = streams[random_below(&workload, TIMED_STREAMS)];
        block *slot = &slots[random_below(&workload, TIMED_SLOTS)];
        disturb_timing(run->timing, &noise, s);
        if (slot->ptr && random_below(&workload, 4) == 0)
            block_use(*slot, s);
        if (slot->ptr)
            block_free(*slot);
        uint64_t most = random_below(&workload, 2) ? 12 * MIB : 300 * KIB;
        CHECK_OK(block_try_alloc(slot, 1 + random_below(&workload, most), 0, s));
        run->addresses[step] = address_of(*slot);
    }
}

/* How many steps every timing agrees on. */
static size_t steps_with_equal_addresses(void) {
    timed_run *runs = shared_memory(TIMING_COUNT * sizeof *runs);
    for (timing chosen = ALL_FINISHES; chosen < TIMING_COUNT; chosen++) {
        runs[chosen].timing = chosen;
        CHECK(passes_in_child(record_addresses, &runs[chosen]), "timing %d", (int)chosen);
    }
    for (size_t step = 0; step < TIMED_STEPS; step++)
        for (size_t i = 1; i < TIMING_COUNT; i++)
            if (runs[i].addresses[step] != runs[0].addresses[step])
                return step;
    return TIMED_STEPS;
}

TEST(deterministic_placement_ignores_timing, .card = GIB, .settings = "deterministic=true",
     .backends = VMM | PLAIN, .bare = true) {
    CHECK_EQ(steps_with_equal_addresses(), TIMED_STEPS);
}

TEST(deterministic_placement_ignores_timing_near_the_limit, .card = GIB, .limit = 128 * MIB,
     .settings = "deterministic=true,slack=0", .backends = VMM, .bare = true) {
    CHECK_EQ(steps_with_equal_addresses(), TIMED_STEPS);
}

/* Shows that the workload of the two tests above can tell the difference. */
TEST(default_placement_follows_timing, .card = GIB, .backends = VMM, .bare = true) {
    CHECK_LE(steps_with_equal_addresses(), TIMED_STEPS - 1);
}
