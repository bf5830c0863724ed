/* What the background thread gives back, and what it leaves. */
#include "shorthands.h"

#include <pthread.h>

TEST(one_big_request_does_not_inflate_a_process_for_good, .card = 64 * MIB, .settings = "idle=1s",
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(16 * MIB, s);
    for (int round = 0; round < 3; round++) {
        block_free(block_alloc(40 * MIB, s));
        pass_time(950 * MILLISECOND);
        CHECK_HELD(56 * MIB);
        pass_time(1050 * MILLISECOND);
        CHECK_HELD(16 * MIB);
        pass_time(5 * SECOND);
    }
}

/* Each page lies under several free blocks, which have not merged since a stream was recorded. */
TEST(a_busy_pool_of_many_blocks_gives_back, .card = 80 * GIB, .settings = "idle=1s",
     .backends = VMM, .streams = ATTACHED) {
    stream s = stream_create();
    stream other = stream_create();
    for (int i = 0; i < 20000; i++)
        block_alloc(4 * KIB, s);
    uint64_t staying = stats_now().held;
    block freed[512];
    for (size_t i = 0; i < COUNT_OF(freed); i++)
        freed[i] = block_alloc(8 * MIB, s);
    for (size_t i = 0; i < COUNT_OF(freed); i++) {
        block_use(freed[i], other);
        block_free(freed[i]);
    }
    for (int tenths = 0; tenths < 20; tenths++) {
        block_free(block_alloc(256 * KIB, s));
        pass_time(100 * MILLISECOND);
    }
    CHECK_LE(stats_now().held, staying + 2 * MIB);
}

static void *let_pages_fall_idle(void *unused) {
    pass_time(2 * SECOND);
    return unused;
}

/* Reading the counters takes the pool's lock, so it sees only what stands between two batches. */
TEST(idle_pages_go_back_in_batches, .card = 80 * GIB, .settings = "idle=1s", .backends = VMM,
     .streams = ATTACHED) {
    static void *blocks[16384];
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK_OK(sluice_alloc(&blocks[i], 768 * KIB, 0, s.handle));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK_OK(sluice_free(blocks[i], s.handle));
    uint64_t all = stats_now().held;
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, let_pages_fall_idle, NULL), 0);
    uint64_t held = all;
    while (held == all)
        held = stats_now().held;
    CHECK(held > 0, "no call got through while %d MiB went back", (int)(all / MIB));
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_HELD(0);
}

TEST(idleness_changes_nothing_under_fixed, .card = 64 * MIB, .limit = 60 * MIB,
     .settings = "policy=fixed,idle=1s", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(16 * MIB, s);
    block_free(block_alloc(40 * MIB, s));
    pass_time(2 * SECOND);
    CHECK_HELD(60 * MIB);
}

TEST(idleness_counts_from_the_free, .card = 64 * MIB, .settings = "idle=2s",
     .backends = VMM | PLAIN) {
    block large = block_alloc(40 * MIB, stream_create());
    pass_time(10 * SECOND);
    block_free(large);
    pass_time(1950 * MILLISECOND);
    CHECK_HELD(40 * MIB);
    pass_time(1050 * MILLISECOND);
    CHECK_HELD(0);
}

TEST(idle_can_change_while_running, .card = 64 * MIB, .settings = "idle=never",
     .backends = VMM | PLAIN) {
    block_free(block_alloc(40 * MIB, stream_create()));
    pass_time(20 * SECOND);
    CHECK_HELD(40 * MIB);
    CHECK_OK(sluice_configure("idle=1s"));
    pass_time(2 * SECOND);
    CHECK_HELD(0);
}

TEST(cached_small_blocks_go_back_when_idle, .card = 64 * MIB, .settings = "idle=1s",
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block blocks[40];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = block_alloc(512U << (i % 11), s);
    for (size_t i = 1; i < COUNT_OF(blocks); i++)
        block_free(blocks[i]);
    pass_time(2 * SECOND);
    CHECK_HELD(2 * MIB);

    pass_time(5 * SECOND); /* so that the last free has to wake the thread */
    block_free(blocks[0]);
    pass_time(2 * SECOND);
    CHECK_HELD(0);
}

TEST(pending_pages_are_not_idle, .card = 64 * MIB, .settings = "idle=1s", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block large = block_alloc(40 * MIB, s);
    block small = block_alloc(KIB, s);
    ticket work = hold(s);
    block_free(large);
    block_free(small);
    pass_time(5 * SECOND);
    CHECK_HELD(42 * MIB);
    CHECK(stream_is_held_up(s), "the background thread waited for the GPU");
    go(work);
    pass_time(2 * SECOND);
    CHECK_HELD(0);
}

TEST(pages_wait_for_a_recorded_stream, .card = 64 * MIB, .settings = "idle=0",
     .backends = VMM | PLAIN) {
    stream reader = stream_create();
    block large = block_alloc(40 * MIB, stream_create());
    ticket work = hold(reader);
    block_use(large, reader);
    block_free(large);
    pass_time(5 * SECOND);
    CHECK_HELD(40 * MIB);
    go(work);
    pass_time(SECOND);
    CHECK_HELD(0);
}

/* Small and large requests every 100 ms, on a stream that is always one such step behind. */
static ticket serve_for(uint64_t duration, stream s, ticket lagging) {
    for (uint64_t time = 0; time < duration; time += 100 * MILLISECOND) {
        ticket next = hold(s);
        block small = block_alloc(4 * KIB, s);
        block_free(block_alloc(4 * MIB, s));
        block_free(small);
        go(lagging);
        lagging = next;
        pass_time(100 * MILLISECOND);
    }
    return lagging;
}

TEST(a_big_blocks_pages_go_back_beside_steady_traffic, .card = 64 * MIB, .settings = "idle=1s",
     .backends = VMM) {
    stream s = stream_create();
    ticket lagging = hold(s);
    block_free(block_alloc(48 * MIB, s));
    serve_for(2 * SECOND, s, lagging);
    CHECK_HELD(6 * MIB);
    CHECK_EQ(sim()->sluice_sim_blocked_waits(), 0);
}

static uint64_t releases(void) {
    return sim()->sluice_sim_calls("cuMemRelease") + sim()->sluice_sim_calls("cuMemFree_v2");
}

TEST(pages_in_steady_use_stay, .card = 64 * MIB, .settings = "idle=1s", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(KIB, s));
    uint64_t before = releases();
    for (int step = 0; step < 20; step++) {
        block small = block_alloc(KIB, s);
        block_free(block_alloc(16 * MIB, s));
        block_free(small);
        pass_time(700 * MILLISECOND);
    }
    CHECK_EQ(releases(), before);
}

static void driver_allocates(size_t size) {
    CUdeviceptr address = 0;
    CUDA(cuMemAlloc_v2, (&address, size));
    CUDA(cuMemFree_v2, (address));
}

TEST(the_cache_leaves_headroom_for_other_libraries, .card = 64 * MIB, .settings = "headroom=8MiB",
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block blocks[16];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = block_alloc(4 * MIB, s);
    CHECK_EQ(card_free_bytes(), 0);
    pass_time(5 * SECOND);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_free(blocks[i]);
    pass_time(SECOND);
    driver_allocates(8 * MIB);
}

TEST(headroom_is_restored_as_a_neighbour_grows, .card = 64 * MIB,
     .settings = "headroom=8MiB,idle=never", .backends = VMM) {
    block_free(block_alloc(48 * MIB, stream_create()));
    pass_time(5 * SECOND);
    CHECK_HELD(48 * MIB);
    for (uint64_t taken = 16 * MIB; taken <= 56 * MIB; taken += 8 * MIB) {
        neighbour_holds(taken);
        pass_time(SECOND);
        CHECK_HELD((56 * MIB) - taken);
    }
}
