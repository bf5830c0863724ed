/* Attaching streams. The harness holds every attached free, in every test, to no driver call. */
#include "support/harness.h"

/* The driver calls that allocating and freeing `size` make, by Sluice's own count. */
static uint64_t calls_of_a_pair(size_t size, stream s) {
    uint64_t before = stats_now().driver_calls;
    block_free(block_alloc(size, s));
    return stats_now().driver_calls - before;
}

TEST(an_attached_hit_makes_no_driver_call, .card = 256 * MIB, .backends = VMM | PLAIN,
     .gpu = VMM | PLAIN, .streams = ATTACHED) {
    const stream streams[] = {stream_create(), stream_default(0)};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        for (size_t size = 1; size < 32 * MIB; size *= 3) {
            void *ptr = NULL;
            block_free(block_alloc(size, streams[i]));
            CHECK_EQ(calls_of_a_pair(size, streams[i]), 0);
            CHECK_OK(STEP(NEVER_CALLS_DRIVER, sluice_alloc(&ptr, size, 0, streams[i].handle)));
            CHECK_OK(STEP(NEVER_CALLS_DRIVER, sluice_free(ptr, streams[i].handle)));
        }
    }
}

TEST(an_attached_free_makes_no_driver_call_however_much_piles_up, .card = 256 * MIB,
     .settings = "headroom=250MiB", .backends = VMM | PLAIN, .streams = ATTACHED) {
    enum { COUNT = 5000 };
    static block blocks[COUNT];
    stream owner = stream_create();
    const stream others[] = {stream_create(), stream_create_on(0, false)};
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = block_alloc(i % 100 ? 1 + i : 2 * MIB, i % 7 ? owner : others[i % 2]);
        block_hand_over(&blocks[i], owner);
        if (i % 3 == 0)
            block_use(blocks[i], others[i % 2]);
    }
    set_limit(2 * MIB);
    uint64_t before = stats_now().driver_calls;
    for (size_t i = 0; i < COUNT; i++)
        block_free(blocks[i]);
    CHECK_EQ(stats_now().driver_calls, before);
}

TEST(attachments_nest, .card = 64 * MIB, .backends = VMM | PLAIN, .streams = ATTACHED) {
    stream s = stream_create();
    stream_attach(&s);
    block_free(block_alloc(KIB, s));

    stream_detach(&s);
    CHECK_EQ(calls_of_a_pair(KIB, s), 0);
    stream_detach(&s);
    CHECK_LE(1, calls_of_a_pair(KIB, s));
    CHECK_FAILS(sluice_detach_stream(0, s.handle), SLUICE_INVALID_ARGUMENT, "attached");

    stream_attach(&s);
    block_free(block_alloc(KIB, s));
    CHECK_EQ(calls_of_a_pair(KIB, s), 0);
}

TEST(blocks_cross_an_attach_and_a_detach, .card = 64 * MIB, .backends = VMM | PLAIN,
     .streams = MIXED) {
    stream s = stream_create_on(0, false);
    block before = block_alloc(16 * MIB, s);
    stream_attach(&s);
    block during = block_alloc(16 * MIB, s);
    ticket work = hold(s);
    before.home = s;
    block_free(before);
    stream_detach(&s);
    during.home = s;
    block_free(during);
    CHECK_EQ(trim(0), 0);
    go(work);
    trim(0);
    CHECK_EQ(stats_now().held, 0);
}

TEST(a_detach_without_an_attach_is_refused, .card = 64 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    CHECK_FAILS(sluice_detach_stream(0, s.handle), SLUICE_INVALID_ARGUMENT, "attached");
    block_free(block_alloc(KIB, s));
    CHECK_FAILS(sluice_detach_stream(0, s.handle), SLUICE_INVALID_ARGUMENT, "attached");
    CHECK_FAILS(sluice_detach_stream(0, NULL), SLUICE_INVALID_ARGUMENT, "attached");
    CHECK_LE(1, calls_of_a_pair(KIB, s));
}

TEST(the_per_thread_stream_cannot_be_attached, .card = 64 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    CHECK_FAILS(sluice_attach_stream(0, CU_STREAM_PER_THREAD), SLUICE_INVALID_ARGUMENT,
                "per-thread");
    block_free(block_alloc(KIB, (stream){.handle = CU_STREAM_PER_THREAD}));
}

TEST(many_streams_can_be_attached_at_once, .card = GIB, .backends = VMM, .streams = ATTACHED) {
    enum { COUNT = 1000 }; /* more than there are hints */
    stream streams[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        streams[i] = stream_create();
    for (size_t i = 0; i < COUNT; i += 2)
        stream_destroy(streams[i]);
    for (size_t i = 1; i < COUNT; i += 2) {
        block_free(block_alloc(KIB, streams[i]));
        CHECK_EQ(calls_of_a_pair(KIB, streams[i]), 0);
        stream_destroy(streams[i]);
    }
}

/* Is it capturing, and which stream is it, for each call; a fence for the free; now and then a
 * poll. */
TEST(a_known_unattached_stream_costs_few_driver_calls, .card = 64 * MIB, .backends = VMM | PLAIN,
     .streams = UNATTACHED) {
    enum { PAIRS = 320 };
    stream s = stream_create();
    uint64_t before = 0;
    for (int pair = -PAIRS; pair < PAIRS; pair++) {
        before = pair == 0 ? stats_now().driver_calls : before;
        block_free(block_alloc(KIB, s));
        stream_finish(s);
    }
    CHECK_LE(stats_now().driver_calls - before, 6 * PAIRS);
}
