/* Refusals, failures and other streams' calls during a capture. None may ruin it. */
#include "capturing.h"

/* Shows that the capture is valid and can still allocate. */
static void finish_and_replay(capture c) {
    scratch(2 * MIB, c.origin);
    graph g = capture_end(c);
    go_all();
    graph_replay(g, c.origin);
    graph_destroy(g);
}

TEST(out_of_memory_leaves_a_capture_valid_and_names_graphs, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    graph hoarder = graph_with_scratch(40 * MIB, s, 0);
    void *ptr = NULL;
    capture c = capture_begin(s, 0);
    CHECK_FAILS(sluice_alloc(&ptr, 2 * CARD, 0, s.handle), SLUICE_OUT_OF_MEMORY, "larger than");
    CHECK_FAILS(sluice_alloc(&ptr, 40 * MIB, 0, s.handle), SLUICE_OUT_OF_MEMORY, "graph");
    CHECK_FAILS(sluice_alloc(&ptr, 40 * MIB, 0, s.handle), SLUICE_OUT_OF_MEMORY, "graph");
    finish_and_replay(c);
    graph_destroy(hoarder);
}

TEST(a_capture_does_not_wait_for_its_own_frees, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    stream unrelated = stream_create();
    buffer older = buffer_alloc(40 * MIB, s);
    hold(unrelated);
    scratch(KIB, unrelated);
    void *ptr = NULL;
    capture c = capture_begin(s, 0);
    buffer_free(older, s);
    CHECK_FAILS(sluice_alloc(&ptr, 40 * MIB, 0, s.handle), SLUICE_OUT_OF_MEMORY, "graph");
    CHECK_EQ(stats_now().host_waits, 0);
    finish_and_replay(c);
}

TEST(shared_blocks_are_refused_in_a_capture, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    void *ptr = NULL;
    capture c = capture_begin(s, 0);
    CHECK_FAILS(sluice_alloc_shared(&ptr, MIB, SLUICE_SHAREABLE, 0, s.handle), SLUICE_INVALID_STATE,
                "capturing");
    CHECK_FAILS(sluice_alloc_shared(&ptr, MIB, SLUICE_STABLE, 0, s.handle), SLUICE_INVALID_STATE,
                "capturing");
    CHECK_EQ(stats_now().held, 0);
    finish_and_replay(c);
}

TEST(a_shared_block_freed_in_a_capture_lasts_for_the_graph, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    for (sluice_sharing kind = SLUICE_SHAREABLE; kind <= SLUICE_STABLE; kind++) {
        buffer shared = {.size = 4 * MIB, .pattern = 7};
        CHECK_OK(sluice_alloc_shared(&shared.ptr, shared.size, kind, 0, s.handle));
        buffer_fill(shared, s);
        capture c = capture_begin(s, 0);
        buffer_free(shared, s);
        let_time_pass(1000);
        graph g = capture_end(c);
        let_time_pass(1000);
        graph_replay_in_a_crowd(g, s);
        graph_destroy(g);
        CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    }
}

TEST(attaching_and_announcing_are_refused_in_a_capture, .card = CARD, .backends = BOTH,
     .streams = UNATTACHED) {
    stream s = stream_create();
    capture c = capture_begin(s, 0);
    CHECK_FAILS(sluice_attach_stream(0, s.handle), SLUICE_INVALID_STATE, "capturing");
    CHECK_FAILS(sluice_begin_capture(0, s.handle, 0), SLUICE_INVALID_STATE, "capturing");
    finish_and_replay(c);
}

TEST(detaching_is_refused_in_a_capture, .card = CARD, .backends = BOTH, .streams = ATTACHED) {
    stream s = stream_create();
    stream branch = stream_create();
    stream outside = stream_create();
    capture c = capture_begin(s, 0);
    stream_follow(branch, s);
    CHECK_FAILS(sluice_detach_stream(0, s.handle), SLUICE_INVALID_STATE, "capturing");
    CHECK_FAILS(sluice_detach_stream(0, branch.handle), SLUICE_INVALID_STATE, "capturing");
    stream_destroy(outside);
    stream_follow(s, branch);
    finish_and_replay(c);
    stream_destroy(s);
    stream_destroy(branch);
}

TEST(an_attached_stream_must_announce_its_capture, .card = CARD, .backends = BOTH,
     .streams = ATTACHED) {
    stream s = stream_create();
    scratch(2 * MIB, s);
    void *ptr = NULL;
    CUDA(cuStreamBeginCapture_v2, (s.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_FAILS(sluice_alloc(&ptr, 40 * MIB, 0, s.handle), SLUICE_INVALID_STATE,
                "sluice_begin_capture");
    let_time_pass(1000);
    held_after_trim(0);
    graph_destroy(capture_end((capture){s, .announced = false}));
}

TEST(a_ruined_capture_leaves_nothing_behind, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    buffer older = buffer_alloc(8 * MIB, s);
    ticket held = hold(s);
    buffer_check(older, s);
    capture c = capture_begin(s, 0);
    buffer captured = buffer_alloc(16 * MIB, s);
    scratch(16 * MIB, s);
    CHECK_EQ(driver()->cuStreamSynchronize(s.handle), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, MIB, 0, s.handle), SLUICE_INVALID_STATE, "failed");
    buffer_drop(captured, s);
    buffer_drop(older, s);
    CUgraph none = NULL;
    CHECK_EQ(driver()->cuStreamEndCapture(s.handle, &none), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (c.announced)
        CHECK_OK(sluice_end_capture(0, s.handle));
    CHECK_LE(8 * MIB, held_after_trim(0));
    go(held);
    scratch(CARD, s);
    finish_and_replay(capture_begin(s, 0));
}

TEST(an_announcement_may_be_abandoned, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    CHECK_OK(sluice_begin_capture(0, s.handle, pool));
    buffer ordinary = buffer_alloc(8 * MIB, s);
    CHECK_EQ(pool_live_count(pool), 0);
    CHECK_OK(sluice_end_capture(0, s.handle));
    CHECK_OK(sluice_end_capture(0, s.handle));
    buffer_free(ordinary, s);
    block_free(block_alloc(KIB, s)); /* checks that an attached free makes no driver call again */
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    finish_and_replay(capture_begin(s, pool));
    pool_release(pool);
}

TEST(other_streams_work_and_trim_during_a_capture, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    stream other = stream_create();
    stream legacy = stream_default(0);
    scratch(8 * MIB, s);
    capture c = capture_begin(s, 0);
    buffer captured = scratch(8 * MIB, s);
    for (int i = 0; i < 20; i++) {
        CHECK(!buffers_overlap(scratch(8 * MIB, other), captured), "it took the graph's block");
        scratch(KIB, other);
        scratch(4 * MIB, legacy);
        held_after_trim(i % 2 ? SLUICE_WAIT : 0);
        let_time_pass(250);
    }
    finish_and_replay(c);
}

TEST(two_other_streams_take_turns_during_a_capture, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    stream others[] = {stream_create(), stream_create()};
    capture c = capture_begin(s, 0);
    for (int i = 0; i < 4; i++)
        scratch(48 * MIB, others[i % 2]);
    finish_and_replay(c);
}

TEST(a_capture_takes_what_another_stream_frees_meanwhile, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    stream other = stream_create();
    buffer older = buffer_alloc(48 * MIB, other);
    capture c = capture_begin(s, 0);
    buffer_free(older, other);
    scratch(48 * MIB, s);
    finish_and_replay(c);
}

TEST(a_capture_takes_what_was_freed_just_after_its_announcement, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    CHECK_OK(sluice_begin_capture(0, s.handle, 0));
    scratch(48 * MIB, s);
    CUDA(cuStreamBeginCapture_v2, (s.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    scratch(48 * MIB, s);
    finish_and_replay((capture){s, .announced = true});
}

/* While a blocking stream captures, any work on the legacy stream would ruin the capture. */
static void allocate_on_the_legacy_stream(size_t size, stream legacy) {
    void *ptr = NULL;
    sluice_status status = sluice_alloc(&ptr, size, 0, legacy.handle);
    if (status == SLUICE_OK)
        CHECK_OK(sluice_free(ptr, legacy.handle));
    else
        CHECK_FAILS(status, SLUICE_INVALID_STATE, "capturing");
}

static void use_the_legacy_stream_beside(stream blocking) {
    stream legacy = stream_default(0);
    stream busy = stream_create();
    scratch(2 * MIB, legacy);
    hold(busy);
    scratch(40 * MIB, busy);
    held_after_trim(0);
    capture c = capture_begin(blocking, 0);
    scratch(2 * MIB, blocking);
    allocate_on_the_legacy_stream(KIB, legacy);
    allocate_on_the_legacy_stream(40 * MIB, legacy); /* would need a wait for `busy` */
    let_time_pass(1000);
    held_after_trim(SLUICE_WAIT);
    finish_and_replay(c);
}

TEST(the_legacy_stream_does_not_ruin_a_blocking_streams_capture, .card = CARD, .backends = BOTH) {
    use_the_legacy_stream_beside(blocking_stream_create());
}

TEST(an_attached_legacy_stream_does_not_ruin_an_unannounced_capture, .card = CARD, .backends = BOTH,
     .streams = ATTACHED) {
    stream blocking = blocking_stream_create();
    stream_detach(&blocking);
    use_the_legacy_stream_beside(blocking);
}

/* A garbage collector frees on the legacy stream whenever it likes. */
TEST(a_free_on_the_legacy_stream_succeeds_beside_a_blocking_capture, .card = CARD,
     .backends = BOTH) {
    stream legacy = stream_default(0);
    stream blocking = blocking_stream_create();
    buffer garbage = buffer_alloc(8 * MIB, legacy);
    hold(legacy);
    buffer_check(garbage, legacy);
    capture c = capture_begin(blocking, 0);
    buffer_drop(garbage, legacy);
    CHECK_LE(8 * MIB, held_after_trim(0));
    finish_and_replay(c);
}

TEST(lowering_the_limit_in_a_capture_spares_the_graph, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    buffer older = buffer_alloc(8 * MIB, s);
    scratch(32 * MIB, s);
    capture c = capture_begin(s, 0);
    scratch(8 * MIB, s);
    CHECK_OK(sluice_configure("limit=4MiB"));
    buffer_free(older, s);
    let_time_pass(1000);
    CHECK_OK(sluice_configure("limit=64MiB"));
    finish_and_replay(c);
}

TEST(low_headroom_spares_the_graph, .card = CARD, .backends = BOTH, .settings = "headroom=32MiB") {
    stream s = stream_create();
    scratch(8 * MIB, s);
    capture c = capture_begin(s, 0);
    scratch(40 * MIB, s);
    let_time_pass(1000);
    finish_and_replay(c);
}

TEST(a_capture_draws_on_a_fixed_reservation, .card = CARD, .limit = 32 * MIB, .backends = BOTH,
     .settings = "policy=fixed") {
    stream s = stream_create();
    scratch(24 * MIB, s);
    graph g = graph_with_scratch(16 * MIB, s, 0);
    buffer beside = buffer_alloc(8 * MIB, s);
    graph_replay(g, s);
    buffer_free(beside, s);
    graph_destroy(g);
    let_time_pass(20000);
    CHECK_EQ(stats_now().held, 32 * MIB);
    scratch(32 * MIB, s);
}

TEST(a_capture_may_be_the_first_use_of_the_device, .card = CARD, .backends = BOTH | AUTO,
     .streams = UNATTACHED) {
    finish_and_replay(capture_begin(stream_create(), 0));
}
