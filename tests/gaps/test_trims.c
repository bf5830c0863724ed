/* What another thread may do in the middle of a call that gives memory back. */
#include "gaps.h"

static void hit(stream s) {
    give(take(256 * KIB, s), s);
}

/* The trim meets the holes first, and then the one large block, which is in the same list. */
static bool trim_beside_a_hit(stream s) {
    enum { COUNT = 128 };
    static void *blocks[COUNT];
    stream other = stream_create();
    give(take(256 * MIB, other), other); /* so that no miss below is paced */
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    uint64_t staying = sim()->sluice_sim_held(0);
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = take(512 * KIB, s);
    for (size_t i = 0; i < COUNT; i++)
        give(blocks[i], s);
    void *taken_in = take(512 * KIB, other); /* its miss finds all of them finished */

    in_gaps(1, hit, s);
    CHECK_OK(sluice_trim(0, 0, 0, NULL));
    bool has_met = gaps_used();
    CHECK_LE(sim()->sluice_sim_held(0), staying + (4 * MIB));
    give(taken_in, other);
    return has_met;
}

TEST(a_hit_does_not_hide_its_block_from_a_trim, GAPS, .streams = UNATTACHED) {
    stream s = stream_create();
    punch_holes(s);
    beside_a_waiter(trim_beside_a_hit, s);
    free_between_holes(s);
}

static void large_hit(stream s) {
    give(take(2 * MIB, s), s);
}

/* The hit's free would merge with the rest, and make all of that pending again. */
static bool trim_beside_a_hit_on_its_stream(stream s) {
    give(take(GIB, s), s);
    in_gaps(1, large_hit, s);
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    CHECK_LE(sim()->sluice_sim_held(0), 2 * MIB);
    return gaps_used();
}

TEST(a_hit_on_the_same_stream_does_not_stop_a_trim, GAPS) {
    beside_a_waiter(trim_beside_a_hit_on_its_stream, stream_create());
}

/* The trim keeps everything. It only polls the stream, as any miss would. */
static void leave_finished_pages(stream s) {
    give(take(512 * MIB, s), s);
    CHECK_OK(sluice_trim(0, SIZE_MAX, 0, NULL));
}

/* A trim also ends as soon as the waiter is late for one batch, so one trim shows little. */
static bool trim_beside_a_busy_thread(stream s) {
    static unsigned busy_trims;
    leave_finished_pages(s);
    in_gaps(100, leave_finished_pages, s);
    CHECK_OK(sluice_trim(0, 0, 0, NULL));
    CHECK_LE(gaps_used(), 4);
    busy_trims += gaps_used() > 0;
    return busy_trims == 30;
}

TEST(a_trim_ends_although_another_thread_keeps_freeing_pages, GAPS, .streams = UNATTACHED) {
    beside_a_waiter(trim_beside_a_busy_thread, stream_create());
}

static void raise_the_limit(stream s) {
    (void)s;
    CHECK_OK(sluice_configure("limit=1GiB"));
}

static bool lower_the_limit_for_a_moment(stream s) {
    raise_the_limit(s);
    give(take(GIB, s), s);
    CHECK_OK(sluice_configure("limit=64MiB"));
    in_gaps(1, raise_the_limit, s);
    hit(s);
    if (gaps_used())
        CHECK_EQ(sim()->sluice_sim_held(0), GIB);
    return gaps_used();
}

TEST(a_limit_that_is_raised_during_a_release_keeps_its_reservation, GAPS, .streams = UNATTACHED,
     .limit = GIB, .settings = "policy=fixed") {
    beside_a_waiter(lower_the_limit_for_a_moment, stream_create());
}
