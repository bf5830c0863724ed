/* Small blocks and small owners trap little, even on a card with room for large pages. */
#include "scale.h"

#include <stdio.h>

TEST(small_survivors_leave_half_the_card, AT_SCALE, .backends = VMM) {
    enum { COUNT = 1500 };
    static block transients[COUNT];
    stream s = begin_with_many_blocks();
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT; i++) {
        transients[i] = block_alloc(32 * MIB, s);
        block_alloc(MIB + random_below(&state, 2 * MIB), s);
    }
    for (size_t i = 0; i < COUNT; i++)
        block_free(transients[i]);
    block_alloc(CARD / 2, s);
}

/* It needs 26.6 GiB at first, and 18.6 at last. */
static void run_under_limit(void *limit) {
    if (*(uint64_t *)limit > 0)
        set_limit(*(uint64_t *)limit);
    stream s = begin_with_many_blocks();
    leave_survivors(800, 32 * MIB, 2 * MIB, s);
    block_alloc(17 * GIB, s);
}

TEST(more_room_does_not_fail_a_job, .card = 40 * GIB, .defaults = true, .streams = ATTACHED,
     .backends = VMM, .bare = true) {
    uint64_t limits[] = {31 * GIB, 32 * GIB, 36 * GIB, 0};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        CHECK(passes_in_child(run_under_limit, &limits[i]), "with a limit of %s (0 is none)",
              size_text(limits[i]).text);
}

TEST(a_thousand_small_tags_hold_little, AT_SCALE, .backends = VMM) {
    enum { TAGS = 1000 };
    stream s = begin_with_many_blocks();
    for (int i = 0; i < TAGS; i++) {
        char tag[32];
        snprintf(tag, sizeof tag, "adapter %d", i);
        CHECK_OK(sluice_set_tag(tag));
        block_alloc(MIB, s);
        block_alloc(4 * KIB, s);
    }
    CHECK_LE(stats_now().held, TAGS * (2 * SMALLEST_PAGE));
}

TEST(thousands_of_small_graphs_hold_little, .card = CARD, .defaults = true, .streams = UNATTACHED,
     .backends = VMM) {
    enum { GRAPHS = 3000 };
    static CUgraph graphs[GRAPHS];
    stream s = stream_create();
    for (size_t i = 0; i < GRAPHS; i++) {
        void *scratch = NULL;
        CUDA(cuStreamBeginCapture_v2, (s.handle, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        CHECK_OK(sluice_alloc(&scratch, MIB, 0, s.handle));
        CHECK_OK(sluice_free(scratch, s.handle));
        CUDA(cuStreamEndCapture, (s.handle, &graphs[i]));
    }
    CHECK_LE(stats_now().held, GRAPHS * SMALLEST_PAGE);
    for (size_t i = 0; i < GRAPHS; i++)
        CUDA(cuGraphDestroy, (graphs[i]));
}
