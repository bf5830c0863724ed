/* What the program may do in the middle of a tick. */
#include "gaps.h"

#include <malloc.h>

#define TICKS GAPS, .streams = UNATTACHED, .settings = "idle=1s"

static void *kept;

static void free_kept(stream s) {
    give(kept, s);
}

/* This free names no stream that Sluice must look up, so the pool still seems unused. */
TEST(a_free_behind_the_survey_keeps_the_ticks_going, TICKS) {
    stream s = stream_create();
    punch_holes(s);
    uint64_t staying = sim()->sluice_sim_held(0);
    CHECK_OK(sluice_alloc_under(&kept, 16 * MIB, 0, s.handle, PYTORCH, NULL, 0));
    let_time_pass(2000);
    CHECK_OK(sluice_configure("idle=1s")); /* for one more tick */
    in_gaps(1, free_kept, s);
    let_time_pass(500);
    CHECK_EQ(gaps_used(), 1);
    for (int ticks = 0; ticks < 2000 && sim()->sluice_sim_held(0) > staying; ticks++)
        let_time_pass(250);
    CHECK_EQ(sim()->sluice_sim_held(0), staying);
    free_between_holes(s);
}

static void end_the_tag(stream s) {
    free_between_holes(s);
    CHECK_OK(sluice_end_tag("model", NULL, NULL));
}

TEST(the_tag_that_is_being_surveyed_may_end, TICKS) {
    mallopt(M_PERTURB, 0x5a); /* so that a freed owner cannot pass for a live one */
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("model"));
    for (int round = 0; round < 2; round++) {
        punch_holes(s);
        in_gaps(1, end_the_tag, s);
        let_time_pass(1000);
        CHECK_EQ(gaps_used(), 1);
        CHECK_EQ(sim()->sluice_sim_held(0), 0);
    }
}

static void pause_everything(stream s) {
    (void)s;
    CHECK_OK(sluice_pause(NULL, 0));
}

TEST(a_pause_may_come_between_two_batches_of_idle_pages, TICKS) {
    stream s = stream_create();
    block weights = block_alloc(3 * MIB, s);
    block_free(block_alloc(GIB, s));
    in_gaps(1, pause_everything, s);
    let_time_pass(2000);
    CHECK_EQ(gaps_used(), 1);
    CHECK_EQ(sim()->sluice_sim_held(0), 0);
    CHECK_OK(sluice_resume(NULL));
    block_free(weights);
}

static void use_a_block_behind_a_hold(stream s) {
    hold(s);
    scratch(4 * MIB, s);
}

TEST(an_idle_page_that_is_used_between_two_batches_stays, TICKS) {
    stream s = stream_create();
    block_free(block_alloc(GIB, s));
    in_gaps(1, use_a_block_behind_a_hold, s);
    let_time_pass(2000);
    CHECK_EQ(gaps_used(), 1);
    CHECK_EQ(sim()->sluice_sim_held(0), 4 * MIB);
}

static void detach_and_reset(stream s) {
    CHECK_OK(sluice_detach_stream(0, s.handle));
    CUDA(cuDevicePrimaryCtxReset_v2, (0));
    CUcontext context = NULL;
    CUDA(cuDevicePrimaryCtxRetain, (&context, 0));
}

#define RESET GAPS, .streams = ATTACHED, .bare = true

TEST(a_reset_during_a_survey_spares_the_old_events, RESET) {
    test_begin();
    stream s = stream_create();
    punch_holes(s);
    uint64_t staying = sim()->sluice_sim_held(0);
    give(take(16 * MIB, s), s);
    let_time_pass(2000);
    CHECK_OK(sluice_configure("idle=1s"));
    in_gaps(1, detach_and_reset, s);
    let_time_pass(2000);
    CHECK_EQ(gaps_used(), 1);
    CHECK_EQ(sim()->sluice_sim_held(0), staying);
}

TEST(a_reset_during_a_release_spares_the_old_segments, RESET, .settings = "idle=1s") {
    test_begin();
    stream s = stream_create();
    void *shareable = NULL;
    CHECK_OK(sluice_alloc_shared(&shareable, 2 * MIB, SLUICE_SHAREABLE, 0, s.handle));
    give(take(GIB, s), s);
    let_time_pass(1100); /* the next tick finds the pages idle */
    give(shareable, s);
    in_gaps(1, detach_and_reset, s);
    let_time_pass(2000);
    CHECK_EQ(gaps_used(), 1);
    CHECK_EQ(sim()->sluice_sim_held(0), 0);
}
