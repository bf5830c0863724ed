/* What does not fit on the card lies on host pages. */
#include "shorthands.h"

#include <string.h>

#define SPILLING .card = 64 * MIB, .spill = 128 * MIB, .backends = VMM

static sluice_oom_report last_report(void) {
    sluice_oom_report report = {.size = sizeof report};
    CHECK_OK(sluice_get_oom_report(&report));
    return report;
}

static size_t times_in(const char *text, const char *words) {
    size_t times = 0;
    for (; (text = strstr(text, words)); text++)
        times++;
    return times;
}

TEST(only_what_the_card_lacks_is_spilled, SPILLING, .gpu = VMM) {
    stream s = stream_create();
    block_alloc(40 * MIB, s);
    CHECK_EQ(stats_now().peak_spilled, 0);
    block_alloc(40 * MIB, s);
    CHECK_EQ(stats_now().held, 64 * MIB);
    CHECK_EQ(stats_now().spilled, 16 * MIB);
    block_alloc(KIB, s);
    CHECK_EQ(stats_now().spilled, 18 * MIB);
}

TEST(a_block_may_be_larger_than_the_card, SPILLING, .gpu = VMM) {
    stream s = stream_create();
    block_does_not_fit(194 * MIB, s, "");
    CHECK_EQ(stats_now().peak_spilled, 0);
    block_alloc(192 * MIB, s);
}

TEST(small_pages_serve_what_large_ones_would_take_past_the_cap, .card = 16 * GIB, .spill = 64 * MIB,
     .backends = VMM) {
    stream s = stream_create();
    block_alloc(KIB, s);
    block_does_not_fit(16 * GIB + 64 * MIB, s, "");
    CHECK_EQ(stats_now().spilled, 0);
    block_alloc(16 * GIB + 62 * MIB, s);
    CHECK_EQ(stats_now().spilled, 64 * MIB);
}

TEST(pending_memory_is_waited_for_rather_than_spilled_beside, SPILLING) {
    stream s = stream_create();
    stream other = stream_create();
    block freed = block_alloc_under(SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH), 60 * MIB, other);
    hold(other);
    block_free(freed);
    block_alloc(70 * MIB, s);
    CHECK_EQ(stats_now().peak_spilled, 6 * MIB);
}

TEST(a_repeating_job_stops_making_host_pages, SPILLING, .settings = "idle=never") {
    stream s = stream_create();
    block_alloc(50 * MIB, s);
    uint64_t made = 0;
    for (int step = 0; step < 10; step++) {
        block first = block_alloc(20 * MIB, s);
        block_free(block_alloc(10 * MIB, s));
        block_free(first);
        pass_time(SECOND);
        made = step ? made : sim()->sluice_sim_calls("cuMemCreate");
    }
    CHECK_EQ(sim()->sluice_sim_calls("cuMemCreate"), made);
}

TEST(it_says_when_it_begins_and_ends_and_the_host_memory_goes_back, SPILLING,
     .settings = "idle=1s") {
    static char log[LOG_SIZE];
    CHECK_OK(sluice_set_log_callback(append_warning, log));
    stream s = stream_create();
    block_alloc(60 * MIB, s);
    for (size_t episode = 1; episode <= 2; episode++) {
        block first = block_alloc(20 * MIB, s);
        block second = block_alloc(20 * MIB, s);
        pass_time(3 * SECOND);
        CHECK_EQ(times_in(log, "is full, and spills 16.00 MiB"), episode);
        CHECK_EQ(times_in(log, "live pages stay put"), 1);
        CHECK_EQ(times_in(log, "\n"), 2 * episode);
        block_free(first);
        block_free(second);
        pass_time(2 * SECOND);
        CHECK_EQ(stats_now().spilled, 0);
        CHECK_EQ(times_in(log, "no longer spills; the most was 36.00 MiB"), episode);
    }
    CHECK_OK(sluice_set_log_callback(NULL, NULL));
}

TEST(free_host_pages_go_at_once_when_the_card_has_room, SPILLING, .settings = "idle=never") {
    stream s = stream_create();
    neighbour_holds(32 * MIB);
    block_free(block_alloc(48 * MIB, s));
    pass_time(SECOND);
    CHECK_EQ(stats_now().spilled, 16 * MIB);
    neighbour_holds(0);
    pass_time(SECOND);
    block_alloc(48 * MIB, s);
    CHECK_EQ(stats_now().spilled, 0);
}

TEST(free_host_pages_make_room_for_others, SPILLING, .settings = "idle=never") {
    stream s = stream_create();
    block_alloc(64 * MIB, s);
    block_free(tagged_block("first", 128 * MIB, s));
    tagged_block("second", 128 * MIB, s);
    CHECK_EQ(tag_stats(0, "first").spilled, 0);
    CHECK_EQ(tag_stats(0, "second").spilled, 128 * MIB);
    CHECK_EQ(tag_stats(0, "second").held, 0);
}

TEST(a_resume_spills_too, SPILLING, .gpu = VMM) {
    stream s = stream_create();
    buffer weights = tagged_buffer("weights", 80 * MIB, s);
    CHECK_OK(sluice_pause("weights", 0));
    CHECK_EQ(stats_now().held + stats_now().spilled, 0);
    buffer other = tagged_buffer(NULL, 40 * MIB, s);
    CHECK_OK(sluice_resume("weights"));
    CHECK_EQ(stats_now().spilled, 56 * MIB);
    buffer_check_and_free(weights);
    buffer_check_and_free(other);
}

TEST(below_a_lowered_limit_new_blocks_go_to_the_host, SPILLING) {
    stream s = stream_create();
    block_alloc(40 * MIB, s);
    set_limit(20 * MIB);
    block_alloc(10 * MIB, s);
    CHECK_EQ(stats_now().held, 40 * MIB);
    CHECK_EQ(stats_now().spilled, 10 * MIB);
}

TEST(the_driver_keeps_its_headroom, .card = 16 * GIB, .spill = 8 * GIB, .backends = VMM,
     .defaults = true) {
    block_alloc(20 * GIB, stream_create());
    CHECK_EQ(card_free_bytes(), 256 * MIB);
}

/* The second process is given what the first was advised. */
static void fail_and_keep_advice(void *advice) {
    test_begin();
    stream s = stream_create();
    block_alloc(10 * GIB, s);
    block_does_not_fit(9 * GIB, s, "host memory would serve this request");
    *(uint64_t *)advice = last_report().spill_needed;
}

TEST(the_report_says_what_spill_would_serve, .card = 16 * GIB, .backends = VMM, .defaults = true,
     .bare = true) {
    uint64_t *advice = shared_memory(sizeof *advice);
    CHECK(passes_in_child(fail_and_keep_advice, advice), "without spill");
    CHECK_EQ(*advice, 3 * GIB + 256 * MIB);
    test_begin();
    CHECK_OK(sluice_configure("spill=3328MiB"));
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, 10 * GIB, 0, NULL));
    CHECK_OK(sluice_alloc(&ptr, 9 * GIB, 0, NULL));
}

TEST(the_report_shows_the_host_and_the_cap_that_was_met, SPILLING) {
    stream s = stream_create();
    block_alloc(160 * MIB, s);
    block_does_not_fit(40 * MIB, s, "spilled 96.00 MiB to host memory, of at most 128.00 MiB");
    sluice_oom_report report = last_report();
    CHECK(strstr(report.text, "With spill=136MiB"), "%s", report.text);
    CHECK_EQ(report.in_use + report.trapped + report.pending + report.kept_for_graphs +
                 report.cached + report.outside + report.card_free,
             report.card_total + report.spilled);
}

TEST(the_host_is_never_filled, .card = 64 * MIB, .spill = 4 * GIB, .simulator = "host=1GiB",
     .backends = VMM) {
    static char log[LOG_SIZE];
    CHECK_OK(sluice_set_log_callback(append_warning, log));
    stream s = stream_create();
    block_alloc(800 * MIB, s);
    CHECK(strstr(log, "may use only 1.00 GiB of host memory"), "%s", log);
    CHECK_OK(sluice_set_log_callback(NULL, NULL));
    block_does_not_fit(40 * MIB, s, "the host has only 32.00 MiB to spare");
    block_alloc(32 * MIB, s);
}

TEST(a_shared_block_does_not_spill_and_the_host_is_not_blamed, SPILLING) {
    stream s = stream_create();
    block_alloc(64 * MIB, s);
    void *shared = NULL;
    CHECK_EQ(sluice_alloc_shared(&shared, 2 * MIB, SLUICE_STABLE, 0, NULL), SLUICE_OUT_OF_MEMORY);
    CHECK(!strstr(sluice_last_error(), "to spare"), "%s", sluice_last_error());
}

TEST(a_share_is_of_the_host, .card = 64 * MIB, .spill = 512 * MIB, .settings = "spill=25%",
     .simulator = "host=2GiB", .backends = VMM) {
    stream s = stream_create();
    block_alloc(576 * MIB, s);
    block_does_not_fit(KIB, s, "of at most 512.00 MiB");
}

static void expect_no_effect(const char *cause) {
    static char log[LOG_SIZE];
    CHECK_OK(sluice_set_log_callback(append_warning, log));
    stream s = stream_create();
    block_alloc(40 * MIB, s);
    CHECK(strstr(log, "spill has no effect") && strstr(log, cause), "%s", log);
    CHECK_OK(sluice_set_log_callback(NULL, NULL));
    block_does_not_fit(40 * MIB, s, "");
    CHECK(!strstr(sluice_last_error(), "spill"), "%s", sluice_last_error());
}

TEST(an_old_driver_cannot_spill, SPILLING, .simulator = "version=12.0") {
    expect_no_effect("no host pages");
}

TEST(the_plain_back_end_cannot_spill, .card = 64 * MIB, .spill = 128 * MIB, .backends = PLAIN) {
    expect_no_effect("plain back end");
}

TEST(a_card_whose_kernels_cannot_use_host_pages_says_so, SPILLING) {
    stream s = stream_create();
    block_alloc(60 * MIB, s);
    sim()->sluice_sim_fail("cuLaunchKernel", 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, 8 * MIB, 0, s.handle), SLUICE_DRIVER_ERROR,
                "a kernel has failed to use a host page");
    CHECK_EQ(stats_now().spilled, 0);
}
