/* Memory from before a capture: blocks that it frees or records, and free pages that it takes. */
#include "capturing.h"

TEST(an_older_block_freed_in_a_capture_lasts_for_every_replay, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    buffer large = buffer_alloc(8 * MIB, s);
    buffer small = buffer_alloc(KIB, s);
    capture c = capture_begin(s, 0);
    buffer_free(large, s);
    buffer_free(small, s);
    scratch(8 * MIB, s);
    scratch(KIB, s);
    graph g = capture_end(c);
    CHECK_EQ(stats_now().in_use, 0);
    for (int i = 0; i < 2; i++) {
        scratch(KIB, s);
        graph_replay_in_a_crowd(g, s);
    }
    graph_destroy(g);
    CHECK_EQ(held_after_trim(0), 0);
}

TEST(an_older_block_recorded_in_a_capture_lasts_for_every_replay, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    for (size_t size = KIB; size <= 8 * MIB; size *= 8192) {
        buffer older = buffer_alloc(size, s);
        capture c = capture_begin(s, 0);
        buffer_check(older, s);
        CHECK_OK(sluice_record_stream(older.ptr, s.handle));
        graph g = capture_end(c);
        buffer_free(older, s);
        CHECK(!buffers_overlap(scratch(size, s), older), "the graph still reads it");
        graph_replay_in_a_crowd(g, s);
        graph_destroy(g);
        CHECK_EQ(held_after_trim(0), 0);
    }
}

TEST(a_block_recorded_in_two_graphs_outlasts_both, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    buffer weights = buffer_alloc(8 * MIB, s);
    graph graphs[2];
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        capture c = capture_begin(s, 0);
        buffer_check(weights, s);
        CHECK_OK(sluice_record_stream(weights.ptr, s.handle));
        graphs[i] = capture_end(c);
    }
    buffer_free(weights, s);
    graph_destroy(graphs[1]);
    graph_replay_in_a_crowd(graphs[0], s);
    graph_destroy(graphs[0]);
}

TEST(one_graphs_output_freed_in_another_outlasts_both, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    for (int survivor = 0; survivor < 2; survivor++) {
        capture c = capture_begin(s, 0);
        buffer output = buffer_alloc(8 * MIB, s);
        graph graphs[2] = {capture_end(c)};
        graph_replay(graphs[0], s);
        graphs[1] = graph_that_frees(output, s, 0);
        graph_destroy(graphs[1 - survivor]);
        graph_replay_in_a_crowd(graphs[survivor], s);
        graph_destroy(graphs[survivor]);
        CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    }
}

/* Leaves a block that only held work on `s` still uses. */
static ticket free_behind_a_hold_in_a_dead_graph(stream s) {
    buffer older = buffer_alloc(40 * MIB, s);
    ticket held = hold(s);
    buffer_check(older, s);
    graph_destroy(graph_that_frees(older, s, 0));
    return held;
}

static void check_that_it_returns_only_after(ticket held) {
    let_time_pass(3000);
    CHECK_LE(40 * MIB, held_after_trim(0));
    go(held);
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
}

TEST(work_from_before_the_capture_outlasts_the_graph, .card = CARD, .backends = BOTH,
     .settings = "idle=1s") {
    check_that_it_returns_only_after(free_behind_a_hold_in_a_dead_graph(stream_create()));
}

TEST(work_from_before_the_capture_outlasts_its_stream, .card = CARD, .backends = BOTH,
     .settings = "idle=1s") {
    stream s = stream_create();
    ticket held = free_behind_a_hold_in_a_dead_graph(s);
    stream_destroy(s);
    check_that_it_returns_only_after(held);
}

static void recycle_the_handle_after_the_capture(void) {
    stream s = stream_create();
    ticket held = free_behind_a_hold_in_a_dead_graph(s);
    stream_destroy(s);
    stream heir = stream_create();
    CHECK(heir.handle == s.handle, "the handle was not recycled");
    scratch(8 * MIB, heir);
    check_that_it_returns_only_after(held);
}

TEST(a_recycled_handle_does_not_vouch_for_the_old_stream, .card = CARD, .backends = BOTH) {
    recycle_the_handle_after_the_capture();
}

TEST(a_recycled_handle_does_not_vouch_without_stream_ids, .card = CARD, .backends = BOTH,
     .simulator = "version=11.4") {
    recycle_the_handle_after_the_capture();
}

TEST(the_old_stream_does_not_vouch_for_a_recycled_handle, .card = CARD, .backends = BOTH) {
    stream first = stream_create();
    buffer older = buffer_alloc(40 * MIB, first);
    scratch(KIB, first);
    stream_finish(first);
    stream_destroy(first);
    stream heir = stream_create();
    CHECK(heir.handle == first.handle, "the handle was not recycled");
    ticket held = hold(heir);
    buffer_check(older, heir);
    graph_destroy(graph_that_frees(older, heir, 0));
    check_that_it_returns_only_after(held);
}

TEST(a_branchs_work_from_before_the_capture_is_covered, .card = CARD, .backends = BOTH) {
    stream trunk = stream_create();
    stream branch = stream_create();
    buffer older = buffer_alloc(40 * MIB, trunk);
    stream_follow(branch, trunk);
    ticket held = hold(branch);
    buffer_check(older, branch);
    capture c = capture_begin(trunk, 0);
    stream_follow(branch, trunk);
    CHECK_OK(sluice_record_stream(older.ptr, branch.handle));
    stream_follow(trunk, branch);
    graph_destroy(capture_end(c));
    buffer_free(older, trunk);
    check_that_it_returns_only_after(held);
}

TEST(a_stream_recorded_before_the_capture_is_covered, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    stream reader = stream_create();
    buffer older = buffer_alloc(40 * MIB, s);
    stream_follow(reader, s);
    ticket held = hold(reader);
    buffer_check(older, reader);
    CHECK_OK(sluice_record_stream(older.ptr, reader.handle));
    graph_destroy(graph_that_frees(older, s, 0));
    check_that_it_returns_only_after(held);
}

TEST(an_older_block_serves_its_stream_again_once_the_graph_dies, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    free_behind_a_hold_in_a_dead_graph(s);
    scratch(40 * MIB, s);
}

TEST(an_older_block_returns_unasked_after_an_announced_capture, .card = CARD, .backends = BOTH,
     .streams = ATTACHED, .settings = "idle=1s") {
    stream s = stream_create();
    graph g = graph_that_frees(buffer_alloc(8 * MIB, s), s, 0);
    graph_replay(g, s);
    let_time_pass(5000);
    CHECK_LE(8 * MIB, sim()->sluice_sim_held(0));
    graph_destroy(g);
    let_time_pass(2000);
    CHECK_EQ(sim()->sluice_sim_held(0), 0);
}

TEST(a_capture_passes_over_pending_memory, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    stream other = stream_create();
    hold(s);
    hold(other);
    scratch(8 * MIB, s);
    scratch(8 * MIB, other);
    scratch(KIB, s);
    capture c = capture_begin(s, 0);
    scratch(8 * MIB, s);
    scratch(KIB, s);
    graph g = capture_end(c);
    graph_replay(g, stream_create());
    CHECK_EQ(stats_now().host_waits, 0);
    graph_destroy(g);
}

TEST(a_capture_waits_on_the_host_for_the_only_memory, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    stream holders[] = {s, stream_create()};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        hold(holders[i]);
        scratch(48 * MIB, holders[i]);
        graph g = graph_with_scratch(48 * MIB, s, 0);
        CHECK_EQ(stats_now().host_waits, i + 1);
        graph_replay(g, stream_create());
        graph_destroy(g);
    }
}

/* Its handle may mean another stream by the next call, so that call proves nothing. */
TEST(an_older_block_of_a_stream_first_met_in_its_capture_returns_on_a_waiting_trim, .card = CARD,
     .backends = VMM) {
    stream loader = stream_create();
    buffer older = buffer_alloc(40 * MIB, loader);
    stream_finish(loader);
    stream s = stream_create(); /* unattached, Sluice first meets it in the capture */
    graph_destroy(graph_that_frees(older, s, 0));
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    scratch(40 * MIB, s);
}

TEST(a_request_waits_for_an_older_block_whose_stream_is_gone, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    graph_destroy(graph_that_frees(buffer_alloc(40 * MIB, s), s, 0));
    stream_destroy(s);
    scratch(40 * MIB, stream_create());
    CHECK_EQ(stats_now().host_waits, 1);
}

TEST(thousands_of_graphs_free_older_blocks_on_throwaway_streams, .card = CARD, .backends = VMM) {
    for (int i = 0; i < 2000; i++) {
        stream s = stream_create();
        graph g = graph_that_frees(buffer_alloc(KIB, s), s, 0);
        graph_replay(g, s);
        graph_destroy(g);
        stream_destroy(s);
    }
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
}

TEST(an_ended_tag_keeps_a_graphs_older_block_through_a_pause, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("input"));
    buffer older = buffer_alloc(8 * MIB, s);
    CHECK_OK(sluice_set_tag(NULL));
    graph g = graph_that_frees(older, s, 0);
    CHECK_OK(sluice_end_capture(0, s.handle));
    CHECK_OK(sluice_end_tag("input", NULL, NULL));
    CHECK_OK(sluice_pause(NULL, 0));
    CHECK_OK(sluice_resume(NULL));
    graph_replay(g, s);
    graph_destroy(g);
}

TEST(the_wait_for_an_older_block_leaves_an_unseen_capture_intact, .card = CARD, .backends = BOTH,
     .streams = UNATTACHED) {
    stream s = stream_create();
    hold(s);
    graph_destroy(graph_that_frees(buffer_alloc(40 * MIB, s), s, 0));
    stream_destroy(s);
    capture unseen = capture_begin(stream_create(), 0);
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    graph_destroy(capture_end(unseen));
}

TEST(an_older_block_from_another_devices_stream_returns_too, .card = CARD, .backends = VMM,
     .simulator = "devices=2", .streams = UNATTACHED) {
    stream s = stream_create();
    buffer older = {.size = 8 * MIB};
    CHECK_OK(sluice_alloc(&older.ptr, older.size, 0, stream_create_on(1, false).handle));
    buffer_fill(older, s);
    graph_destroy(graph_that_frees(older, s, 0));
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
}
