/* What a failure calls out to: the program's callbacks, its log, and NVML. */
#include "advised.h"
#include "base/clock.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct evictor {
    stream on;
    int calls;
    int most_blocks; /* that it frees, one a call */
    bool lies;       /* it says that it made room anyway */
} evictor;

static int evict(const sluice_oom_report *report, void *user) {
    evictor *self = user;
    CHECK_EQ(stats_now().in_use, report->in_use);
    CHECK_SAYS(report->text, "out of memory");
    if (self->calls++ >= self->most_blocks)
        return self->lies;
    give_back(report->blocks[0].ptr, self->on);
    return true;
}

static void fill_card(stream s) {
    for (int i = 0; i < 8; i++)
        take(8 * MIB, NULL, s);
}

typedef struct journal {
    int warnings;
    char last[8192], before_last[8192];
} journal;

/* Its own calls fail too, which must neither be logged for ever nor replace the report. */
static void keep_warning(sluice_log_level level, const char *message, void *user) {
    journal *log = user;
    void *ptr = NULL;
    CHECK_LE(stats_now().in_use, CARD);
    CHECK_FAILS(sluice_alloc(&ptr, KIB, 9, NULL), SLUICE_INVALID_DEVICE, "no device 9");
    if (level != SLUICE_LOG_WARN)
        return;
    log->warnings++;
    memcpy(log->before_last, log->last, sizeof log->last);
    snprintf(log->last, sizeof log->last, "%s", message);
}

static journal *keep_journal(void) {
    static journal log;
    CHECK_OK(sluice_set_log_callback(keep_warning, &log));
    return &log;
}

TEST(a_callback_frees_blocks_until_the_request_fits, .card = CARD, .settings = "log=debug",
     .backends = BOTH, .gpu = VMM) {
    evictor helper = {stream_create(), .most_blocks = 8};
    fill_card(helper.on);
    journal *log = keep_journal();
    CHECK_OK(sluice_add_oom_callback(evict, &helper));
    take(running()->backend == VMM ? 24 * MIB : 8 * MIB, NULL, helper.on);
    CHECK_EQ(helper.calls, running()->backend == VMM ? 3 : 1);
    CHECK_EQ(stats_now().failures, 0);
    CHECK_EQ(log->warnings, 0);
    give_back_all(helper.on);
}

TEST(callbacks_take_turns_and_one_that_lies_is_dropped, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    evictor helpers[] = {
        {s, .lies = true}, {s, .most_blocks = 1}, {s, .most_blocks = 1}, {.on = s}};
    fill_card(s);
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        CHECK_OK(sluice_add_oom_callback(evict, &helpers[i]));
    take(16 * MIB, NULL, s);
    CHECK(helpers[0].calls == 8 && helpers[1].calls == 2 && helpers[2].calls == 1, "the turns");
    CHECK_EQ(helpers[3].calls, 0);

    CHECK_OK(sluice_remove_oom_callback(evict, &helpers[0]));
    journal *log = keep_journal();
    sluice_oom_report report = refusal_of((wish){16 * MIB, .on = s});
    CHECK(helpers[0].calls == 8 && helpers[3].calls == 1, "after a removal");
    CHECK(log->warnings == 1 && strcmp(log->last, report.text) == 0, "logged: %s", log->last);
    CHECK_EQ(stats_now().failures, 1);

    refusal_of((wish){TIB, .on = s}); /* nothing that they free would help */
    CHECK_EQ(helpers[3].calls, 1);
    give_back_all(s);
}

static int evict_while_a_neighbour_grows(const sluice_oom_report *report, void *user) {
    neighbour_holds(report->outside + 4 * MIB);
    return evict(report, user);
}

TEST(a_growing_neighbour_does_not_hide_a_callbacks_work, .card = 4 * CARD, .limit = CARD,
     .backends = VMM) {
    evictor helper = {stream_create(), .most_blocks = 32};
    for (int i = 0; i < 32; i++)
        take(2 * MIB, NULL, helper.on);
    CHECK_OK(sluice_add_oom_callback(evict_while_a_neighbour_grows, &helper));
    take(40 * MIB, NULL, helper.on);
    CHECK_EQ(helper.calls, 20);
    give_back_all(helper.on);
}

static int allocate_and_leave(const sluice_oom_report *report, void *calls) {
    void *ptr = NULL;
    ++*(int *)calls;
    CHECK_FAILS(sluice_alloc(&ptr, 20 * MIB, 0, NULL), SLUICE_OUT_OF_MEMORY, "allocate 20.00 MiB");
    CHECK_SAYS(report->text, "allocate 10.00 MiB");
    CHECK_OK(sluice_remove_oom_callback(allocate_and_leave, calls));
    return false;
}

TEST(a_callback_may_fail_to_allocate_and_remove_itself, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    int calls[2] = {0};
    fill_card(s);
    CHECK_OK(sluice_add_oom_callback(allocate_and_leave, &calls[0]));
    CHECK_OK(sluice_add_oom_callback(allocate_and_leave, &calls[1]));
    refusal_of((wish){10 * MIB, .on = s});
    CHECK(calls[0] == 1 && calls[1] == 1, "%d and %d calls", calls[0], calls[1]);
    give_back_all(s);
}

TEST(callbacks_are_checked, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    CHECK_FAILS(sluice_add_oom_callback(NULL, NULL), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_remove_oom_callback(evict, NULL), SLUICE_INVALID_ARGUMENT, "was added");
    for (int i = 0; i < 32; i++)
        CHECK_OK(sluice_add_oom_callback(evict, NULL));
    CHECK_FAILS(sluice_add_oom_callback(evict, NULL), SLUICE_UNSUPPORTED, "already 32");
}

static _Thread_local void *spare_block;

static int free_spare_block(const sluice_oom_report *report, void *unused) {
    (void)unused;
    CHECK_EQ(report->in_use + report->trapped + report->pending + report->kept_for_graphs +
                 report->cached + report->outside + report->card_free,
             CARD);
    CHECK_OK(sluice_free(spare_block, NULL));
    bool had_one = spare_block != NULL;
    spare_block = NULL;
    return had_one;
}

static void compete(void *failures) {
    for (int i = 0; i < 100; i++) {
        void *ptr = NULL;
        sluice_status status = sluice_alloc(&ptr, 34 * MIB, 0, NULL);
        if (status == SLUICE_OK)
            spare_block = ptr; /* the last one has gone, or this would not have fitted */
        else
            CHECK_FAILS(status, SLUICE_OUT_OF_MEMORY, "cannot allocate 34.00 MiB");
        *(uint64_t *)failures += status != SLUICE_OK;
    }
    CHECK_OK(sluice_free(spare_block, NULL));
}

static void read_counters(sluice_log_level level, const char *message, void *user) {
    (void)level, (void)message, (void)user;
    CHECK_LE(stats_now().in_use, CARD);
}

TEST(threads_fail_and_make_room_at_once, .card = CARD, .settings = "log=debug", .backends = BOTH,
     .streams = UNATTACHED) {
    uint64_t failures[4] = {0};
    CHECK_OK(sluice_set_log_callback(read_counters, NULL));
    CHECK_OK(sluice_add_oom_callback(free_spare_block, NULL));
    run_threads(compete, failures, sizeof *failures, COUNT_OF(failures));
    CHECK_EQ(stats_now().failures, failures[0] + failures[1] + failures[2] + failures[3]);
}

static void probe(int times, size_t size) {
    void *ptr = NULL;
    for (int i = 0; i < times; i++)
        CHECK_FAILS(sluice_alloc(&ptr, size, 0, NULL), SLUICE_OUT_OF_MEMORY, "would fit");
}

TEST(a_prober_does_not_flood_the_log, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    journal *log = keep_journal();
    probe(1000, GIB);
    CHECK_EQ(log->warnings, 3);
    sim()->sluice_sim_advance(30 * SECOND);
    probe(1000, 2 * GIB);
    CHECK_EQ(log->warnings, 5);
    CHECK_SAYS(log->before_last, "997 more out-of-memory reports were not logged");
    CHECK_SAYS(log->last, "cannot allocate 2.00 GiB");
}

static void probe_once(void *unused) {
    (void)unused;
    probe(1, 3 * GIB);
}

TEST(expected_failures_are_not_logged_and_silence_no_others, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    journal *log = keep_journal();
    CHECK_EQ(sluice_expect_oom(true), false);
    probe(100, GIB);
    CHECK_EQ(log->warnings, 0);
    run_thread(probe_once, NULL);
    CHECK_EQ(sluice_expect_oom(false), true);
    probe(1, 2 * GIB);
    CHECK_EQ(log->warnings, 2);
}

static void probe_and_then_fail(void *file) {
    dup2(fileno(file), STDERR_FILENO);
    probe(10, GIB);
    probe(1, 2 * GIB);
}

TEST(the_last_report_is_logged_at_exit_if_it_was_held_back, .card = CARD, .backends = VMM,
     .streams = UNATTACHED, .bare = true) {
    static char text[16384];
    FILE *file = tmpfile();
    CHECK(file && passes_in_child(probe_and_then_fail, file), "the child failed");
    CHECK(pread(fileno(file), text, sizeof text - 1, 0) > 0, "nothing was logged");
    fclose(file);
    CHECK_SAYS(text, "8 more out-of-memory reports were not logged; the last said: out of memory "
                     "on device 0: cannot allocate 2.00 GiB");
}

TEST(a_reservation_that_does_not_fit_is_logged_too, .card = CARD, .limit = 48 * MIB,
     .settings = "policy=fixed", .backends = BOTH, .streams = UNATTACHED) {
    journal *log = keep_journal();
    neighbour_holds(32 * MIB);
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, KIB, 0, NULL), SLUICE_OUT_OF_MEMORY, "the fixed policy needs");
    CHECK_SAYS(log->last, "the fixed policy needs 48.00 MiB");
}

/* Once it is loaded, Sluice finds it by its name. */
static int *mock_variable(const char *name) {
    void *library = dlopen(MOCK_NVML, RTLD_NOW | RTLD_LOCAL);
    CHECK(library, "%s", dlerror());
    return dlsym(library, name);
}

TEST(other_processes_are_named, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    const int *lists_given = mock_variable("mock_lists_given");
    wish wanted = {32 * MIB, .on = stream_create()};
    neighbour_holds(40 * MIB);
    sluice_oom_report report = refusal_of(wanted);
    CHECK_EQ(report.process_count, 3);
    CHECK(report.processes[0].process_id == 5000002 && report.processes[0].bytes == 30 * MIB, "0");
    CHECK_SAYS(report.text, "8.00 MiB in process 5000001\n");
    CHECK_SAYS(report.text, "some in process 5000003\n");
    CHECK(!strstr(report.text, "container"), "%s", report.text);

    probe(100, GIB);
    CHECK_EQ(*lists_given, 2);
    *mock_variable("mock_in_container") = true;
    sim()->sluice_sim_advance(SECOND);
    report = refusal_of(wanted);
    CHECK_EQ(report.process_count, 4);
    CHECK_SAYS(report.text, "one is this process");
}

TEST(an_nvml_that_does_not_start_is_left_alone, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    *mock_variable("mock_init_result") = 9;
    CHECK_EQ(refusal_of((wish){GIB, .on = stream_create()}).process_count, 0);
    CHECK_EQ(*mock_variable("mock_lists_given"), 0);
}
