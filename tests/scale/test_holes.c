/* A request that fits a hole on its owner's pages is served, whatever the pages' size. */
#include "scale.h"

enum { REQUESTS = 2000 };

/* Leaves 2 GiB of holes, none of which holds a whole page. The blocks are of one size, so that they
 * lie together wherever a size is put. */
static void punch_holes(stream s) {
    enum { COUNT = 8400 };
    static block holes[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        holes[i] = block_alloc(1536 * KIB, s);
    for (size_t i = 0; i < COUNT; i += 6)
        block_free(holes[i]);
    trim(SLUICE_WAIT);
    CHECK_LE(2 * GIB, stats_now().trapped);
}

static void check_that_holes_serve(size_t size, size_t count, stream s) {
    uint64_t held = stats_now().held;
    for (size_t i = 0; i < count; i++)
        block_alloc(size, s);
    CHECK_LE(stats_now().held, held);
}

/* The failure shows Sluice how little room there is. */
static void check_that_holes_serve_every_size(stream s) {
    sluice_expect_oom(1);
    block_does_not_fit(64 * MIB, s, "out of memory");
    check_that_holes_serve(1536 * KIB, 300, s);
    check_that_holes_serve(512 * KIB, 300, s);
    check_that_holes_serve(4 * KIB, REQUESTS, s);
}

TEST(holes_serve_once_a_neighbour_has_the_rest, AT_SCALE, .backends = VMM) {
    stream s = begin_with_many_blocks();
    punch_holes(s);
    neighbour_leaves(0);
    check_that_holes_serve_every_size(s);
}

TEST(holes_serve_under_a_lowered_limit, AT_SCALE, .backends = VMM) {
    stream s = begin_with_many_blocks();
    punch_holes(s);
    set_limit(stats_now().held);
    check_that_holes_serve_every_size(s);
}

TEST(a_tags_holes_serve_it, AT_SCALE, .backends = VMM) {
    stream s = begin_with_many_blocks();
    CHECK_OK(sluice_set_tag("model"));
    punch_holes(s);
    neighbour_leaves(0);
    check_that_holes_serve_every_size(s);
}

TEST(tiny_blocks_fit_among_survivors_that_filled_the_card, AT_SCALE, .backends = VMM) {
    stream s = begin_with_many_blocks();
    leave_survivors(CARD / (32 * MIB) - 8, 30 * MIB, 2 * MIB, s);
    neighbour_leaves(0);
    check_that_holes_serve(4 * KIB, REQUESTS, s);
}

TEST(survivors_leave_room_for_their_like_when_a_neighbour_comes, AT_SCALE, .backends = VMM) {
    stream s = begin_with_many_blocks();
    leave_survivors(200, 30 * MIB, 2 * MIB, s);
    neighbour_leaves(768 * MIB);
    block_alloc(64 * MIB, s);
    for (size_t i = 0; i < REQUESTS; i++)
        block_alloc(2 * MIB, s);
}

/* Among many holes, a miss looks only at those that the last survey found. */
TEST(the_holes_that_a_survey_found_may_go_with_their_tag, AT_SCALE, .backends = VMM) {
    enum { COUNT = 4000 };
    static block blocks[COUNT];
    stream s = begin_with_many_blocks();
    CHECK_OK(sluice_set_tag("model"));
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = block_alloc(SMALLEST_PAGE, s);
    for (size_t i = 0; i < COUNT; i += 2)
        block_free(blocks[i]);
    card_finish();
    CHECK_OK(sluice_set_tag(NULL));
    CHECK_OK(sluice_configure("slack=0"));
    block_alloc(SMALLEST_PAGE, s);
    for (size_t i = 1; i < COUNT; i += 2)
        block_free(blocks[i]);
    CHECK_OK(sluice_end_tag("model", NULL, NULL));
    block_alloc(MIB, s); /* its page is beyond the slack */
    CHECK_EQ(stats_now().held, 2 * SMALLEST_PAGE);
}
