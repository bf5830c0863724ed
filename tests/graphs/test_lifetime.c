/* How long a graph's memory lasts, and that it then returns. */
#include "capturing.h"

static void keep_house_in_a_capture(int mode, stream s1, stream s2) {
    CHECK_OK(sluice_configure("idle=never"));
    buffer older = buffer_alloc(8 * MIB, s1);
    scratch(32 * MIB, s2);
    card_finish();

    capture c = capture_begin_in_mode(s1, 0, mode);
    buffer_free(older, s1);
    scratch(8 * MIB, s1);
    buffer beside = buffer_alloc(2 * MIB, s2);
    CHECK_LE(40 * MIB, stats_now().held);
    CHECK_OK(sluice_configure("idle=100ms"));
    if (running()->backend == VMM)
        await_held(18 * MIB);
    else
        let_time_pass(1000);
    graph g = capture_end(c);

    buffer_free(beside, s2);
    stream_finish(s2);
    CHECK_LE(16 * MIB, held_after_trim(SLUICE_WAIT));
    buffer later = buffer_alloc(8 * MIB, s1);
    graph_replay(g, s1);
    buffer_free(later, s1);
    card_finish();
    graph_destroy(g);
    await_empty_pool();
}

TEST(housekeeping_leaves_a_capture_valid_in_every_mode, .card = CARD, .backends = BOTH,
     .gpu = VMM) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    keep_house_in_a_capture(CU_STREAM_CAPTURE_MODE_GLOBAL, s1, s2);
    keep_house_in_a_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, s1, s2);
    keep_house_in_a_capture(CU_STREAM_CAPTURE_MODE_RELAXED, s1, s2);
}

static void destroy_a_running_graph(void) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    graph g = graph_with_scratch(8 * MIB, s1, 0);
    graph_replay(g, s2); /* a first launch may wait for the stream */
    uint64_t held = stats_now().held;
    CHECK_LE(8 * MIB, held);

    ticket running_graph = hold(s2);
    graph_launch(g, s2);
    graph_destroy(g);
    let_time_pass(300);
    CHECK_EQ(held_after_trim(0), held);
    go(running_graph);
    stream_finish(s2);
    await_empty_pool();
}

TEST(a_graph_destroyed_while_it_runs_keeps_its_pages, .card = CARD, .backends = BOTH, .gpu = VMM,
     .streams = UNATTACHED) {
    destroy_a_running_graph();
}

TEST(an_announced_graph_destroyed_while_it_runs_keeps_its_pages, .card = CARD, .backends = BOTH,
     .streams = ATTACHED) {
    destroy_a_running_graph();
}

TEST(scratch_serves_nobody_else_while_the_graph_lives, .card = CARD, .backends = BOTH,
     .settings = "idle=1s") {
    stream s = stream_create();
    capture c = capture_begin(s, 0);
    scratch(8 * MIB, s);
    scratch(KIB, s);
    graph g = capture_end(c);
    CHECK_EQ(stats_now().in_use, 0);
    let_time_pass(3000);
    graph_replay_in_a_crowd(g, s);
    graph_replay_in_a_crowd(g, stream_create());
    graph_destroy(g);
}

TEST(live_blocks_outlast_their_graph, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    capture c = capture_begin(s, 0);
    buffer large = buffer_alloc(4 * MIB, s);
    buffer small = buffer_alloc(KIB, s);
    scratch(32 * MIB, s);
    graph g = capture_end(c);
    graph_replay(g, s);
    uint64_t held = stats_now().held;
    graph_destroy(g);
    CHECK_LE(held_after_trim(SLUICE_WAIT), held - 32 * MIB);
    CHECK_EQ(stats_now().in_use, 4 * MIB + KIB);
    scratch(32 * MIB, s);
    buffer_free(large, s);
    buffer_free(small, s);
}

TEST(an_output_freed_after_the_capture_stays_the_graphs, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    capture c = capture_begin(s, 0);
    buffer large = buffer_alloc(8 * MIB, s);
    buffer small = buffer_alloc(KIB, s);
    graph g = capture_end(c);
    graph_replay(g, s);
    buffer_free(large, s);
    buffer_free(small, s);
    buffer later = buffer_alloc(KIB, s);
    graph_replay_in_a_crowd(g, s);
    buffer_free(later, s);
    graph_destroy(g);
}

TEST(an_output_is_kept_for_its_readers_when_the_graph_dies, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    capture c = capture_begin(s, 0);
    buffer output = buffer_alloc(8 * MIB, s);
    graph g = capture_end(c);
    graph_replay(g, s);
    hold(s);
    buffer_free(output, s);
    graph_destroy(g);
    let_time_pass(1000);
    CHECK_LE(8 * MIB, held_after_trim(0));
}

TEST(every_executable_keeps_the_memory, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    graph first = graph_with_scratch(8 * MIB, s, 0);
    graph second = {0};
    CUDA(cuGraphInstantiateWithFlags, (&second.executable, first.nodes, 0));
    graph_destroy(first);
    let_time_pass(1000);
    graph_replay_in_a_crowd(second, s);
    graph_destroy(second);
    CHECK_EQ(held_after_trim(0), 0);
}

TEST(a_graph_with_no_executable_yet_keeps_the_memory, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    graph g = graph_with_scratch(8 * MIB, s, 0);
    graph_destroy((graph){.executable = g.executable});
    CHECK_LE(8 * MIB, held_after_trim(SLUICE_WAIT));
    CUDA(cuGraphInstantiateWithFlags, (&g.executable, g.nodes, 0));
    graph_replay_in_a_crowd(g, s);
    graph_destroy(g);
}

TEST(memory_returns_with_no_call_once_the_graph_dies, .card = CARD, .backends = BOTH,
     .settings = "idle=never") {
    stream s = stream_create();
    graph g = graph_with_scratch(8 * MIB, s, 0);
    graph_replay(g, s);
    let_time_pass(5000); /* the background thread falls asleep */
    CHECK_LE(8 * MIB, sim()->sluice_sim_held(0));
    graph_destroy(g);
    let_time_pass(1000);
    CHECK_EQ(sim()->sluice_sim_held(0), 0);
}

TEST(a_dead_graphs_memory_serves_the_next_request, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    graph g = graph_with_scratch(48 * MIB, s, 0);
    graph_replay(g, s);
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, 48 * MIB, 0, s.handle), SLUICE_OUT_OF_MEMORY, "graph");
    graph_destroy(g);
    scratch(48 * MIB, s);
}

static void run_short_lived_graphs(int count) {
    for (int i = 0; i < count; i++) {
        stream s = stream_create();
        capture c = capture_begin(s, 0);
        scratch(8 * MIB, s);
        scratch(KIB, s);
        graph g = capture_end(c);
        graph_replay(g, s);
        graph_destroy(g);
        stream_destroy(s);
    }
}

TEST(a_thousand_short_lived_graphs_need_no_trim, .card = CARD, .backends = BOTH) {
    run_short_lived_graphs(1000);
    CHECK_EQ(stats_now().failures, 0);
    CHECK_LE(sim()->sluice_sim_live_events(), 64);
}

TEST(short_lived_graphs_do_not_grow_host_memory, .card = CARD, .backends = VMM) {
    run_short_lived_graphs(200);
    let_time_pass(1000);
    uint64_t before = host_memory();
    for (int round = 0; round < 10; round++) {
        run_short_lived_graphs(100);
        let_time_pass(1000);
    }
    CHECK_LE(host_memory(), before + MIB);
}

TEST(hundreds_of_graphs_live_at_once, .card = GIB, .backends = BOTH) {
    stream s = stream_create();
    graph graphs[200];
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        graphs[i] = graph_with_scratch(KIB, s, 0);
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        graph_launch(graphs[i], s);
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        graph_destroy(graphs[i]);
    CHECK_EQ(held_after_trim(0), 0);
}
