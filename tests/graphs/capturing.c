#include "capturing.h"

#include <stdatomic.h>
#include <time.h>

enum { POLL_MILLISECONDS = 50, MOST_POLLS = 100, LARGEST_CROWD = 64 };

void buffer_fill(buffer b, stream s) {
    CUDA(cuMemsetD32Async, ((uintptr_t)b.ptr, b.pattern, b.size / sizeof b.pattern, s.handle));
}

static buffer filled(void *ptr, size_t size, stream s) {
    static _Atomic uint32_t patterns_used;
    buffer b = {ptr, size, ++patterns_used * 0x85ebca6bU};
    buffer_fill(b, s);
    return b;
}

buffer buffer_alloc(size_t size, stream s) {
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, size, s.device, s.handle));
    return filled(ptr, size, s);
}

buffer buffer_alloc_from(sluice_graph_pool pool, size_t size, stream s) {
    void *ptr = NULL;
    CHECK_OK(sluice_graph_pool_alloc(&ptr, size, pool, s.handle));
    return filled(ptr, size, s);
}

void buffer_check(buffer b, stream s) {
    card_check_words(s.device, b.ptr, b.size / sizeof b.pattern, b.pattern, s.handle);
}

void buffer_drop(buffer b, stream s) {
    CHECK_OK(STEP(NEVER_WAITS, sluice_free(b.ptr, s.handle)));
}

void buffer_free(buffer b, stream s) {
    buffer_check(b, s);
    buffer_drop(b, s);
}

buffer scratch(size_t size, stream s) {
    buffer b = buffer_alloc(size, s);
    buffer_free(b, s);
    return b;
}

bool buffers_overlap(buffer a, buffer b) {
    return (uintptr_t)a.ptr < (uintptr_t)b.ptr + b.size &&
           (uintptr_t)b.ptr < (uintptr_t)a.ptr + a.size;
}

capture capture_begin_in_mode(stream origin, sluice_graph_pool pool, int mode) {
    capture c = {origin, .announced = pool || origin.attached};
    if (c.announced)
        CHECK_OK(STEP(rule_for_announcing(pool),
                      sluice_begin_capture(origin.device, origin.handle, pool)));
    CUDA(cuStreamBeginCapture_v2, (origin.handle, mode));
    return c;
}

capture capture_begin(stream origin, sluice_graph_pool pool) {
    return capture_begin_in_mode(origin, pool, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

graph capture_end(capture c) {
    graph g = {0};
    CUDA(cuStreamEndCapture, (c.origin.handle, &g.nodes));
    if (c.announced)
        CHECK_OK(STEP(NEVER_WAITS, sluice_end_capture(c.origin.device, c.origin.handle)));
    CUDA(cuGraphInstantiateWithFlags, (&g.executable, g.nodes, 0));
    return g;
}

graph graph_with_scratch(size_t size, stream origin, sluice_graph_pool pool) {
    capture c = capture_begin(origin, pool);
    scratch(size, origin);
    return capture_end(c);
}

graph graph_that_frees(buffer older, stream origin, sluice_graph_pool pool) {
    capture c = capture_begin(origin, pool);
    buffer_free(older, origin);
    return capture_end(c);
}

void graph_launch(graph g, stream s) {
    CUDA(cuGraphLaunch, (g.executable, s.handle));
}

void graph_replay(graph g, stream s) {
    graph_launch(g, s);
    stream_finish(s);
}

static size_t crowd_in(buffer *crowd, stream s) {
    for (size_t count = 0; count < LARGEST_CROWD; count++) {
        void *ptr = NULL;
        sluice_status status = sluice_alloc(&ptr, 2 * MIB, s.device, s.handle);
        if (status == SLUICE_OUT_OF_MEMORY)
            return count;
        CHECK_OK(status);
        crowd[count] = filled(ptr, 2 * MIB, s);
    }
    check_failed(HERE("crowd_in"), "the card is too large for a crowd to fill");
}

void graph_replay_in_a_crowd(graph g, stream s) {
    stream other = stream_create_on(s.device, false);
    buffer crowd[LARGEST_CROWD];
    held_after_trim(0);
    size_t count = crowd_in(crowd, other);
    CHECK(count > 0, "there was no room for a crowd");
    graph_replay(g, s);
    for (size_t i = 0; i < count; i++)
        buffer_free(crowd[i], other);
    stream_finish(other);
    stream_destroy(other);
    held_after_trim(0);
}

void graph_destroy(graph g) {
    if (g.executable)
        CUDA(cuGraphExecDestroy, (g.executable));
    if (g.nodes)
        CUDA(cuGraphDestroy, (g.nodes));
}

sluice_graph_pool pool_create(void) {
    sluice_graph_pool pool = 0;
    CHECK_OK(sluice_graph_pool_create(&pool, 0));
    CHECK(pool != 0, "0 is no pool");
    return pool;
}

void pool_release(sluice_graph_pool pool) {
    CHECK_OK(sluice_graph_pool_release(pool));
}

size_t pool_live_count(sluice_graph_pool pool) {
    size_t count = SIZE_MAX;
    CHECK_OK(sluice_graph_pool_save(pool, NULL, 0, &count));
    return count;
}

stream blocking_stream_create(void) {
    stream s = {0};
    CUDA(cuStreamCreate, (&s.handle, 0));
    if (running()->streams == ATTACHED)
        stream_attach(&s);
    return s;
}

uint64_t held_after_trim(unsigned flags) {
    CHECK_OK(STEP(flags & SLUICE_WAIT ? MAY_WAIT : NEVER_WAITS, sluice_trim(0, 0, flags, NULL)));
    uint64_t held = stats_now().held;
    if (running()->simulated)
        CHECK_EQ(held, sim()->sluice_sim_held(0));
    return held;
}

void let_time_pass(unsigned milliseconds) {
    long nanoseconds = milliseconds * 1000000L;
    if (running()->simulated)
        sim()->sluice_sim_advance((uint64_t)nanoseconds);
    else
        nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
}

void await_held(uint64_t bytes) {
    for (int polls = 0; polls < MOST_POLLS && stats_now().held > bytes; polls++)
        let_time_pass(POLL_MILLISECONDS);
    CHECK_LE(stats_now().held, bytes);
}

void await_empty_pool(void) {
    int polls_left = running()->simulated ? 0 : MOST_POLLS;
    while (held_after_trim(SLUICE_WAIT) > 0 && polls_left-- > 0)
        let_time_pass(POLL_MILLISECONDS);
    CHECK_EQ(stats_now().held, 0);
}
