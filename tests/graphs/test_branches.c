/* Forked streams, other threads, and several captures at once. */
#include "capturing.h"

static void reuse_on_branches(size_t size, stream trunk, stream branch) {
    capture c = capture_begin(trunk, 0);
    stream_follow(branch, trunk);
    buffer first = scratch(size, trunk);
    buffer parallel = scratch(size, branch);
    CHECK(!buffers_overlap(first, parallel), "parallel branches share a block");
    CHECK(scratch(size, trunk).ptr == first.ptr, "the trunk did not reuse its block");
    CHECK(scratch(size, branch).ptr == parallel.ptr, "the branch did not reuse its block");
    stream_follow(trunk, branch);
    graph g = capture_end(c);
    graph_replay_in_a_crowd(g, trunk);
    graph_replay(g, branch);
    graph_destroy(g);
    await_empty_pool();
}

TEST(a_freed_block_serves_its_own_branch_only, .card = CARD, .backends = BOTH, .gpu = VMM,
     .streams = UNATTACHED) {
    reuse_on_branches(4 * MIB, stream_create(), stream_create());
    reuse_on_branches(KIB, stream_create(), stream_create());
}

TEST(a_freed_block_serves_its_own_attached_branch_only, .card = CARD, .backends = BOTH,
     .streams = MIXED) {
    for (size_t size = KIB; size <= 4 * MIB; size *= 4096) {
        reuse_on_branches(size, stream_create_on(0, true), stream_create_on(0, true));
        reuse_on_branches(size, stream_create_on(0, true), stream_create_on(0, false));
    }
}

TEST(a_long_capture_needs_only_its_peak, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    capture c = capture_begin(s, 0);
    for (int i = 0; i < 100; i++)
        scratch(40 * MIB, s);
    graph g = capture_end(c);
    graph_replay_in_a_crowd(g, s);
    graph_destroy(g);
}

TEST(a_block_recorded_on_a_branch_is_not_reused_beside_it, .card = CARD, .backends = BOTH) {
    stream trunk = stream_create();
    stream branch = stream_create();
    capture c = capture_begin(trunk, 0);
    buffer shared = buffer_alloc(4 * MIB, trunk);
    stream_follow(branch, trunk);
    buffer_check(shared, branch);
    CHECK_OK(sluice_record_stream(shared.ptr, branch.handle));
    buffer_free(shared, trunk);
    CHECK(!buffers_overlap(scratch(4 * MIB, trunk), shared), "the branch still reads it");
    CHECK(!buffers_overlap(scratch(4 * MIB, branch), shared), "the trunk still reads it");
    stream_follow(trunk, branch);
    graph g = capture_end(c);
    graph_replay_in_a_crowd(g, trunk);
    graph_destroy(g);
}

TEST(a_block_freed_on_a_branch_is_not_reused_by_the_trunk, .card = CARD, .backends = BOTH) {
    stream trunk = stream_create();
    stream branch = stream_create();
    capture c = capture_begin(trunk, 0);
    buffer handed = buffer_alloc(4 * MIB, trunk);
    stream_follow(branch, trunk);
    buffer_free(handed, branch);
    CHECK(!buffers_overlap(scratch(4 * MIB, trunk), handed), "the branch still reads it");
    stream_follow(trunk, branch);
    graph g = capture_end(c);
    graph_replay_in_a_crowd(g, trunk);
    graph_destroy(g);
}

TEST(a_branch_with_a_recycled_handle_is_another_branch, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    stream trunk = stream_create();
    stream collector = stream_create();
    stream first = stream_create();
    capture c = capture_begin(trunk, 0);
    stream_follow(first, trunk);
    scratch(4 * MIB, first);
    stream_follow(collector, first);
    stream_destroy(first);

    stream second = stream_create();
    CHECK(second.handle == first.handle, "the handle was not recycled");
    stream_follow(second, trunk);
    scratch(4 * MIB, second);
    stream_follow(trunk, second);
    stream_follow(trunk, collector);
    graph g = capture_end(c);
    graph_replay(g, trunk);
    graph_destroy(g);
}

/* A cache that filled before the stream joined would hand the capture ordinary memory. */
TEST(a_stream_that_joins_late_leaves_its_cache_behind, .card = CARD, .backends = BOTH,
     .streams = ATTACHED) {
    stream trunk = stream_create();
    stream early = stream_create();
    scratch(KIB, early);
    sluice_graph_pool pool = pool_create();
    CHECK_OK(sluice_begin_capture(0, trunk.handle, pool));
    stream late = stream_create();
    stream all[] = {trunk, early, late};
    for (size_t i = 0; i < 2 * COUNT_OF(all); i++)
        scratch(KIB, all[i / 2]);

    CUDA(cuStreamBeginCapture_v2, (trunk.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    buffer outputs[COUNT_OF(all)];
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        stream_follow(all[i], trunk);
        outputs[i] = buffer_alloc(KIB, all[i]);
        stream_follow(trunk, all[i]);
    }
    graph g = capture_end((capture){trunk, .announced = true});
    CHECK_EQ(pool_live_count(pool), COUNT_OF(all));
    graph_replay(g, trunk);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        buffer_free(outputs[i], trunk);
    graph_destroy(g);
    pool_release(pool);
}

static void work_on_a_stream(void *item) {
    card_enter(0);
    for (size_t i = 1; i <= 20; i++) {
        scratch(i * KIB, *(stream *)item);
        scratch(2 * MIB, *(stream *)item);
    }
}

TEST(other_threads_allocate_in_a_capture, .card = 128 * MIB, .backends = BOTH) {
    stream trunk = stream_create();
    stream streams[] = {stream_create(), stream_create(), trunk, stream_create()};
    capture c = capture_begin(trunk, 0);
    stream_follow(streams[0], trunk);
    stream_follow(streams[1], trunk); /* the last stays outside */
    run_threads(work_on_a_stream, streams, sizeof *streams, COUNT_OF(streams));
    stream_follow(trunk, streams[0]);
    stream_follow(trunk, streams[1]);
    graph g = capture_end(c);
    graph_replay_in_a_crowd(g, trunk);
    graph_destroy(g);
}

TEST(two_captures_at_once_keep_apart, .card = CARD, .backends = BOTH) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    capture c1 = capture_begin(s1, 0);
    capture c2 = capture_begin(s2, 0);
    buffer first = scratch(16 * MIB, s1);
    CHECK(!buffers_overlap(scratch(16 * MIB, s2), first), "two graphs share a block");
    graph g1 = capture_end(c1);
    scratch(16 * MIB, s2);
    graph g2 = capture_end(c2);
    CHECK_OK(sluice_end_capture(0, s2.handle)); /* or `plain` dare not free a segment */
    graph_launch(g1, s1);
    graph_launch(g2, s2);
    uint64_t held = stats_now().held;
    graph_destroy(g1);
    CHECK_EQ(held_after_trim(0), held / 2);
    graph_replay_in_a_crowd(g2, s1);
    graph_destroy(g2);
}

static void capture_and_replay_many(void *item) {
    card_enter(0);
    stream s = *(stream *)item;
    for (int i = 0; i < 25; i++) {
        buffer input = buffer_alloc(KIB, s);
        capture c = capture_begin_in_mode(s, 0, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
        scratch(2 * MIB, s);
        buffer_free(input, s);
        graph g = capture_end(c);
        graph_replay(g, s);
        graph_destroy(g);
        CHECK_OK(sluice_trim(0, 0, 0, NULL));
    }
}

TEST(threads_capture_and_replay_side_by_side, .card = GIB, .backends = VMM) {
    stream streams[] = {stream_create(), stream_create(), stream_create(), stream_create()};
    run_threads(capture_and_replay_many, streams, sizeof *streams, COUNT_OF(streams));
    await_empty_pool();
}

static const stream per_thread = {.handle = CU_STREAM_PER_THREAD};

static void use_own_stream(void *item) {
    card_enter(0);
    buffer *captured = item;
    CHECK(!buffers_overlap(scratch(4 * MIB, per_thread), *captured), "it took the graph's block");
    capture c = capture_begin_in_mode(per_thread, 0, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    CHECK(!buffers_overlap(scratch(4 * MIB, per_thread), *captured), "two graphs share a block");
    graph_destroy(capture_end(c));
}

TEST(the_per_thread_stream_captures_for_its_thread_alone, .card = CARD, .backends = BOTH,
     .streams = UNATTACHED) {
    sluice_graph_pool pools[] = {0, pool_create()};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        buffer older = buffer_alloc(2 * MIB, per_thread);
        capture c = capture_begin(per_thread, pools[i]);
        buffer captured = scratch(4 * MIB, per_thread);
        buffer_free(older, per_thread);
        run_thread(use_own_stream, &captured);
        graph g = capture_end(c);
        graph_replay_in_a_crowd(g, per_thread);
        graph_destroy(g);
        CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    }
    pool_release(pools[1]);
}
