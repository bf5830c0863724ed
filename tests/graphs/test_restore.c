/* Saving a graph pool and rolling it back, as PyTorch's trees of graphs do. */
#include "capturing.h"

typedef struct layout {
    sluice_saved_block blocks[8];
    size_t count;
} layout;

static layout save(sluice_graph_pool pool) {
    layout saved = {0};
    CHECK_OK(sluice_graph_pool_save(pool, saved.blocks, COUNT_OF(saved.blocks), &saved.count));
    CHECK_LE(saved.count, COUNT_OF(saved.blocks));
    return saved;
}

static void check_layout(sluice_graph_pool pool, const layout *expected) {
    layout now = save(pool);
    CHECK_EQ(now.count, expected->count);
    for (size_t i = 0; i < now.count; i++) {
        CHECK(now.blocks[i].ptr == expected->blocks[i].ptr, "block %zu is elsewhere", i);
        CHECK_EQ(now.blocks[i].size, expected->blocks[i].size);
    }
}

static void restore(sluice_graph_pool pool, const layout *saved, stream s) {
    CHECK_OK(
        STEP(NEVER_WAITS, sluice_graph_pool_restore(pool, saved->blocks, saved->count, s.handle)));
    check_layout(pool, saved);
}

/* A capture takes only finished memory, and a real GPU needs a moment to pass the fence that the
 * announcement records. */
static capture begin_when_idle(stream s, sluice_graph_pool pool) {
    CHECK_OK(sluice_begin_capture(0, s.handle, pool));
    stream_finish(s);
    CUDA(cuStreamBeginCapture_v2, (s.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return (capture){s, .announced = true};
}

/* A graph with a large and a small output, and the pool as it was at the end of the capture. */
typedef struct root {
    sluice_graph_pool pool;
    graph graph;
    buffer large, small;
    layout saved;
} root;

static root record_root(stream s) {
    root made = {.pool = pool_create()};
    buffer_free(buffer_alloc_from(made.pool, 8 * MIB, s), s); /* the warm-up */
    capture c = begin_when_idle(s, made.pool);
    buffer temporary = buffer_alloc(8 * MIB, s);
    made.large = buffer_alloc(8 * MIB, s);
    made.small = buffer_alloc(1000, s);
    buffer_free(temporary, s);
    made.graph = capture_end(c);
    made.saved = save(made.pool);
    CHECK_EQ(made.saved.count, 2);
    graph_replay(made.graph, s);
    return made;
}

static void end_root(const root *ended, stream s) {
    restore(ended->pool, &(layout){0}, s);
    CHECK_EQ(stats_now().in_use, 0);
    card_finish();
    graph_destroy(ended->graph);
    pool_release(ended->pool);
    await_empty_pool();
}

/* Its output is filled before the inputs are checked, so that an overlap shows. */
static graph record_child(const root *parent, size_t size, buffer *output, stream s) {
    capture c = begin_when_idle(s, parent->pool);
    *output = buffer_alloc(size, s);
    buffer_free(parent->large, s);
    buffer_free(parent->small, s);
    scratch(8 * MIB, s);
    return capture_end(c);
}

static void grow_a_tree(void) {
    stream s = stream_create();
    root parent = record_root(s);
    graph children[6];
    buffer outputs[COUNT_OF(children)];
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        graph_launch(parent.graph, s);
        restore(parent.pool, &parent.saved, s);
        CHECK_EQ(stats_now().in_use, 8 * MIB + 1000);
        children[i] = record_child(&parent, (8 - i) * MIB, &outputs[i], s);
        graph_replay(children[i], s);
        buffer_check(outputs[i], s);
    }
    CHECK_LE(stats_now().held, 32 * MIB);
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        graph_launch(parent.graph, s);
        graph_replay_in_a_crowd(children[i], s);
        buffer_check(outputs[i], s);
        graph_destroy(children[i]);
    }
    end_root(&parent, s);
}

TEST(siblings_are_recorded_from_one_saved_layout, .card = CARD, .backends = BOTH, .gpu = VMM,
     .streams = ATTACHED) {
    grow_a_tree();
}

TEST(siblings_are_recorded_on_an_unattached_stream, .card = CARD, .backends = BOTH,
     .streams = UNATTACHED) {
    grow_a_tree();
}

TEST(siblings_are_recorded_under_deterministic, .card = CARD, .backends = VMM,
     .settings = "deterministic=true") {
    grow_a_tree();
}

TEST(restored_blocks_are_ordinary_live_blocks, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    root parent = record_root(s);
    buffer_free(parent.large, s);
    buffer_free(parent.small, s);
    held_after_trim(SLUICE_WAIT);
    graph_launch(parent.graph, s);
    restore(parent.pool, &parent.saved, s);
    restore(parent.pool, &parent.saved, s);

    sluice_block_info info = {.size = sizeof info};
    CHECK_OK(sluice_get_block_info(parent.small.ptr, &info));
    CHECK_EQ(info.requested, 1000);
    buffer extra = buffer_alloc_from(parent.pool, 12 * MIB, s);
    restore(parent.pool, &parent.saved, s);
    CHECK_FAILS(sluice_free(extra.ptr, s.handle), SLUICE_INVALID_POINTER, "free");

    graph_destroy(parent.graph);
    pool_release(parent.pool);
    held_after_trim(SLUICE_WAIT);
    buffer_free(parent.large, s);
    buffer_free(parent.small, s);
}

TEST(a_restore_follows_the_work_on_what_it_takes_back, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    stream reader = stream_create();
    root parent = record_root(s);
    ticket reading = hold(reader);
    buffer_free(parent.large, reader);
    restore(parent.pool, &parent.saved, s);
    buffer_fill(parent.large, s);
    go(reading);
    end_root(&parent, s);
}

TEST(a_restore_follows_the_recorded_work_on_what_it_frees, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    stream reader = stream_create();
    root parent = record_root(s);
    ticket reading = hold(reader);
    buffer_check(parent.large, reader);
    CHECK_OK(sluice_record_stream(parent.large.ptr, reader.handle));
    restore(parent.pool, &(layout){0}, s);
    buffer_alloc_from(parent.pool, 16 * MIB, s);
    go(reading);
    end_root(&parent, s);
}

TEST(a_restore_does_not_free_what_a_foreign_graph_reads, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    root parent = record_root(s);
    capture c = capture_begin(s, 0);
    buffer_check(parent.large, s);
    CHECK_OK(sluice_record_stream(parent.large.ptr, s.handle));
    graph foreign = capture_end(c);
    CHECK_FAILS(sluice_graph_pool_restore(parent.pool, NULL, 0, s.handle), SLUICE_INVALID_STATE,
                "graph");
    check_layout(parent.pool, &parent.saved);
    graph_replay_in_a_crowd(foreign, s);
    graph_destroy(foreign);
    end_root(&parent, s);
}

TEST(a_restore_is_free_of_a_foreign_graph_as_soon_as_it_dies, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    root parent = record_root(s);
    graph_destroy(graph_that_frees(parent.large, s, 0));
    restore(parent.pool, &parent.saved, s);
    end_root(&parent, s);
}

TEST(save_counts_all_and_fills_what_fits_by_address, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    root parent = record_root(s);
    CHECK((uintptr_t)parent.saved.blocks[0].ptr < (uintptr_t)parent.saved.blocks[1].ptr,
          "unsorted");
    sluice_saved_block blocks[2] = {0};
    size_t count = 0;
    CHECK_OK(sluice_graph_pool_save(parent.pool, blocks, 1, &count));
    CHECK_EQ(count, 2);
    CHECK(blocks[0].ptr == parent.saved.blocks[0].ptr && !blocks[1].ptr, "one was to be filled");
    CHECK_FAILS(sluice_graph_pool_save(parent.pool, NULL, 1, &count), SLUICE_INVALID_ARGUMENT,
                "NULL");
    CHECK_FAILS(sluice_graph_pool_save(parent.pool, blocks, 2, NULL), SLUICE_INVALID_ARGUMENT,
                "NULL");
    end_root(&parent, s);
}

TEST(a_bad_layout_changes_nothing, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    root parent = record_root(s);
    buffer ordinary = buffer_alloc(2 * MIB, s);
    char *large = parent.large.ptr;
    const layout bad[] = {{{{ordinary.ptr, ordinary.size}}, 1},
                          {{{NULL, KIB}}, 1},
                          {{{large, 0}}, 1},
                          {{{large + 4, KIB}}, 1},
                          {{{large, GIB}}, 1},
                          {{{large, SIZE_MAX}}, 1},
                          {{{large, KIB}, {large, KIB}}, 2},
                          {{{large + 512, KIB}, {large, 513}}, 2},
                          {{{large, KIB}}, SIZE_MAX}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECK_FAILS(sluice_graph_pool_restore(parent.pool, bad[i].blocks, bad[i].count, s.handle),
                    SLUICE_INVALID_ARGUMENT, "block");
        check_layout(parent.pool, &parent.saved);
    }
    CHECK_FAILS(sluice_graph_pool_restore(parent.pool, NULL, 1, s.handle), SLUICE_INVALID_ARGUMENT,
                "NULL");
    buffer_check(parent.large, s);
    buffer_free(ordinary, s);
    end_root(&parent, s);
}

TEST(a_layout_whose_memory_has_gone_is_refused, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    root parent = record_root(s);
    restore(parent.pool, &(layout){0}, s);
    graph_destroy(parent.graph);
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    CHECK_FAILS(
        sluice_graph_pool_restore(parent.pool, parent.saved.blocks, parent.saved.count, s.handle),
        SLUICE_INVALID_ARGUMENT, "does not lie");
    pool_release(parent.pool);
}

TEST(a_restore_is_refused_in_a_capture, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    root parent = record_root(s);
    sluice_graph_pool pools[] = {parent.pool, 0};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        capture c = capture_begin(s, pools[i]);
        CHECK_FAILS(sluice_graph_pool_restore(parent.pool, NULL, 0, s.handle), SLUICE_INVALID_STATE,
                    "captur");
        check_layout(parent.pool, &parent.saved);
        graph_destroy(capture_end(c));
    }
    end_root(&parent, s);
}

TEST(a_restore_keeps_the_tags_counters, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("model"));
    root parent = record_root(s);
    CHECK_OK(sluice_set_tag(NULL));
    sluice_stats stats = {.size = sizeof stats};
    restore(parent.pool, &(layout){0}, s);
    CHECK_OK(sluice_get_tag_stats(0, "model", &stats));
    CHECK_EQ(stats.in_use, 0);
    restore(parent.pool, &parent.saved, s);
    CHECK_OK(sluice_get_tag_stats(0, "model", &stats));
    CHECK_EQ(stats.in_use, 8 * MIB + 1000);
    end_root(&parent, s);
}

TEST(a_graph_that_made_no_call_keeps_its_pools_memory, .card = CARD, .backends = BOTH) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    buffer input = buffer_alloc_from(pool, 8 * MIB, s);
    capture c = capture_begin(s, pool);
    buffer_fill(input, s);
    buffer_check(input, s);
    graph g = capture_end(c);
    buffer_drop(input, s);
    CHECK_LE(input.size, held_after_trim(SLUICE_WAIT));
    graph_replay_in_a_crowd(g, s);
    CHECK_OK(
        sluice_graph_pool_restore(pool, &(sluice_saved_block){input.ptr, input.size}, 1, s.handle));
    buffer_free(input, s);

    graph_launch(g, s);
    graph_destroy(g);
    pool_release(pool);
    await_empty_pool();
}

TEST(releasing_such_a_pool_spares_a_capture_that_sluice_has_not_seen, .card = CARD,
     .backends = BOTH, .streams = UNATTACHED) {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    buffer input = buffer_alloc_from(pool, 8 * MIB, s);
    capture c = capture_begin(s, pool);
    buffer_fill(input, s);
    graph_destroy(capture_end(c));
    buffer_drop(input, s);

    capture unseen = capture_begin(stream_create(), 0);
    pool_release(pool);
    graph_destroy(capture_end(unseen));
    await_empty_pool();
}

TEST(such_a_pool_may_be_released_during_a_capture, .card = CARD, .backends = BOTH,
     .simulator = "") {
    sluice_graph_pool pool = pool_create();
    stream s = stream_create();
    stream player = stream_create();
    buffer input = buffer_alloc_from(pool, 40 * MIB, s);
    capture c = capture_begin(s, pool);
    buffer_fill(input, s);
    graph g = capture_end(c);
    buffer_drop(input, s);
    stream_follow(player, s);
    hold(player);
    graph_launch(g, player);
    graph_destroy(g);

    c = capture_begin(s, pool_create());
    pool_release(pool);
    graph_destroy(capture_end(c));
    CHECK_LE(input.size, held_after_trim(0));
    CHECK(stream_is_held_up(player), "nothing should have waited for the replay yet");
    scratch(40 * MIB, s); /* fits only where the input was */
}
