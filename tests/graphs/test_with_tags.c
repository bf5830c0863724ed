/* Graphs under tags, and across a pause. */
#include "capturing.h"

static sluice_stats stats_of_tag(const char *tag) {
    sluice_stats stats = {.size = sizeof stats};
    CHECK_OK(sluice_get_tag_stats(0, tag, &stats));
    return stats;
}

typedef struct model {
    buffer weights, output;
    graph graph;
} model;

/* The graph also reads a block that it frees. */
static model load_model(const char *tag, stream s) {
    CHECK_OK(sluice_set_tag(tag));
    model loaded = {.weights = buffer_alloc(8 * MIB, s)};
    buffer constants = buffer_alloc(4 * MIB, s);
    capture c = capture_begin(s, 0);
    loaded.output = buffer_alloc(KIB, s);
    scratch(16 * MIB, s);
    buffer_check(loaded.weights, s);
    buffer_free(constants, s);
    loaded.graph = capture_end(c);
    CHECK_OK(sluice_end_capture(0, s.handle));
    CHECK_OK(sluice_set_tag(NULL));
    graph_launch(loaded.graph, s);
    return loaded;
}

static void unload_model(model loaded, stream s) {
    buffer_free(loaded.weights, s);
    buffer_free(loaded.output, s);
    graph_destroy(loaded.graph);
}

TEST(a_graphs_blocks_count_under_the_tag, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    model loaded = load_model("a", s);
    CHECK_EQ(stats_of_tag("a").in_use, 8 * MIB + KIB);
    CHECK_EQ(stats_of_tag("a").held, stats_now().held);
    CHECK_OK(sluice_set_tag_limit(0, "a", 12 * MIB));
    CHECK_OK(sluice_set_tag("a"));
    void *ptr = NULL;
    capture c = capture_begin(s, 0);
    CHECK_FAILS(sluice_alloc(&ptr, 8 * MIB, 0, s.handle), SLUICE_OUT_OF_MEMORY, "tag");
    graph_destroy(capture_end(c));
    unload_model(loaded, s);
}

TEST(ending_a_tag_spares_its_graph, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("a"));
    buffer older = buffer_alloc(4 * MIB, s);
    capture c = capture_begin(s, 0);
    scratch(8 * MIB, s);
    buffer_free(older, s);
    CHECK_OK(sluice_end_tag("a", NULL, NULL));
    graph g = capture_end(c);
    CHECK_OK(sluice_set_tag(NULL));
    CHECK_OK(sluice_end_tag("a", NULL, NULL));
    graph_replay_in_a_crowd(g, s);
    scratch(KIB, s);
    graph_destroy(g);
    let_time_pass(1000);
    CHECK_EQ(stats_of_tag("a").held, 0);
}

TEST(a_graph_replays_after_a_resume, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    const char *tags[] = {"a", NULL};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        model loaded = load_model(tags[i], s);
        CHECK_OK(sluice_pause(tags[i], 0));
        CHECK_EQ(sim()->sluice_sim_held(0), 0);
        if (tags[i])
            scratch(CARD, s);
        CHECK_OK(sluice_resume(tags[i]));
        buffer_check(loaded.output, s);
        graph_replay_in_a_crowd(loaded.graph, s);
        unload_model(loaded, s);
    }
}

TEST(a_graph_replays_after_its_contents_were_discarded, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("a"));
    sluice_graph_pool pool = pool_create();
    CHECK_OK(sluice_set_tag(NULL));
    graph g = graph_with_scratch(40 * MIB, s, pool);
    hold(s);
    graph_launch(g, s);
    CHECK_OK(sluice_pause("a", SLUICE_DISCARD));
    CHECK_EQ(sim()->sluice_sim_held(0), 0);

    void *ptr = NULL;
    CHECK_FAILS(sluice_graph_pool_alloc(&ptr, MIB, pool, s.handle), SLUICE_INVALID_STATE, "paused");
    CHECK_FAILS(sluice_graph_pool_restore(pool, NULL, 0, s.handle), SLUICE_INVALID_STATE, "paused");
    buffer in_the_way = buffer_alloc(40 * MIB, s);
    CHECK_FAILS(sluice_resume("a"), SLUICE_OUT_OF_MEMORY, "");
    buffer_free(in_the_way, s);
    CHECK_OK(sluice_resume("a"));
    graph_replay_in_a_crowd(g, s);
    graph_destroy(g);
    pool_release(pool);
}

TEST(a_graph_that_dies_while_paused_needs_no_room_to_resume, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    model loaded = load_model("a", s);
    CHECK_OK(sluice_pause("a", 0));
    graph_destroy(loaded.graph);
    buffer other = buffer_alloc(48 * MIB, s);
    CHECK_OK(sluice_resume("a"));
    buffer_free(other, s);
    loaded.graph = (graph){0};
    unload_model(loaded, s);
}

TEST(pausing_one_model_leaves_anothers_graph_running, .card = 96 * MIB, .backends = VMM) {
    stream s = stream_create();
    model paused = load_model("a", s);
    model active = load_model("b", s);
    CHECK_OK(sluice_pause("a", 0));
    graph_replay_in_a_crowd(active.graph, s);
    capture c = capture_begin(s, 0);
    CHECK_OK(sluice_resume("a"));
    buffer_check(paused.weights, s);
    graph g = capture_end(c);
    graph_replay(g, s);
    graph_destroy(g);
    unload_model(paused, s);
    unload_model(active, s);
}

TEST(pausing_is_refused_during_a_capture, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    capture c = capture_begin(s, 0);
    scratch(8 * MIB, s);
    CHECK_FAILS(sluice_pause(NULL, 0), SLUICE_INVALID_STATE, "capture");
    scratch(KIB, stream_create());
    CHECK_FAILS(sluice_pause(NULL, SLUICE_DISCARD), SLUICE_INVALID_STATE, "capture");
    graph g = capture_end(c);
    scratch(KIB, s); /* shows that the capture is over */
    CHECK_OK(sluice_pause(NULL, 0));
    CHECK_OK(sluice_resume(NULL));
    graph_replay(g, s);
    graph_destroy(g);
}

TEST(pausing_is_refused_during_an_unseen_capture_on_a_blocking_stream, .card = CARD,
     .backends = VMM, .streams = UNATTACHED) {
    stream s = blocking_stream_create();
    scratch(8 * MIB, s);
    capture c = capture_begin(s, 0);
    CHECK_FAILS(sluice_pause(NULL, 0), SLUICE_INVALID_STATE, "capture");
    graph_destroy(capture_end(c));
}

TEST(a_pause_may_follow_the_death_of_an_unannounced_graph, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    graph_destroy(graph_with_scratch(8 * MIB, stream_create(), 0));
    CHECK_OK(sluice_pause(NULL, 0));
    CHECK_OK(sluice_resume(NULL));
    CHECK_EQ(stats_now().held, 0);
}
