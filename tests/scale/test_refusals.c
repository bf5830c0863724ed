/* When the driver refuses a page that it had reported room for, Sluice's own free pages serve. */
#include "scale.h"

/* The paused block is not the harness's, which would read it. */
static void *pause_a_gibibyte(stream s) {
    void *weights = NULL;
    CHECK_OK(sluice_set_tag("weights"));
    CHECK_OK(sluice_alloc(&weights, GIB, 0, s.handle));
    CHECK_OK(sluice_set_tag(NULL));
    CHECK_OK(sluice_pause("weights", SLUICE_DISCARD));
    return weights;
}

static void leave_free_pages(size_t count, size_t size, stream s) {
    static void *blocks[4096];
    CHECK_LE(count, COUNT_OF(blocks));
    for (size_t i = 0; i < count; i++)
        CHECK_OK(sluice_alloc(&blocks[i], size, 0, s.handle));
    for (size_t i = 0; i < count; i++)
        CHECK_OK(sluice_free(blocks[i], s.handle));
    card_finish();
}

static void overstate_a_full_card(uint64_t truly_free) {
    neighbour_leaves(truly_free);
    sim()->sluice_sim_overstate_free(0, 4 * GIB);
}

TEST(a_resume_survives_one_refused_page, AT_SCALE, .backends = VMM) {
    stream s = stream_create();
    void *weights = pause_a_gibibyte(s);
    leave_free_pages(1, 2 * GIB, s);
    sim()->sluice_sim_fail("cuMemCreate", 1, CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_OK(sluice_resume("weights"));
    sim()->sluice_sim_fail(NULL, 0, 0);
    CHECK_OK(sluice_free(weights, s.handle));
}

TEST(a_resume_survives_a_driver_that_overstates, AT_SCALE, .backends = VMM) {
    stream s = stream_create();
    void *weights = pause_a_gibibyte(s);
    leave_free_pages(1, 2 * GIB, s);
    overstate_a_full_card(0);
    CHECK_OK(sluice_resume("weights"));
    CHECK_OK(sluice_free(weights, s.handle));
}

TEST(a_request_survives_a_driver_that_overstates, AT_SCALE, .backends = VMM) {
    stream s = stream_create();
    leave_free_pages(4096, 512 * KIB, s);
    overstate_a_full_card(0);
    block_alloc(GIB, s);
}

/* Neither the card nor the free pages are enough alone, and a large page takes some of each. */
TEST(a_request_adds_free_pages_to_what_an_overstating_driver_has, AT_SCALE, .backends = VMM) {
    stream s = stream_create();
    block_alloc(GIB, s);
    leave_free_pages(44, 512 * KIB, s);
    overstate_a_full_card(3 * LARGEST_PAGE + (20 * MIB));
    block_alloc(4 * LARGEST_PAGE, s);
}

static void ask_for_more_than_the_card_has_beside_pending_pages(uint64_t overstated) {
    stream s = stream_create();
    block_alloc(GIB, s);
    block small[44];
    for (size_t i = 0; i < COUNT_OF(small); i++)
        small[i] = block_alloc(512 * KIB, s);
    hold(s);
    for (size_t i = 0; i < COUNT_OF(small); i++)
        block_free(small[i]);
    neighbour_leaves(20 * MIB);
    sim()->sluice_sim_overstate_free(0, overstated);
    block_alloc(LARGEST_PAGE, s);
}

TEST(a_request_adds_pending_pages_to_what_the_card_has, AT_SCALE, .backends = VMM) {
    ask_for_more_than_the_card_has_beside_pending_pages(0);
}

TEST(a_request_adds_pending_pages_to_what_an_overstating_driver_has, AT_SCALE, .backends = VMM) {
    ask_for_more_than_the_card_has_beside_pending_pages(128 * MIB);
}
