/* The stronger contracts beside and within captures. */
#include "routes.h"

/* Sluice is not told, and no call is made on the stream. */
static capture begin_unseen_capture(void) {
    return capture_begin_in_mode(stream_create_on(0, false), 0, CU_STREAM_CAPTURE_MODE_RELAXED);
}

TEST(nothing_ruins_an_unseen_capture, .card = CARD, .backends = VMM, .settings = "idle=1s") {
    const stream owners[] = {stream_create(), stream_create()};
    CHECK_OK(sluice_set_tag("model"));
    capture open = begin_unseen_capture();
    for (size_t turn = 0; turn < 4; turn++)
        free_silently(block_alloc_under(CUPY, 48 * MIB, owners[turn % 2]));
    free_silently(block_alloc_under(SLUICE_DEVICE_ORDERED, 48 * MIB, owners[0]));
    await_held(0);
    free_silently(block_alloc_under(CUPY, 8 * MIB, owners[0]));
    CHECK_EQ(trim(SLUICE_WAIT), 8 * MIB);
    block_alloc(MIB, owners[0]);
    CHECK_OK(sluice_pause("model", 0));
    CHECK_OK(sluice_resume("model"));
    graph_destroy(capture_end(open));
}

TEST(a_block_freed_in_an_unannounced_capture_comes_back, .card = CARD, .backends = BOTH,
     .settings = "idle=1s", .streams = UNATTACHED) {
    stream s = stream_create();
    graph_destroy(graph_that_frees(buffer_alloc(32 * MIB, s), s, 0));
    stream_destroy(s);
    await_held(0);
}

static graph graph_with_owned_scratch(stream s, sluice_graph_pool pool, buffer *used) {
    capture open = capture_begin(s, pool);
    *used = buffer_under(PYTORCH, 8 * MIB, s);
    buffer_free(*used, s);
    return capture_end(open);
}

static void keep_scratch_with_its_stream(void) {
    const stream origins[] = {stream_create(), stream_create()};
    sluice_graph_pool pool = pool_create();
    buffer used[3];
    graph graphs[COUNT_OF(used)];
    for (size_t i = 0; i < COUNT_OF(used); i++) {
        graphs[i] = graph_with_owned_scratch(origins[i % 2], pool, &used[i]);
        trim(SLUICE_WAIT); /* so all of it has finished */
    }
    CHECK(!buffers_overlap(used[0], used[1]), "the graphs may run in any order");
    CHECK(used[2].ptr == used[0].ptr, "one stream's graphs share their scratch");
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        graph_destroy(graphs[i]);
    pool_release(pool);
    await_empty_pool();
}

TEST(scratch_stays_with_its_stream, .card = CARD, .backends = BOTH, .gpu = VMM) {
    keep_scratch_with_its_stream();
}

TEST(scratch_stays_with_its_stream_under_deterministic, .card = CARD, .backends = BOTH,
     .settings = "deterministic=true") {
    keep_scratch_with_its_stream();
}

TEST(an_attached_stream_need_not_announce, .card = CARD, .backends = BOTH, .streams = ATTACHED) {
    stream s = stream_create();
    free_silently(block_alloc_under(PYTORCH, 8 * MIB, s)); /* so that a hit is at hand */
    capture open = {s, .announced = false};
    CUDA(cuStreamBeginCapture_v2, (s.handle, CU_STREAM_CAPTURE_MODE_RELAXED));
    buffer_free(buffer_under(PYTORCH, 8 * MIB, s), s);
    graph made = capture_end(open);
    trim(SLUICE_WAIT);
    graph_replay_in_a_crowd(made, s);
    graph_destroy(made);
}

TEST(a_restored_block_keeps_its_contract, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    sluice_graph_pool pool = pool_create();
    capture open = capture_begin(s, pool);
    buffer output = buffer_under(PYTORCH, 8 * MIB, s);
    graph first = capture_end(open);
    sluice_saved_block saved = {output.ptr, output.size};
    buffer_drop(output, s);
    for (int round = 0; round < 2; round++) {
        CHECK_OK(sluice_graph_pool_restore(pool, &saved, 1, NULL));
        CHECK_OK(round ? sluice_graph_pool_restore(pool, NULL, 0, NULL)
                       : STEP(NEVER_CALLS_DRIVER, sluice_free(output.ptr, s.handle)));
    }
    buffer used;
    graph_destroy(graph_with_owned_scratch(s, pool, &used));
    CHECK(used.ptr == output.ptr, "it is its stream's again");
    graph_destroy(first);
    pool_release(pool);
}

static buffer from_pool(sluice_contract contract, sluice_graph_pool pool, stream s) {
    buffer b = {.size = 8 * MIB, .pattern = 5};
    CHECK_OK(sluice_alloc_under(&b.ptr, b.size, 0, s.handle, contract, NULL, pool));
    buffer_fill(b, s);
    return b;
}

TEST(a_pool_with_no_graph_can_be_restored, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    for (sluice_contract contract = SLUICE_DEVICE_ORDERED; contract <= PYTORCH; contract++) {
        sluice_graph_pool pool = pool_create();
        sluice_saved_block saved = {from_pool(contract, pool, s).ptr, 8 * MIB};
        for (size_t count = 0; count < 3; count++) {
            CHECK_OK(sluice_graph_pool_restore(pool, &saved, count % 2, s.handle));
            CHECK_EQ(pool_live_count(pool), count % 2);
        }
        pool_release(pool);
    }
}

TEST(a_restore_keeps_what_was_recorded, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    stream reader = stream_create();
    sluice_graph_pool pool = pool_create();
    buffer read = from_pool(PYTORCH, pool, s);
    stream_follow(reader, s);
    hold(reader);
    buffer_check(read, reader);
    CHECK_OK(sluice_record_stream(read.ptr, reader.handle));
    CHECK_OK(sluice_graph_pool_restore(pool, NULL, 0, stream_create().handle));
    buffer next = from_pool(PYTORCH, pool, s);
    CHECK(!buffers_overlap(read, next), "it is still read");
    buffer_free(next, s);
    pool_release(pool);
}

TEST(a_noticed_capture_counts_under_its_clients_tag, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    buffer older = buffer_under(CUPY, KIB, s);
    capture open = capture_begin(s, 0);
    CHECK_OK(sluice_notice_capture(0, s.handle));
    void *output = NULL;
    CHECK_OK(sluice_alloc_under(&output, MIB, 0, s.handle, CUPY, "cupy", 0));
    graph_destroy(capture_end(open));
    sluice_stats tagged = {.size = sizeof tagged};
    CHECK_OK(sluice_get_tag_stats(0, "cupy", &tagged));
    CHECK_EQ(tagged.in_use, MIB);
    CHECK_OK(sluice_free(output, s.handle));
    buffer_free(older, s);
}

/* ---- A workspace that is freed while a graph still uses it ---- */

typedef enum sign { BY_ITS_POOL, BY_AN_ALLOCATION, BY_A_NOTICE, SIGNS } sign;

static graph graph_on_a_dropped_workspace(size_t size, stream s, sluice_graph_pool pool, sign how) {
    buffer workspace = buffer_under(PYTORCH, size, s);
    capture open = capture_begin(s, pool);
    if (how == BY_AN_ALLOCATION)
        buffer_free(buffer_under(PYTORCH, KIB, s), s);
    if (how == BY_A_NOTICE)
        CHECK_OK(sluice_notice_capture(0, s.handle));
    buffer_fill(workspace, s);
    graph made = capture_end(open);
    buffer_drop(workspace, s);
    return made;
}

TEST(an_older_block_is_kept_while_the_graph_lives, .card = 256 * MIB, .backends = BOTH,
     .gpu = VMM) {
    stream s = stream_create();
    stream other = stream_create();
    for (int round = 0; round < 2 * SIGNS; round++) {
        sign how = (sign)(round % SIGNS);
        size_t size = round < SIGNS ? 32 * MIB : 4 * KIB;
        sluice_graph_pool pool = how == BY_ITS_POOL ? pool_create() : 0;
        graph made = graph_on_a_dropped_workspace(size, s, pool, how);
        trim(SLUICE_WAIT);
        buffer victim = buffer_under(PYTORCH, size, other);
        stream_follow(s, other);
        graph_replay(made, s);
        buffer_free(victim, other);
        graph_destroy(made);
        if (pool)
            pool_release(pool);
        await_empty_pool();
    }
}

TEST(a_graph_on_another_stream_keeps_the_output_of_an_unnamed_pool, .card = CARD,
     .backends = BOTH) {
    stream one = stream_create();
    stream other = stream_create();
    capture open = capture_begin(one, 0);
    buffer output = buffer_under(PYTORCH, 8 * MIB, one);
    graph first = capture_end(open);
    open = capture_begin(other, 0);
    CHECK_OK(sluice_notice_capture(0, other.handle));
    buffer_check(output, other);
    graph second = capture_end(open);
    graph_replay(first, one);
    buffer_drop(output, one);
    graph_destroy(first);
    CHECK_LE(8 * MIB, held_after_trim(SLUICE_WAIT));
    graph_replay(second, other);
    graph_destroy(second);
    await_empty_pool();
}

TEST(an_old_driver_keeps_older_blocks_until_they_are_needed, .card = CARD, .backends = BOTH,
     .simulator = "version=11.2") {
    stream s = stream_create();
    const size_t sizes[] = {16 * MIB, 24 * MIB};
    graph graphs[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        graphs[i] = graph_on_a_dropped_workspace(sizes[i], s, 0, BY_A_NOTICE);
    CHECK_LE(40 * MIB, held_after_trim(SLUICE_WAIT));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        graph_replay(graphs[i], s);
        graph_destroy(graphs[i]);
    }
    free_silently(block_alloc_under(PYTORCH, 60 * MIB, s));
    CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
}

TEST(a_workspace_outlives_the_pool_that_it_came_from, .card = 256 * MIB, .backends = BOTH) {
    stream s = stream_create();
    sluice_graph_pool first_pool = pool_create();
    capture open = capture_begin(s, first_pool);
    buffer workspace = buffer_under(PYTORCH, 32 * MIB, s);
    buffer_under(PYTORCH, KIB, s);
    graph first = capture_end(open);
    open = capture_begin(s, 0);
    CHECK_OK(sluice_notice_capture(0, s.handle));
    buffer_fill(workspace, s);
    graph second = capture_end(open);
    buffer_drop(workspace, s);
    CHECK_OK(sluice_graph_pool_restore(first_pool, NULL, 0, s.handle));
    graph_destroy(first);
    pool_release(first_pool);
    CHECK_LE(32 * MIB, held_after_trim(SLUICE_WAIT));
    graph_replay(second, s);
    graph_destroy(second);
}

TEST(a_stream_gives_up_its_own_kept_blocks_first, .card = CARD, .backends = BOTH) {
    stream one = stream_create();
    stream other = stream_create();
    graph spared = graph_on_a_dropped_workspace(32 * MIB, one, 0, BY_A_NOTICE);
    graph robbed = graph_on_a_dropped_workspace(24 * MIB, other, 0, BY_A_NOTICE);
    block_alloc_under(PYTORCH, 24 * MIB, other);
    trim(SLUICE_WAIT);
    graph_replay(spared, one);
    graph_destroy(spared);
    graph_destroy(robbed);
}

TEST(a_checked_block_follows_an_unchecked_one, .card = CARD, .backends = BOTH, .bare = true,
     .settings = "check=true") {
    test_begin();
    stream legacy = stream_default(0);
    capture open =
        capture_begin_in_mode(blocking_stream_create(), 0, CU_STREAM_CAPTURE_MODE_RELAXED);
    buffer unchecked = {.size = 4 * MIB};
    CHECK_OK(sluice_alloc_under(&unchecked.ptr, unchecked.size, 0, NULL, PYTORCH, NULL, 0));
    graph_destroy(capture_end(open));
    hold(legacy);
    buffer_fill(unchecked, legacy);
    buffer_drop(unchecked, legacy);
    CHECK_OK(sluice_free(buffer_under(PYTORCH, 2 * MIB, legacy).ptr, NULL));
    test_end();
}

TEST(a_kept_block_is_given_up_only_if_that_may_help, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    block_alloc(8 * MIB, s);
    graph made = graph_on_a_dropped_workspace(32 * MIB, s, 0, BY_A_NOTICE);
    block_does_not_fit(60 * MIB, s, "");
    trim(SLUICE_WAIT);
    stream launcher = stream_create();
    stream_follow(launcher, s);
    hold(launcher);
    graph_launch(made, launcher);
    block_alloc_under(PYTORCH, 48 * MIB, s); /* behind that launch, or the checker objects */
    graph_destroy(made);
}
