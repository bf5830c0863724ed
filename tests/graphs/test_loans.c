/* On plain, a reservation is one segment, and graph pools borrow from it. */
#include "capturing.h"

TEST(a_capture_borrows_for_an_aligned_block, .card = CARD, .limit = 32 * MIB, .backends = PLAIN,
     .settings = "policy=fixed") {
    stream s = stream_create();
    buffer first = buffer_alloc(512, s);
    capture c = capture_begin(s, 0);
    void *ptr = NULL;
    CHECK_OK(sluice_alloc_aligned(&ptr, 2 * MIB, 4096, 0, s.handle));
    CHECK_EQ((uintptr_t)ptr % 4096, 0);
    CHECK_OK(sluice_free(ptr, s.handle));
    graph_destroy(capture_end(c));
    buffer_free(first, s);
}

TEST(a_pending_loan_is_waited_for, .card = CARD, .limit = CARD, .backends = PLAIN,
     .settings = "policy=fixed") {
    stream s = stream_create();
    sluice_graph_pool pool = pool_create();
    buffer borrowed = buffer_alloc_from(pool, 48 * MIB, s);
    hold(s);
    buffer_free(borrowed, s);
    scratch(32 * MIB, s);
    CHECK_EQ(stats_now().held, CARD);
    pool_release(pool);
}
