/* The limit, the headroom, and a card shared with a neighbour. */
#include "support/harness.h"

static void let_a_neighbour_hold(uint64_t bytes) {
    CHECK(sim()->sluice_sim_neighbour(0, bytes), "the card has too little free");
}

TEST(the_limit_counts_live_blocks_not_the_cache, .card = 128 * MIB, .limit = 64 * MIB,
     .backends = VMM | PLAIN, .gpu = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(32 * MIB, s));
    block_alloc(48 * MIB, s);
    block_does_not_fit(18 * MIB, s, "limit");
    block_alloc(16 * MIB, s);
    block_does_not_fit(1, s, "limit");
    CHECK_EQ(stats_now().limit, 64 * MIB);
}

/* Holds 72 MiB in `thirds`, and then lowers the limit to 32 MiB. */
static void lower_the_limit_under(block thirds[3], stream s) {
    for (int i = 0; i < 3; i++)
        thirds[i] = block_alloc(24 * MIB, s);
    set_limit(32 * MIB);
    CHECK_EQ(stats_now().limit, 32 * MIB);
    block_does_not_fit(2 * MIB, s, "limit");
    for (int i = 0; i < 3; i++)
        block_read(thirds[i], s);
}

TEST(held_falls_to_a_lowered_limit_with_each_free, .card = 128 * MIB, .limit = 96 * MIB,
     .backends = VMM | PLAIN, .streams = UNATTACHED) {
    block thirds[3];
    lower_the_limit_under(thirds, stream_create());
    block_free(thirds[0]);
    CHECK_EQ(stats_now().held, 48 * MIB);
    block_free(thirds[1]);
    CHECK_LE(stats_now().held, 32 * MIB);
}

/* An attached free cannot call the driver, so there the next allocation has to. */
TEST(held_falls_to_a_lowered_limit_by_the_next_allocation, .card = 128 * MIB, .limit = 96 * MIB,
     .backends = VMM | PLAIN) {
    block thirds[3];
    stream s = stream_create();
    lower_the_limit_under(thirds, s);
    block_free(thirds[0]);
    block_does_not_fit(24 * MIB, s, "limit");
    block_free(thirds[1]);
    block_alloc(2 * MIB, s);
    CHECK_LE(stats_now().held, 32 * MIB);
}

TEST(cached_pages_do_not_serve_past_a_lowered_limit, .card = 128 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(48 * MIB, s));
    set_limit(32 * MIB);
    block_does_not_fit(48 * MIB, s, "limit");
    block_alloc(32 * MIB, s);
    CHECK_EQ(stats_now().held, 32 * MIB);
}

TEST(a_raised_limit_serves_at_once, .card = GIB, .limit = 16 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(16 * MIB, s);
    block_does_not_fit(16 * MIB, s, "limit");
    set_limit(GIB);
    block_alloc(GIB - (16 * MIB), s);
}

TEST(a_limit_may_be_a_share_of_the_card, .card = 128 * MIB, .settings = "limit=25%",
     .backends = VMM | PLAIN, .streams = UNATTACHED) {
    stream s = stream_create();
    let_a_neighbour_hold(64 * MIB);
    block_alloc(32 * MIB, s);
    block_does_not_fit(1, s, "limit");
    CHECK_EQ(stats_now().limit, 32 * MIB);
}

TEST(a_limit_between_pages_is_not_passed, .card = 64 * MIB, .limit = 5 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    block_does_not_fit(5 * MIB, s, "limit");
    block_alloc(4 * MIB, s);
    block_does_not_fit(1, s, "limit");
}

TEST(a_neighbours_memory_serves_once_it_is_freed, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(10 * MIB, s);
    let_a_neighbour_hold(40 * MIB);
    block_does_not_fit(30 * MIB, s, "");
    let_a_neighbour_hold(0);
    block_alloc(30 * MIB, s);
}

TEST(pages_move_when_a_neighbour_has_the_rest, .card = 128 * MIB, .settings = "slack=90%",
     .backends = VMM) {
    stream s = stream_create();
    block holes[2];
    for (size_t i = 0; i < COUNT_OF(holes); i++) {
        holes[i] = block_alloc(16 * MIB, s);
        block_alloc(16 * MIB, s);
    }
    let_a_neighbour_hold(60 * MIB);
    block_free(holes[0]);
    block_free(holes[1]);
    block_alloc(36 * MIB, s);
}

TEST(a_miss_restores_the_headroom, .card = 64 * MIB, .settings = "headroom=16MiB",
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(40 * MIB, s));
    CHECK_EQ(stats_now().held, 40 * MIB);
    let_a_neighbour_hold(20 * MIB);
    block_alloc(KIB, s);
    CHECK_LE(stats_now().held, (64 - 20 - 16) * MIB);
}

TEST(live_requests_may_use_the_headroom, .card = 64 * MIB, .settings = "headroom=16MiB",
     .backends = VMM | PLAIN) {
    block_alloc(64 * MIB, stream_create());
}

TEST(slack_is_not_taken_from_the_headroom, .card = 64 * MIB, .settings = "headroom=32MiB,slack=90%",
     .backends = VMM) {
    stream s = stream_create();
    block hole = block_alloc(16 * MIB, s);
    block_alloc(16 * MIB, s);
    block_free(hole);
    block_alloc(18 * MIB, s);
    CHECK_EQ(stats_now().held, 34 * MIB);
}
