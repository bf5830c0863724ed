/* Graphs under `deterministic`. */
#include "capturing.h"

typedef struct run {
    bool is_slow;
    void *addresses[6];
} run;

static void place_around_a_graph(void *item) {
    run *self = item;
    stream s = stream_create();
    stream other = stream_create();
    sluice_graph_pool pool = pool_create();
    if (self->is_slow)
        hold(other);
    buffer older = buffer_alloc(8 * MIB, s);
    self->addresses[0] = scratch(8 * MIB, other).ptr;
    buffer_free(buffer_alloc_from(pool, 8 * MIB, other), other);

    capture c = capture_begin(s, pool);
    self->addresses[1] = scratch(8 * MIB, s).ptr;
    buffer_free(older, s);
    self->addresses[2] = scratch(KIB, s).ptr;
    graph g = capture_end(c);
    self->addresses[3] = scratch(8 * MIB, s).ptr;
    go_all();
    graph_replay(g, s);
    graph_destroy(g);
    self->addresses[4] = scratch(16 * MIB, s).ptr;
    self->addresses[5] = scratch(8 * MIB, other).ptr;
    pool_release(pool);
}

TEST(placement_around_a_capture_does_not_depend_on_timing, .card = 128 * MIB, .backends = BOTH,
     .settings = "deterministic=true", .bare = true) {
    run *runs = shared_memory(2 * sizeof *runs);
    runs[1].is_slow = true;
    CHECK(passes_in_child(place_around_a_graph, &runs[0]), "the quick run failed");
    CHECK(passes_in_child(place_around_a_graph, &runs[1]), "the slow run failed");
    for (size_t i = 0; i < COUNT_OF(runs->addresses); i++)
        CHECK(runs[0].addresses[i] == runs[1].addresses[i], "block %zu: %p against %p", i,
              runs[0].addresses[i], runs[1].addresses[i]);
}

TEST(deterministic_takes_a_graphs_memory_only_when_it_dies, .card = CARD, .backends = BOTH,
     .settings = "deterministic=true") {
    stream s = stream_create();
    for (int round = 0; round < 3; round++) {
        buffer older = buffer_alloc(16 * MIB, s);
        capture c = capture_begin(s, 0);
        buffer_free(older, s);
        scratch(16 * MIB, s);
        graph g = capture_end(c);
        graph_replay_in_a_crowd(g, s);
        graph_destroy(g);
        scratch(CARD, s);
        CHECK_EQ(held_after_trim(SLUICE_WAIT), 0);
    }
}

TEST(announcing_a_capture_waits_for_its_pools_frees, .card = CARD, .backends = VMM,
     .settings = "deterministic=true") {
    stream s = stream_create();
    stream other = stream_create();
    sluice_graph_pool pool = pool_create();
    hold(other);
    buffer earlier = buffer_alloc_from(pool, 8 * MIB, other);
    buffer_free(earlier, other);
    capture c = capture_begin(s, pool);
    CHECK_EQ((uintptr_t)scratch(8 * MIB, s).ptr, (uintptr_t)earlier.ptr);
    graph g = capture_end(c);
    graph_replay(g, s);
    graph_destroy(g);
    pool_release(pool);
}

TEST(a_legacy_stream_that_cannot_be_fenced_is_passed_over, .card = 256 * MIB, .backends = VMM,
     .settings = "deterministic=true", .streams = UNATTACHED) {
    stream legacy = stream_default(0);
    buffer older = buffer_alloc(4 * MIB, legacy);
    capture c = capture_begin(blocking_stream_create(), 0);
    buffer_drop(older, legacy);
    CHECK(!buffers_overlap(scratch(64 * MIB, stream_create()), older), "it was reused unfenced");
    graph_destroy(capture_end(c));
}
