/* Pausing gives memory to the driver, and resuming brings it back at the same addresses. */
#include "shorthands.h"

#include <stdatomic.h>

static void check_that_allocating_is_refused(const char *tag, stream s) {
    CHECK_OK(sluice_set_tag(tag));
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, KIB, s.device, s.handle), SLUICE_INVALID_STATE, "paused");
    CHECK_FAILS(sluice_alloc(&ptr, 4 * MIB, s.device, s.handle), SLUICE_INVALID_STATE, "paused");
    CHECK_OK(sluice_set_tag(NULL));
}

/* The card is large enough for pages of two sizes. */
TEST(a_pause_keeps_the_contents, .card = 8 * GIB, .backends = VMM) {
    stream s = stream_create();
    buffer small = tagged_buffer("model", 1000, s);
    buffer large = tagged_buffer("model", 21 * MIB, s);
    buffer_free(tagged_buffer("model", 16 * MIB, s));
    pause_tag("model", 0);
    CHECK_HELD(0);
    CHECK_EQ(stats_now().in_use, small.size + large.size);
    CHECK_EQ(stats_now().paused, small.size + large.size);
    CHECK_EQ(tag_stats(0, "model").paused, small.size + large.size);
    sluice_block_info info = {.size = sizeof info};
    CHECK_OK(sluice_get_block_info(large.ptr, &info));

    pass_time(20 * SECOND);
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    resume_tag("model");
    CHECK_HELD(26 * MIB);
    CHECK_EQ(stats_now().paused, 0);
    buffer_check_and_free(tagged_buffer("model", 16 * MIB, s));
    buffer_check_and_free(small);
    buffer_check_and_free(large);
}

TEST(a_discarding_pause_copies_nothing, .card = 64 * MIB, .backends = VMM) {
    buffer cache = tagged_buffer("cache", 48 * MIB, stream_create());
    pause_tag("cache", SLUICE_DISCARD);
    CHECK_HELD(0);
    CHECK_EQ(host_page_bytes(), 0);
    resume_tag("cache");
    CHECK_HELD(48 * MIB);
    CHECK_EQ(copies(), 0);
    buffer_fill(&cache);
    buffer_check_and_free(cache);
}

TEST(a_pause_waits_for_work_that_sluice_was_not_told_of, .card = 64 * MIB, .backends = VMM) {
    buffer weights = tagged_buffer("model", 8 * MIB, stream_create());
    for (unsigned flags = 0; flags <= SLUICE_DISCARD; flags++) {
        stream unknown = stream_create_on(0, false);
        stream_follow(unknown, weights.home);
        weights.home = unknown;
        hold(unknown);
        buffer_fill(&weights);
        pause_tag("model", flags);
        CHECK(!stream_is_held_up(unknown), "the pause did not wait");
        resume_tag("model");
        if (!flags)
            buffer_check(weights);
    }
    buffer_free(weights);
}

TEST(a_resume_that_does_not_fit_can_be_tried_again, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer weights = tagged_buffer("model", 40 * MIB, s);
    pause_tag("model", 0);
    neighbour_holds(32 * MIB);
    CHECK_FAILS(sluice_resume("model"), SLUICE_OUT_OF_MEMORY, "outside Sluice");
    neighbour_holds(0);
    CHECK_OK(sluice_configure("limit=32MiB"));
    CHECK_FAILS(sluice_resume("model"), SLUICE_OUT_OF_MEMORY, "limit");
    CHECK_HELD(0);
    CHECK_EQ(stats_now().paused, 40 * MIB);
    check_that_allocating_is_refused("model", s);
    CHECK_OK(sluice_configure("limit=40MiB"));
    resume_tag("model");
    buffer_check_and_free(weights);
}

static void resume_into_pending_pages(void) {
    stream s = stream_create();
    buffer weights = tagged_buffer("a", 40 * MIB, s);
    pause_tag("a", 0);
    buffer other = tagged_buffer("b", 60 * MIB, s);
    CHECK_FAILS(sluice_resume("a"), SLUICE_OUT_OF_MEMORY, "stays paused");
    hold(s);
    buffer_check_and_free(other);
    resume_tag("a");
    buffer_check_and_free(weights);
}

TEST(a_resume_takes_pages_that_others_have_freed, .card = 64 * MIB, .backends = VMM) {
    resume_into_pending_pages();
}

TEST(under_fixed_a_resume_takes_pages_that_others_have_freed, .card = 128 * MIB, .limit = 64 * MIB,
     .settings = "policy=fixed", .backends = VMM) {
    resume_into_pending_pages();
    CHECK_EQ(sim()->sluice_sim_peak_held(0), 64 * MIB);
}

TEST(a_reservation_is_lent_by_a_pause_and_taken_back_by_the_resume, .card = 64 * MIB,
     .limit = 48 * MIB, .settings = "policy=fixed", .backends = VMM) {
    buffer weights = tagged_buffer(NULL, 8 * MIB, stream_create());
    pause_tag(NULL, 0);
    pass_time(SECOND);
    CHECK_HELD(0);
    resume_tag(NULL);
    CHECK_HELD(48 * MIB);
    buffer_check_and_free(weights);
}

/* Fails each driver call of the pause in turn, and then each of the resume. */
static void fail_each_call(void) {
    buffer weights = tagged_buffer("model", 6 * MIB, stream_create());
    for (int resuming = 0; resuming < 2; resuming++) {
        bool fired = true;
        for (uint64_t nth = 1; fired; nth++) {
            if (resuming)
                pause_tag("model", 0);
            else /* so that every pause makes its host pages */
                CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
            sim()->sluice_sim_fail(NULL, nth, CUDA_ERROR_OUT_OF_MEMORY);
            sluice_status status = resuming ? sluice_resume("model") : sluice_pause("model", 0);
            fired = sim()->sluice_sim_failure_fired();
            sim()->sluice_sim_fail(NULL, 0, 0);
            CHECK(fired || (status == SLUICE_OK && nth > 1), "%s", sluice_last_error());
            card_enter(0); /* the call that failed may be the one that restores the context */
            resume_tag("model");
            buffer_check(weights);
            buffer_fill(&weights);
        }
    }
    buffer_free(weights);
}

TEST(a_driver_failure_loses_no_contents, .card = 64 * MIB, .backends = VMM) {
    fail_each_call();
}

TEST(a_driver_failure_loses_no_spilled_page, .card = 64 * MIB, .limit = 2 * MIB, .spill = 8 * MIB,
     .settings = "log=off", .backends = VMM) {
    fail_each_call();
}

TEST(an_old_drivers_failure_loses_no_contents, .card = 64 * MIB, .simulator = "version=12.0",
     .backends = VMM) {
    fail_each_call();
}

TEST(a_paused_block_can_be_freed, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer small = tagged_buffer("model", KIB, s);
    buffer large = tagged_buffer("model", 31 * MIB, s);
    buffer kept = tagged_buffer("model", 3 * MIB, s);
    pause_tag("model", 0);
    buffer_free(small);
    buffer_free(large);
    CHECK_FAILS(sluice_free(large.ptr, s.handle), SLUICE_INVALID_POINTER, "already free");
    CHECK_EQ(stats_now().paused, 3 * MIB);
    neighbour_holds(60 * MIB);
    resume_tag("model");
    CHECK_HELD(4 * MIB);
    buffer_check_and_free(kept);
}

TEST(a_paused_tag_can_be_emptied_and_ended, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer weights = tagged_buffer("model", 8 * MIB, s);
    pause_tag("model", 0);
    buffer_free(weights);
    end_tag("model");
    CHECK_EQ(host_page_bytes(), 0);
    buffer_check_and_free(tagged_buffer("model", 8 * MIB, s));
}

TEST(allocating_under_a_paused_tag_is_refused, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer small = tagged_buffer("model", KIB, s);
    buffer_free(tagged_buffer("model", KIB, s));
    buffer_free(tagged_buffer("model", 4 * MIB, s));
    pause_tag("model", 0);
    check_that_allocating_is_refused("model", s);
    buffer_free(small);
    check_that_allocating_is_refused("model", s);
    CHECK_EQ(tag_stats(0, "model").in_use, 0);
    CHECK_HELD(0);
    resume_tag("model");
    buffer_check_and_free(tagged_buffer("model", KIB, s));
}

TEST(pausing_one_model_does_not_break_another, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer a[6];
    buffer b[8];
    for (size_t i = 0; i < COUNT_OF(b); i++) {
        size_t size = i % 2 ? 3 * MIB : KIB;
        if (i == COUNT_OF(a))
            pause_tag("a", 0);
        if (i < COUNT_OF(a))
            a[i] = tagged_buffer("a", size, s);
        else
            buffer_free(a[i - COUNT_OF(a)]);
        b[i] = tagged_buffer("b", size, s);
    }
    for (size_t i = 0; i < COUNT_OF(b); i++)
        buffer_check_and_free(b[i]);
    resume_tag("a");
    for (size_t i = 2; i < COUNT_OF(a); i++)
        buffer_check_and_free(a[i]);
}

TEST(everything_pauses_on_every_device, .card = 64 * MIB, .simulator = "devices=2",
     .backends = VMM) {
    stream first = stream_create();
    stream second = stream_default(1);
    const buffer buffers[] = {tagged_buffer(NULL, KIB, first), tagged_buffer("a", 9 * MIB, first),
                              tagged_buffer(NULL, 5 * MIB, second),
                              tagged_buffer("b", KIB, second)};
    buffer_free(tagged_buffer(NULL, 16 * MIB, first));
    pause_tag(NULL, 0);
    CHECK_EQ(sim()->sluice_sim_held(0) + sim()->sluice_sim_held(1), 0);
    check_that_allocating_is_refused(NULL, first);
    check_that_allocating_is_refused("new", second);
    resume_tag(NULL);
    buffer_check_and_free(tagged_buffer("new", KIB, second));
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_check_and_free(buffers[i]);
}

TEST(one_tag_can_resume_ahead_of_everything, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer weights = tagged_buffer("weights", 8 * MIB, s);
    buffer cache = tagged_buffer("cache", 32 * MIB, s);
    pause_tag("cache", SLUICE_DISCARD);
    pause_tag(NULL, 0);
    resume_tag("weights");
    CHECK_HELD(8 * MIB);
    buffer_check_and_free(tagged_buffer("weights", KIB, s));
    buffer_check_and_free(weights);
    resume_tag(NULL);
    buffer_fill(&cache);
    buffer_check_and_free(cache);
}

TEST(a_resume_that_fits_on_one_gpu_of_two_can_be_finished, .card = 64 * MIB,
     .simulator = "devices=2", .backends = VMM) {
    buffer first = tagged_buffer("model", 40 * MIB, stream_create());
    buffer second = tagged_buffer("model", 40 * MIB, stream_default(1));
    pause_tag("model", 0);
    CHECK(sim()->sluice_sim_neighbour(1, 32 * MIB), "the pause gave nothing back");
    CHECK_FAILS(sluice_resume("model"), SLUICE_OUT_OF_MEMORY, "device 1");
    CHECK_EQ(stats_of(1).paused, 40 * MIB);
    buffer_fill(&first); /* which the second resume must not overwrite */
    CHECK(sim()->sluice_sim_neighbour(1, 0), "the neighbour cannot leave");
    resume_tag("model");
    buffer_check_and_free(first);
    buffer_check_and_free(second);
}

TEST(pausing_or_resuming_twice_changes_nothing, .card = 64 * MIB, .backends = VMM) {
    buffer weights = tagged_buffer("model", 8 * MIB, stream_create());
    resume_tag("model");
    pause_tag("model", 0);
    pause_tag("model", 0);
    pause_tag(NULL, SLUICE_DISCARD);
    resume_tag(NULL);
    buffer_check(weights);
    buffer_fill(&weights);
    resume_tag("model");
    buffer_check_and_free(weights);
}

TEST(a_pause_launches_no_kernel, .card = 64 * MIB, .spill = 64 * MIB, .backends = VMM) {
    buffer weights = tagged_buffer("model", 8 * MIB, stream_create());
    uint64_t launches = calls("cuLaunchKernel");
    pause_tag("model", 0);
    resume_tag("model");
    CHECK_EQ(calls("cuLaunchKernel"), launches);
    buffer_check_and_free(weights);
}

typedef struct role {
    bool swaps;
    ticket work;
} role;

static _Atomic int swaps_left = 8;

static void swap_out_and_in(void) {
    for (; swaps_left; swaps_left--) {
        pause_tag("swapped", 0);
        resume_tag("swapped");
    }
}

/* The first pause can end only once this thread has allocated, and so let the hold go. */
static void serve(ticket work) {
    stream s = stream_create();
    while (sim()->sluice_sim_blocked_waits() == 0)
        clock_sleep(MILLISECOND);
    while (swaps_left) {
        buffer_check_and_free(tagged_buffer("serving", KIB, s));
        buffer_check_and_free(tagged_buffer("serving", 5 * MIB, s));
        CHECK_OK(sluice_trim(0, 0, 0, NULL));
        go(work);
    }
}

static void play(void *item) {
    const role *self = item;
    if (self->swaps)
        swap_out_and_in();
    else
        serve(self->work);
}

TEST(other_tags_work_while_a_pause_waits_and_copies, .card = 64 * MIB, .backends = VMM) {
    buffer weights = tagged_buffer("swapped", 16 * MIB, stream_create());
    sim()->sluice_sim_waits_let_go(false);
    /* Sluice's own calls go on. A real driver holds up kernels until the pause's wait ends. */
    sim()->sluice_sim_waits_block_launches(false);
    role roles[] = {{.swaps = true}, {.work = hold(weights.home)}};
    run_threads(play, roles, sizeof *roles, COUNT_OF(roles));
    buffer_check_and_free(weights);
}

TEST(the_plain_back_end_refuses_to_pause, .card = 64 * MIB, .backends = PLAIN) {
    stream s = stream_create();
    tagged_block("model", 8 * MIB, s);
    CHECK_FAILS(sluice_pause("model", 0), SLUICE_UNSUPPORTED, "plain");
    CHECK_FAILS(sluice_pause(NULL, SLUICE_DISCARD), SLUICE_UNSUPPORTED, "plain");
    tagged_block("model", KIB, s);
}

TEST(a_mistaken_pause_is_refused, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    tagged_block("model", 8 * MIB, stream_create());
    CHECK_FAILS(sluice_pause("modle", 0), SLUICE_INVALID_ARGUMENT, "modle");
    CHECK_FAILS(sluice_resume("modle"), SLUICE_INVALID_ARGUMENT, "modle");
    CHECK_FAILS(sluice_pause("model", 2), SLUICE_INVALID_ARGUMENT, "flag");
    CHECK_HELD(8 * MIB);
}
