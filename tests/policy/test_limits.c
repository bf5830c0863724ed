/* The limit while it changes, on several devices, and beside a neighbour. */
#include "shorthands.h"

TEST(a_neighbours_memory_is_not_counted_against_the_limit, .card = 100 * MIB,
     .settings = "limit=40%", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(10 * MIB, s);
    neighbour_holds(80 * MIB);
    block_does_not_fit(30 * MIB, s, "because memory held outside Sluice");
    CHECK_EQ(stats_now().limit, 40 * MIB);
    neighbour_holds(0);
    block_alloc(30 * MIB, s);
}

TEST(a_share_is_of_the_whole_card, .card = 100 * MIB, .settings = "limit=40%", .backends = VMM) {
    neighbour_holds(60 * MIB);
    block_alloc(40 * MIB, stream_create());
}

TEST(the_limit_neither_fires_early_nor_leaks, .card = 128 * MIB, .limit = 64 * MIB,
     .settings = "idle=never", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(32 * MIB, s));
    block large = block_alloc(48 * MIB, s);
    block_does_not_fit(18 * MIB, s, "would pass the limit");
    set_limit(32 * MIB);
    pass_time(SECOND);
    CHECK_HELD(48 * MIB);
    block_free(large);
    pass_time(SECOND);
    CHECK_LE(sim()->sluice_sim_held(0), 32 * MIB);
    block_alloc(32 * MIB, s);
}

TEST(held_follows_each_free_down_to_a_lowered_limit, .card = 64 * MIB, .settings = "idle=never",
     .backends = VMM) {
    stream s = stream_create();
    block blocks[8];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = block_alloc(8 * MIB, s);
    set_limit(32 * MIB);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        pass_time(5 * SECOND);
        block_free(blocks[i]);
        pass_time(SECOND);
        CHECK_HELD(max_u64(live_bytes(0), 32 * MIB));
    }
}

TEST(held_falls_to_a_lowered_limit_with_no_further_call, .card = 64 * MIB, .settings = "idle=never",
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(48 * MIB, s));
    pass_time(5 * SECOND);
    CHECK_HELD(48 * MIB);
    set_limit(16 * MIB);
    pass_time(SECOND);
    CHECK_LE(sim()->sluice_sim_held(0), 16 * MIB);
}

TEST(a_lowered_limit_takes_pending_memory_once_it_is_finished, .card = 64 * MIB,
     .settings = "idle=never", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block large = block_alloc(48 * MIB, s);
    ticket work = hold(s);
    block_free(large);
    set_limit(16 * MIB);
    pass_time(5 * SECOND);
    CHECK_HELD(48 * MIB);
    go(work);
    pass_time(SECOND);
    CHECK_LE(sim()->sluice_sim_held(0), 16 * MIB);
}

TEST(each_device_has_its_own_limit, .card = 64 * MIB, .settings = "limit=25%/1:32MiB/2:none",
     .simulator = "devices=3", .backends = VMM | PLAIN, .streams = UNATTACHED) {
    const uint64_t limits[] = {16 * MIB, 32 * MIB, 0};
    for (int device = 0; device < 3; device++) {
        stream s = stream_default(device);
        block_alloc(limits[device] ? limits[device] : 64 * MIB, s);
        CHECK_EQ(stats_of(device).limit, limits[device]);
        block_does_not_fit(2 * MIB, s, limits[device] ? "pass the limit" : "not fit on the card");
    }
    CHECK_OK(sluice_configure("limit=1:48MiB"));
    block_alloc(16 * MIB, stream_default(1));
    CHECK_EQ(stats_of(0).limit, 16 * MIB);
    CHECK_EQ(stats_of(2).limit, 0);
}
