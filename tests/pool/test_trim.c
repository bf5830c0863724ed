/* Memory comes back, but never ahead of the work that uses it. */
#include "support/harness.h"

TEST(unloading_gives_back_all_but_what_stays, .card = 64 * MIB, .backends = VMM, .gpu = VMM) {
    stream s = stream_create();
    block_alloc(KIB, s);
    for (int round = 0; round < 50; round++) {
        CHECK_OK(sluice_reset_peaks(0));
        const block model[] = {block_alloc(18 * MIB, s), block_alloc(18 * MIB, s),
                               block_alloc(24 * MIB, s)};
        for (size_t i = 0; i < COUNT_OF(model); i++)
            block_free(model[i]);
        stream_finish(s);
        trim(SLUICE_WAIT);
        CHECK_EQ(stats_now().held, 2 * MIB);
        CHECK_EQ(stats_now().peak_held, 62 * MIB);
    }
}

TEST(a_trim_takes_finished_frees_without_being_told_to_wait, .card = 256 * MIB,
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(KIB, s);
    uint64_t held_by_what_stays = stats_now().held;
    for (int round = 0; round < 50; round++) {
        block first = block_alloc(18 * MIB, s);
        block_free(block_alloc(24 * MIB, s));
        block_free(first);
        trim(0);
        CHECK_EQ(stats_now().held, held_by_what_stays);
    }
}

static void trim_under_queued_work(size_t size) {
    stream s = stream_create();
    block p = block_alloc(size, s);
    uint64_t held = stats_now().held;
    ticket work = hold(s);
    block_free(p);
    CHECK_EQ(trim(0), 0);
    CHECK_EQ(stats_now().pending, size);
    go(work);
    CHECK_EQ(trim(SLUICE_WAIT), held);
    CHECK_EQ(stats_now().pending, 0);
}

TEST(a_trim_leaves_a_pending_block, .card = 64 * MIB, .backends = VMM | PLAIN, .gpu = VMM) {
    trim_under_queued_work(32 * MIB);
    CHECK_EQ(stats_now().peak_held, 32 * MIB);
}

TEST(a_trim_leaves_a_pending_small_block, .card = 64 * MIB, .backends = VMM | PLAIN) {
    trim_under_queued_work(4 * KIB);
}

TEST(a_trim_takes_what_is_finished_beside_what_is_pending, .card = 64 * MIB, .backends = VMM) {
    stream slow = stream_create();
    stream fast = stream_create();
    block pending = block_alloc(3 * MIB, slow);
    block finished = block_alloc(13 * MIB, fast);
    hold(slow);
    block_free(pending);
    block_free(finished);
    CHECK_EQ(trim(0), 12 * MIB); /* not the page that they share */
}

TEST(a_trim_waits_when_told_to, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block p = block_alloc(32 * MIB, s);
    hold(s);
    block_free(p);
    CHECK_EQ(trim(SLUICE_WAIT), 32 * MIB);
    CHECK_LE(1, sim()->sluice_sim_blocked_waits());
    CHECK_EQ(stats_now().host_waits, 0);
}

TEST(a_waiting_trim_ignores_streams_that_freed_nothing, .card = 64 * MIB, .backends = VMM) {
    stream busy = stream_create();
    block_alloc(2 * MIB, busy);
    hold(busy);
    block_free(block_alloc(32 * MIB, stream_create()));
    CHECK_EQ(trim(SLUICE_WAIT), 32 * MIB);
    CHECK(stream_is_held_up(busy), "the trim waited for it");
}

TEST(a_trim_keeps_what_it_is_told_to, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    block_alloc(8 * MIB, s);
    block_free(block_alloc(40 * MIB, s));
    CHECK_EQ(trim_on(0, SIZE_MAX, 0), 0);
    CHECK_EQ(trim_on(0, 48 * MIB, 0), 0);
    CHECK_EQ(trim_on(0, 32 * MIB, 0), 16 * MIB);
    CHECK_EQ(trim_on(0, (32 * MIB) - 1, 0), 2 * MIB);
    CHECK_EQ(trim_on(0, MIB, 0), 22 * MIB);
}

TEST(a_trim_takes_free_pages_between_live_blocks, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    block_alloc(3 * MIB, s);
    block between = block_alloc(10 * MIB, s);
    block_alloc(3 * MIB, s);
    block_free(between);
    CHECK_EQ(trim(0), 8 * MIB);
    CHECK_EQ(stats_now().trapped, 2 * MIB);
    block_alloc(10 * MIB, s);
}

static void free_small_blocks(void *unused) {
    (void)unused;
    stream s = stream_create();
    for (size_t size = 1; size < MIB; size *= 3)
        block_free(block_alloc(size, s));
}

TEST(a_trim_empties_other_threads_caches, .card = 64 * MIB, .backends = VMM | PLAIN) {
    run_threads(free_small_blocks, NULL, 0, 4);
    trim(0);
    CHECK_EQ(stats_now().held, 0);
}

TEST(a_trim_need_not_report, .card = 64 * MIB, .backends = VMM | PLAIN, .streams = UNATTACHED) {
    CHECK_EQ(trim(SLUICE_WAIT), 0);
    block_free(block_alloc(8 * MIB, stream_create()));
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    CHECK_EQ(sim()->sluice_sim_held(0), 0);
}

TEST(a_waiting_trim_waits_for_blocks_that_a_stream_took_over, .card = 64 * MIB, .backends = VMM,
     .settings = "deterministic=true") {
    stream first = stream_create();
    stream second = stream_create();
    block_free(block_alloc(48 * MIB, first));
    stream_finish(first);
    hold(second);
    block_alloc(8 * MIB, second);
    trim(SLUICE_WAIT);
    CHECK_EQ(stats_now().held, 8 * MIB);
}
