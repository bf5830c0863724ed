/* Several GPUs, all simulated. Work that lacks access to its memory is a violation there. */
#include "memory.h"
#include "stall.h"

#include <stdlib.h>

#define ON_BOTH .card = 64 * MIB, .backends = VMM | PLAIN
#define TWO_GPUS .simulator = "devices=2"

static stream stream_on(int device) {
    return stream_create_on(device, running()->streams == ATTACHED);
}

/* The harness's own context is no use of Sluice. */
static stream start_pool(int device) {
    CHECK_OK(sluice_get_backend(device, NULL, NULL));
    return stream_on(device);
}

static bool can_reach(stream s, void *ptr, size_t size) {
    uint64_t before = sim()->sluice_sim_violations();
    sim()->sluice_sim_tolerate_violations(true);
    CUcontext previous = card_enter(s.device);
    CUresult result = driver()->cuMemsetD8Async((uintptr_t)ptr, 1, size, s.handle);
    card_leave(previous);
    sim()->sluice_sim_tolerate_violations(false);
    stream_finish(s);
    return result == CUDA_SUCCESS && sim()->sluice_sim_violations() == before;
}

TEST(each_gpu_has_a_pool_and_a_limit_of_its_own, ON_BOTH, TWO_GPUS, .limit = 32 * MIB) {
    stream first = stream_on(0);
    stream second = stream_on(1);
    block_alloc(32 * MIB, first);
    CHECK_EQ(stats_of(1).held, 0);
    block_does_not_fit(KIB, first, "device 0");
    block_free(block_alloc(32 * MIB, second));
    CHECK_EQ(stats_of(1).failures, 0);
    CHECK_EQ(trim_on(0, 0, SLUICE_WAIT), 0);
    CHECK_EQ(trim_on(1, 0, SLUICE_WAIT), 32 * MIB);
    CHECK_FAILS(sluice_alloc(&(void *){NULL}, KIB, 2, NULL), SLUICE_INVALID_DEVICE, "device 2");
}

TEST(peers_reach_old_and_new_memory_of_every_kind, ON_BOTH, TWO_GPUS) {
    stream streams[2];
    char *blocks[3][4];
    for (int round = 0; round < 3; round++) { /* before the peer, on it, and after it */
        stream s = streams[round % 2] = stream_on(round % 2);
        blocks[round][0] = alloc(KIB, s);
        blocks[round][1] = alloc(5 * MIB, s);
        blocks[round][2] = alloc_shared(3 * MIB, SLUICE_STABLE, s);
        blocks[round][3] = alloc_shared(3 * MIB, SLUICE_SHAREABLE, s);
    }
    for (int round = 0; round < 3; round++) {
        for (int kind = 0; kind < 4; kind++) {
            char *ptr = blocks[round][kind];
            write_bytes(ptr, info_of(ptr).usable, 6, streams[1 - (round % 2)]);
            expect_bytes(ptr, info_of(ptr).usable, 6, streams[round % 2]);
            release(ptr, streams[round % 2]);
        }
    }
}

TEST(peers_reach_moved_pages, .card = 64 * MIB, .backends = VMM, TWO_GPUS) {
    stream s = stream_on(0);
    stream peer = start_pool(1);
    block hole = block_alloc(30 * MIB, s);
    block_alloc(2 * MIB, s);
    hold(s);
    block_free(hole);
    block_use(block_alloc(60 * MIB, s), peer);
    CHECK_LE(1, stats_now().pages_moved);
}

TEST(peers_reach_resumed_pages, .card = 64 * MIB, .backends = VMM, .simulator = "devices=3") {
    block b = block_alloc(5 * MIB, stream_on(0));
    stream early = start_pool(1);
    CHECK_OK(sluice_pause(NULL, 0));
    stream late = start_pool(2);
    CHECK_OK(sluice_resume(NULL));
    block_use(b, early);
    block_use(b, late);
}

static void expect_access(bool within_pairs) {
    stream streams[MAX_DEVICES];
    char *blocks[MAX_DEVICES];
    for (int device = 0; device < MAX_DEVICES; device++) {
        streams[device] = stream_on(device);
        blocks[device] = alloc(3 * MIB, streams[device]);
    }
    for (int owner = 0; owner < MAX_DEVICES; owner++) {
        for (int user = 0; user < MAX_DEVICES; user++)
            CHECK_EQ(can_reach(streams[user], blocks[owner], 3 * MIB),
                     user == owner || (within_pairs && user / 2 == owner / 2));
        release(blocks[owner], streams[owner]);
    }
}

TEST(gpus_that_are_no_peers_work_alone, ON_BOTH, .simulator = "devices=4,peers=none") {
    expect_access(false);
}

TEST(access_is_granted_within_each_pair, ON_BOTH, .simulator = "devices=4,peers=pairs") {
    expect_access(true);
}

static bool has_context(int device) {
    unsigned flags = 0;
    int active = 0;
    CUDA(cuDevicePrimaryCtxGetState, (device, &flags, &active));
    return active;
}

TEST(an_unused_gpu_gets_no_context, ON_BOTH, .simulator = "devices=3,version=11.2", .device = 1) {
    block_free(block_alloc(5 * MIB, stream_create()));
    trim(SLUICE_WAIT);
    CHECK_EQ(stats_of(0).held, 0);
    CHECK_OK(sluice_trim(2, 0, SLUICE_WAIT, NULL));
    CHECK(has_context(1) && !has_context(0) && !has_context(2), "the wrong GPUs have contexts");
}

static void expect_pending_behind(ticket held, stream s) {
    CHECK_EQ(trim_on(0, 0, 0), 0);
    CHECK_EQ(stats_of(0).pending, 40 * MIB);
    block_alloc(40 * MIB, s); /* the simulator checks that it is ordered behind the peer's read */
    go(held);
}

TEST(a_stream_of_another_gpu_can_be_recorded, ON_BOTH, TWO_GPUS) {
    stream s = stream_on(0);
    stream peer = start_pool(1);
    block b = block_alloc(40 * MIB, s);
    ticket held = hold(peer);
    block_use(b, peer);
    block_free(b);
    expect_pending_behind(held, s);
}

TEST(a_block_can_be_freed_on_a_stream_of_another_gpu, ON_BOTH, TWO_GPUS) {
    stream s = stream_on(0);
    stream peer = start_pool(1);
    char *ptr = alloc(40 * MIB, s);
    ticket held = hold(peer);
    queue_bytes(ptr, 40 * MIB, 1, peer);
    CHECK_OK(STEP(NEVER_WAITS, sluice_free(ptr, peer.handle)));
    expect_pending_behind(held, s);
}

TEST(device_numbers_follow_cuda_visible_devices, ON_BOTH, .simulator = "devices=4,peers=pairs",
     .streams = UNATTACHED, .bare = true) {
    setenv("CUDA_VISIBLE_DEVICES", "3,0,2", 1);
    test_begin();
    stream s = stream_on(0);
    char *ptr = alloc(4 * MIB, s);
    CHECK_EQ(info_of(ptr).device, 0);
    CHECK_EQ(sim()->sluice_sim_held(0), stats_of(0).held);
    CHECK(!can_reach(start_pool(1), ptr, 4 * MIB), "cards 0 and 3 are no pair");
    CHECK(can_reach(start_pool(2), ptr, 4 * MIB), "cards 2 and 3 are a pair");
    CHECK_FAILS(sluice_alloc(&(void *){NULL}, KIB, 3, NULL), SLUICE_INVALID_DEVICE, "shows 3");
    release(ptr, s);
    test_end();
}

static void miss_on(void *device) {
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, 40 * MIB, *(int *)device, NULL));
    CHECK_OK(sluice_free(ptr, NULL));
}

static void hit_small_and_large(stream s) {
    char *small = alloc(KIB, s);
    char *large = alloc(4 * MIB, s);
    CHECK_OK(sluice_record_stream(large, s.handle));
    release(small, s);
    release(large, s);
}

TEST(hits_go_on_while_another_gpu_is_stuck_in_the_driver, ON_BOTH, .simulator = "devices=3",
     .timeout = 20) {
    stall_prepare();
    stream streams[] = {stream_on(0), stream_on(1)};
    hit_small_and_large(streams[0]);
    hit_small_and_large(streams[1]);
    for (int stuck = 0; stuck < 3; stuck++) { /* the last is stuck in its first use */
        stall_begin(miss_on, &stuck);
        for (int device = 0; device < 2; device++) {
            if (device != stuck)
                hit_small_and_large(streams[device]);
        }
        stall_end();
    }
}
