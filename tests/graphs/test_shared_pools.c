/* Graph pools with a handle: shared by graphs, used with no capture, and on old drivers. */
#include "capturing.h"

TEST(a_second_graph_reuses_the_first_ones_scratch, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    graph graphs[8];
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        graphs[i] = graph_with_scratch(40 * MIB, stream_create(), pool);
    pool_release(pool);
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        graph_replay_in_a_crowd(graphs[i], s);
        graph_destroy(graphs[i]);
    }
    CHECK_EQ(held_after_trim(0), 0);
}

TEST(a_second_graph_reuses_the_scratch_of_every_branch, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream trunk = stream_create();
    stream branch = stream_create();
    capture c = capture_begin(trunk, pool);
    buffer both = buffer_alloc(24 * MIB, trunk);
    stream_follow(branch, trunk);
    buffer_free(both, branch);
    scratch(24 * MIB, branch);
    stream_follow(trunk, branch);
    graph first = capture_end(c);

    c = capture_begin(trunk, pool);
    buffer one = buffer_alloc(24 * MIB, trunk);
    scratch(24 * MIB, trunk);
    buffer_free(one, trunk);
    graph second = capture_end(c);
    graph_launch(first, trunk);
    graph_replay(second, trunk);
    graph_destroy(first);
    graph_destroy(second);
    pool_release(pool);
}

TEST(a_backward_graph_consumes_the_forward_graphs_activations, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    capture c = capture_begin(s, pool);
    buffer activations = buffer_alloc(24 * MIB, s);
    scratch(24 * MIB, s);
    graph forward = capture_end(c);

    c = capture_begin(s, pool);
    buffer gradient = buffer_alloc(24 * MIB, s);
    buffer_free(activations, s);
    scratch(24 * MIB, s); /* fits only where the activations were */
    graph backward = capture_end(c);
    pool_release(pool);

    for (int step = 0; step < 3; step++) {
        graph_launch(forward, s);
        graph_replay_in_a_crowd(backward, s);
        buffer_check(gradient, s);
    }
    graph_destroy(forward);
    graph_destroy(backward);
    buffer_free(gradient, s);
    let_time_pass(1000);
    CHECK_EQ(stats_now().held, 0);
}

TEST(an_output_freed_between_captures_serves_the_next_once_read, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    stream reader = stream_create();
    capture c = capture_begin(s, pool);
    buffer output = buffer_alloc(24 * MIB, s);
    graph first = capture_end(c);
    graph_replay(first, s);
    ticket reading = hold(reader);
    buffer_free(output, reader);

    c = capture_begin(s, pool);
    buffer second_output = buffer_alloc(24 * MIB, s);
    graph second = capture_end(c);
    CHECK(!buffers_overlap(output, second_output), "it is still being read");
    graph_replay(second, s);
    go(reading);
    graph third = graph_with_scratch(24 * MIB, s, pool);
    graph_replay(third, s);
    buffer_free(second_output, s);
    graph_destroy(first);
    graph_destroy(second);
    graph_destroy(third);
    pool_release(pool);
}

TEST(a_pool_serves_new_graphs_after_its_old_ones_died, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    for (int i = 0; i < 1100; i++) {
        graph g = graph_with_scratch(40 * MIB, s, pool);
        graph_replay(g, s);
        graph_destroy(g);
        if (i % 100 == 0)
            CHECK_EQ(held_after_trim(0), 0);
    }
    pool_release(pool);
}

TEST(a_pool_with_no_capture_is_stream_ordered, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s1 = stream_create();
    stream s2 = stream_create();
    hold(s1);
    buffer first = buffer_alloc_from(pool, 8 * MIB, s1);
    buffer_free(first, s1);
    buffer beside = buffer_alloc_from(pool, 8 * MIB, s2);
    CHECK(!stream_is_held_up(s2), "there was room without a wait");
    buffer again = buffer_alloc_from(pool, 8 * MIB, s1);
    CHECK(again.ptr == first.ptr, "a freed block serves its own stream at once");
    buffer small = buffer_alloc_from(pool, KIB, s2);
    scratch(KIB, s2);
    CHECK_EQ(pool_live_count(pool), 3);

    pool_release(pool);
    held_after_trim(0);
    buffer_free(again, s1);
    buffer_free(beside, s2);
    buffer_free(small, s2);
}

TEST(a_pool_with_no_graph_strands_nothing, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    buffer_free(buffer_alloc_from(pool, 48 * MIB, s), s);
    scratch(48 * MIB, s);
    buffer_free(buffer_alloc_from(pool, 48 * MIB, s), s);
    pool_release(pool);
}

TEST(a_capture_reuses_its_warm_up_only_when_that_has_finished, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    stream player = stream_create();
    ticket warming = hold(s);
    buffer_free(buffer_alloc_from(pool, 24 * MIB, s), s);
    capture c = capture_begin(s, pool);
    buffer output = buffer_alloc_from(pool, 24 * MIB, s);
    graph first = capture_end(c);
    graph_replay(first, player);
    go(warming);
    graph second = graph_with_scratch(24 * MIB, s, pool);
    graph_replay(second, player);
    buffer_free(output, player);
    graph_destroy(first);
    graph_destroy(second);
    pool_release(pool);
}

TEST(work_on_a_pool_block_outlasts_the_graph_that_freed_it, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    ticket held = hold(s);
    buffer older = buffer_alloc_from(pool, 8 * MIB, s);
    graph_destroy(graph_that_frees(older, s, pool));
    CHECK_LE(8 * MIB, held_after_trim(0));

    stream other = stream_create();
    buffer_free(buffer_alloc_from(pool, 8 * MIB, other), other);
    go(held);
    pool_release(pool);
    let_time_pass(1000);
    CHECK_EQ(stats_now().held, 0);
}

TEST(a_later_graph_does_not_race_work_on_a_block_that_an_earlier_freed, .card = CARD,
     .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    stream other = stream_create();
    hold(s);
    buffer older = buffer_alloc_from(pool, 8 * MIB, s);
    graph_destroy(graph_that_frees(older, s, pool));

    graph later = graph_with_scratch(8 * MIB, other, pool);
    graph_replay(later, other);
    go_all();
    graph_destroy(later);
    pool_release(pool);
}

typedef struct branch_work {
    stream branch;
    buffer output;
} branch_work;

static void allocate_on_the_branch(void *item) {
    branch_work *work = item;
    card_enter(0);
    work->output = buffer_alloc(4 * MIB, work->branch);
}

TEST(the_pool_serves_a_branch_in_another_thread, .card = CARD, .backends = VMM) {
    stream trunk = stream_create();
    sluice_graph_pool pool = pool_create();
    branch_work work = {.branch = stream_create()};
    capture c = capture_begin(trunk, pool);
    stream_follow(work.branch, trunk);
    run_thread(allocate_on_the_branch, &work);
    stream_follow(trunk, work.branch);
    graph g = capture_end(c);
    CHECK_EQ(pool_live_count(pool), 1);
    graph_replay(g, trunk);
    buffer_free(work.output, trunk);
    graph_destroy(g);
    pool_release(pool);
}

static void be_refused_on_the_branch(void *item) {
    const branch_work *work = item;
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, MIB, 0, work->branch.handle), SLUICE_INVALID_STATE,
                "per-thread");
}

TEST(the_pool_of_a_per_thread_capture_serves_other_threads_after_its_own, .card = CARD,
     .backends = VMM, .streams = UNATTACHED) {
    stream trunk = {.handle = CU_STREAM_PER_THREAD};
    sluice_graph_pool pool = pool_create();
    branch_work work = {.branch = stream_create()};
    capture c = capture_begin(trunk, pool);
    stream_follow(work.branch, trunk);
    run_thread(be_refused_on_the_branch, &work);
    scratch(MIB, trunk);
    run_thread(allocate_on_the_branch, &work);
    stream_follow(trunk, work.branch);
    graph g = capture_end(c);
    CHECK_EQ(pool_live_count(pool), 1);
    graph_replay(g, trunk);
    buffer_free(work.output, trunk);
    graph_destroy(g);
    pool_release(pool);
}

TEST(a_pool_serves_one_capture_at_a_time, .card = CARD, .backends = VMM) {
    sluice_graph_pool pool = pool_create();
    sluice_graph_pool another = pool_create();
    stream s = stream_create();
    stream other = stream_create();
    void *ptr = NULL;
    capture c = capture_begin(s, pool);
    CHECK_FAILS(sluice_begin_capture(0, other.handle, pool), SLUICE_INVALID_STATE, "capture");
    CHECK_FAILS(sluice_begin_capture(0, s.handle, another), SLUICE_INVALID_STATE, "already");
    CHECK_FAILS(sluice_graph_pool_release(pool), SLUICE_INVALID_STATE, "capture");
    CHECK_FAILS(sluice_graph_pool_alloc(&ptr, MIB, another, s.handle), SLUICE_INVALID_STATE,
                "not announced");
    CHECK_FAILS(sluice_end_capture(0, s.handle), SLUICE_INVALID_STATE, "capturing");
    scratch(MIB, s);
    graph g = capture_end(c);
    graph_replay(g, s);
    graph_destroy(g);
    pool_release(pool);
    pool_release(another);
}

static void check_that_it_is_no_pool(sluice_graph_pool pool, stream s) {
    void *ptr = &pool;
    size_t count = 0;
    CHECK_FAILS(sluice_graph_pool_alloc(&ptr, MIB, pool, s.handle), SLUICE_INVALID_ARGUMENT,
                "graph pool");
    CHECK(!ptr, "a failed allocation left %p", ptr);
    CHECK_FAILS(sluice_graph_pool_save(pool, NULL, 0, &count), SLUICE_INVALID_ARGUMENT,
                "graph pool");
    CHECK_FAILS(sluice_graph_pool_restore(pool, NULL, 0, s.handle), SLUICE_INVALID_ARGUMENT,
                "graph pool");
    CHECK_FAILS(sluice_graph_pool_release(pool), SLUICE_INVALID_ARGUMENT, "graph pool");
}

TEST(bad_handles_are_refused, .card = CARD, .backends = VMM, .simulator = "devices=2") {
    stream s = stream_create();
    sluice_graph_pool released = pool_create();
    pool_release(released);
    sluice_graph_pool pool = pool_create();
    check_that_it_is_no_pool(released, s);
    check_that_it_is_no_pool(0, s);
    check_that_it_is_no_pool(UINT64_MAX, s);
    CHECK_FAILS(sluice_begin_capture(0, s.handle, released), SLUICE_INVALID_ARGUMENT, "released");
    CHECK_FAILS(sluice_begin_capture(1, stream_create_on(1, false).handle, pool),
                SLUICE_INVALID_ARGUMENT, "this device");
    CHECK_FAILS(sluice_begin_capture(0, NULL, pool), SLUICE_INVALID_ARGUMENT, "legacy");
    CHECK_FAILS(sluice_graph_pool_create(NULL, 0), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_graph_pool_create(&released, 2), SLUICE_INVALID_DEVICE, "device");
    pool_release(pool);
}

static void capture_on_an_old_driver(void) {
    stream s = stream_create();
    stream player = stream_create();
    void *ptr = NULL;
    capture c = capture_begin(s, 0);
    CHECK_FAILS(sluice_alloc(&ptr, MIB, 0, s.handle), SLUICE_UNSUPPORTED, "sluice_begin_capture");
    graph_destroy(capture_end(c));

    sluice_graph_pool pool = pool_create();
    buffer older = buffer_alloc(4 * MIB, s);
    c = capture_begin(s, pool);
    buffer_free(older, s);
    scratch(32 * MIB, s);
    graph first = capture_end(c);
    graph second = graph_with_scratch(32 * MIB, s, pool);
    graph_replay_in_a_crowd(first, s);
    hold(player);
    graph_launch(second, player);
    graph_destroy(first);
    graph_destroy(second);
    CHECK_LE(36 * MIB, held_after_trim(0));

    pool_release(pool);
    CHECK(!stream_is_held_up(player), "the release did not wait for the replay");
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
}

TEST(driver_10_2_captures_with_an_announced_pool, .card = CARD, .backends = BOTH,
     .simulator = "version=10.2") {
    capture_on_an_old_driver();
}

TEST(driver_11_0_captures_with_an_announced_pool, .card = CARD, .backends = BOTH,
     .simulator = "version=11.0") {
    capture_on_an_old_driver();
}
