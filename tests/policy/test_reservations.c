/* Which policy is chosen, and the memory that `fixed` and `prealloc` take and keep. */
#include "shorthands.h"

#include <string.h>

static void check_policy(int device, const char *wanted, const char *words) {
    const char *name = NULL;
    const char *reason = NULL;
    CHECK_OK(sluice_get_policy(device, &name, &reason));
    CHECK(strcmp(name, wanted) == 0, "the policy is %s", name);
    CHECK(strstr(reason, words), "the reason is: %s", reason);
}

TEST(auto_is_dynamic_where_pages_can_move, .card = 64 * MIB, .limit = 32 * MIB,
     .settings = "policy=auto", .backends = AUTO, .streams = UNATTACHED) {
    check_policy(0, "dynamic", "can defragment");
    CHECK_HELD(0);
    CHECK_OK(sluice_get_policy(0, NULL, NULL));
}

TEST(auto_is_fixed_where_pages_cannot_move_and_a_limit_is_set, .card = 64 * MIB,
     .settings = "policy=auto,limit=0:32MiB", .simulator = "vmm=no,devices=2", .backends = AUTO,
     .streams = UNATTACHED) {
    check_policy(0, "fixed", "a limit is set");
    CHECK_HELD(32 * MIB);
    check_policy(1, "dynamic", "no limit is set");
    CHECK_EQ(stats_of(1).held, 0);
}

TEST(a_named_policy_is_obeyed_and_cannot_change_once_in_use, .card = 64 * MIB, .limit = 32 * MIB,
     .backends = VMM | PLAIN, .streams = UNATTACHED) {
    check_policy(0, "dynamic", "policy=dynamic");
    CHECK(sluice_configure("policy=fixed") != SLUICE_OK, "the policy changed");
    CHECK(sluice_configure("prealloc=8MiB") != SLUICE_OK, "prealloc changed");
    check_policy(0, "dynamic", "policy=dynamic");
    CHECK_HELD(0);
}

TEST(fixed_takes_its_limit_at_first_use_and_no_more, .card = 64 * MIB, .limit = 32 * MIB,
     .settings = "policy=fixed", .backends = VMM | PLAIN) {
    CHECK_HELD(0);
    stream s = stream_create();
    block tiny = block_alloc(KIB, s);
    check_policy(0, "fixed", "policy=fixed");
    CHECK_HELD(32 * MIB);
    CHECK_EQ(stats_now().peak_in_use, KIB);
    CHECK_EQ(stats_now().allocations, 1);
    block_free(tiny);
    block_alloc(32 * MIB, s);
    block_does_not_fit(KIB, s, "would pass the limit");
    CHECK_EQ(sim()->sluice_sim_peak_held(0), 32 * MIB);
}

TEST(fixed_needs_a_limit, .card = 64 * MIB, .settings = "policy=fixed", .backends = VMM | PLAIN,
     .streams = UNATTACHED) {
    stream s = stream_create();
    block b;
    CHECK_FAILS(block_try_alloc(&b, KIB, 0, s), SLUICE_INVALID_SETTING, "needs a limit");
    set_limit(16 * MIB);
    block_alloc(KIB, s);
    CHECK_FAILS(sluice_configure("limit=none"), SLUICE_INVALID_SETTING, "needs a limit");
    CHECK_EQ(stats_now().limit, 16 * MIB);
    CHECK_HELD(16 * MIB);
}

TEST(fixed_fails_at_first_use_until_the_card_has_room, .card = 64 * MIB, .limit = 48 * MIB,
     .settings = "policy=fixed", .backends = VMM | PLAIN, .streams = UNATTACHED) {
    stream s = stream_create();
    neighbour_holds(32 * MIB);
    block_does_not_fit(KIB, s, "the fixed policy needs 48");
    CHECK_HELD(0);
    neighbour_holds(16 * MIB);
    block_alloc(KIB, s);
    CHECK_HELD(48 * MIB);
}

TEST(fixed_refuses_a_limit_above_the_card, .card = 64 * MIB, .limit = 128 * MIB,
     .settings = "policy=fixed", .backends = VMM | PLAIN, .streams = UNATTACHED) {
    block_does_not_fit(KIB, stream_create(), "the fixed policy needs 128");
    CHECK_HELD(0);
}

static uint64_t physical_calls(void) {
    return sim()->sluice_sim_calls("cuMemCreate") + sim()->sluice_sim_calls("cuMemRelease") +
           sim()->sluice_sim_calls("cuMemAlloc_v2") + sim()->sluice_sim_calls("cuMemFree_v2");
}

/* A neighbour could take whatever passed through the driver, however briefly. */
TEST(a_later_neighbour_cannot_take_fixed_memory, .card = 8 * GIB, .limit = 4 * GIB,
     .settings = "policy=fixed,idle=0", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(KIB, s));
    neighbour_holds(4 * GIB);
    uint64_t calls = physical_calls();
    const char *const tags[] = {NULL, "a", "b"};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        block_free(tagged_block(tags[i], 4 * GIB, s));
        block_free(tagged_block(tags[i], KIB, s));
        end_tag("a");
        pass_time(SECOND);
        CHECK_EQ(card_free_bytes(), 0);
    }
    CHECK_EQ(physical_calls(), calls);
}

TEST(fixed_follows_a_raised_limit, .card = 64 * MIB, .limit = 16 * MIB, .settings = "policy=fixed",
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(16 * MIB, s);
    set_limit(48 * MIB);
    CHECK_HELD(48 * MIB);
    neighbour_holds(16 * MIB);
    block_alloc(32 * MIB, s);
}

TEST(fixed_refuses_a_raised_limit_that_does_not_fit, .card = 64 * MIB,
     .settings = "policy=fixed,limit=16MiB", .backends = VMM | PLAIN) {
    block_alloc(KIB, stream_create());
    neighbour_holds(32 * MIB);
    CHECK_FAILS(sluice_configure("limit=48MiB"), SLUICE_OUT_OF_MEMORY, "fixed");
    CHECK_OK(sluice_configure("idle=1s")); /* which would fail if the limit had been stored */
    CHECK_EQ(stats_now().limit, 16 * MIB);
    CHECK_HELD(16 * MIB);
}

TEST(a_raise_that_one_device_refuses_changes_none, .card = 64 * MIB,
     .settings = "policy=fixed,limit=16MiB,idle=never", .simulator = "devices=2", .backends = VMM,
     .streams = UNATTACHED) {
    block_alloc(KIB, stream_create_on(0, false));
    block_alloc(KIB, stream_create_on(1, false));
    CHECK(sim()->sluice_sim_neighbour(1, 32 * MIB), "no room for the neighbour");
    CHECK_FAILS(sluice_configure("limit=48MiB"), SLUICE_OUT_OF_MEMORY, "device 1");
    pass_time(SECOND);
    CHECK_EQ(stats_of(0).limit, 16 * MIB);
    CHECK_EQ(stats_of(1).limit, 16 * MIB);
    CHECK_HELD(16 * MIB);
}

TEST(fixed_follows_a_lowered_limit, .card = 64 * MIB, .limit = 48 * MIB, .settings = "policy=fixed",
     .backends = VMM) {
    stream s = stream_create();
    block_alloc(8 * MIB, s);
    block_free(block_alloc(20 * MIB, s));
    set_limit(16 * MIB);
    pass_time(SECOND);
    CHECK_HELD(16 * MIB);
    pass_time(20 * SECOND);
    CHECK_HELD(16 * MIB);
}

TEST(fixed_ends_at_a_lowered_limit_once_its_blocks_are_freed, .card = 64 * MIB, .limit = 48 * MIB,
     .settings = "policy=fixed", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block large = block_alloc(40 * MIB, s);
    set_limit(16 * MIB);
    pass_time(SECOND);
    block_free(large);
    pass_time(SECOND);
    block_alloc(KIB, s);
    CHECK_HELD(16 * MIB);
}

static void check_that_32_mib_stay(void) {
    stream s = stream_create();
    block_free(block_alloc(24 * MIB, s));
    pass_time(3 * SECOND);
    CHECK_HELD(32 * MIB);

    neighbour_holds(32 * MIB);
    block_free(block_alloc(KIB, s));
    pass_time(3 * SECOND);
    CHECK_HELD(32 * MIB);

    CHECK_EQ(trim(SLUICE_KEEP_RESERVED | SLUICE_WAIT), 0);

    block_free(tagged_block("model", 24 * MIB, s));
    end_tag("model");
    pass_time(3 * SECOND);
    CHECK_HELD(32 * MIB);

    CHECK_EQ(trim(SLUICE_WAIT), 32 * MIB);
}

TEST(only_an_explicit_trim_takes_fixed_memory, .card = 64 * MIB, .limit = 32 * MIB,
     .settings = "policy=fixed,headroom=8MiB,idle=1s", .backends = VMM | PLAIN) {
    check_that_32_mib_stay();
}

TEST(only_an_explicit_trim_takes_preallocated_memory, .card = 64 * MIB,
     .settings = "prealloc=50%,headroom=8MiB,idle=1s", .backends = VMM | PLAIN) {
    check_that_32_mib_stay();
}

TEST(preallocation_is_held_but_not_in_use, .card = 64 * MIB, .settings = "prealloc=32MiB",
     .backends = VMM | PLAIN) {
    CHECK_HELD(0);
    block_alloc(4 * MIB, stream_create());
    CHECK_HELD(32 * MIB);
    CHECK_EQ(stats_now().peak_in_use, 4 * MIB);
    CHECK_EQ(stats_now().largest_allocation, 4 * MIB);
    CHECK_EQ(stats_now().allocations, 1);
}

TEST(growth_past_preallocation_goes_back, .card = 64 * MIB, .settings = "prealloc=16MiB,idle=1s",
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(40 * MIB, s));
    pass_time(2 * SECOND);
    CHECK_HELD(16 * MIB);
    block_free(block_alloc(40 * MIB, s));
    trim(SLUICE_KEEP_RESERVED);
    CHECK_HELD(16 * MIB);
}

TEST(preallocation_never_causes_a_failure, .card = 64 * MIB, .settings = "prealloc=32MiB",
     .backends = VMM | PLAIN) {
    block_alloc(64 * MIB, stream_create());
}

TEST(preallocation_above_the_limit_is_refused, .card = 64 * MIB, .limit = 16 * MIB,
     .settings = "prealloc=32MiB", .backends = VMM, .streams = UNATTACHED) {
    block b;
    CHECK_FAILS(block_try_alloc(&b, KIB, 0, stream_create()), SLUICE_INVALID_SETTING, "prealloc");
    CHECK_HELD(0);
}

TEST(a_reservation_comes_back_when_a_paused_tag_ends, .card = 64 * MIB, .limit = 48 * MIB,
     .settings = "policy=fixed", .backends = VMM) {
    CHECK_OK(sluice_set_tag("a"));
    block weights = block_alloc(32 * MIB, stream_create());
    CHECK_OK(sluice_set_tag(NULL));
    CHECK_OK(sluice_pause("a", SLUICE_DISCARD));
    CHECK_HELD(16 * MIB);
    block_free_by_rule(weights, NEVER_WAITS);
    CHECK_OK(sluice_end_tag("a", NULL, NULL));
    sim()->sluice_sim_advance(1000000000);
    CHECK_HELD(48 * MIB);
}

TEST(a_shared_block_takes_the_place_of_an_empty_part_of_a_reservation, .card = 64 * MIB,
     .limit = 32 * MIB, .settings = "policy=fixed", .backends = PLAIN) {
    stream s = stream_create();
    block_alloc(32 * MIB, s);
    set_limit(40 * MIB);
    void *shared = NULL;
    CHECK_OK(sluice_alloc_shared(&shared, 4 * MIB, SLUICE_SHAREABLE, 0, s.handle));
    sim()->sluice_sim_advance(1000000000);
    CHECK_HELD(40 * MIB);
    CHECK_OK(sluice_free(shared, s.handle));
}
