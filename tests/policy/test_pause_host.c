/* The host memory that holds a pause's contents: its own pages, ordinary memory, and pages that had
 * already spilled. */
#include "shorthands.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(host_pages_are_reused_until_a_waiting_trim, .card = 64 * MIB, .backends = VMM) {
    buffer weights = tagged_buffer("model", 16 * MIB, stream_create());
    pause_tag("model", 0);
    resume_tag("model");
    uint64_t windows = calls("cuMemAddressReserve");
    for (int round = 0; round < 3; round++) {
        buffer_fill(&weights);
        pass_time(20 * SECOND);
        CHECK_OK(sluice_trim(0, 0, 0, NULL));
        uint64_t waits = calls("cuStreamSynchronize");
        pause_tag("model", 0);
        resume_tag("model");
        CHECK_EQ(calls("cuStreamSynchronize"), waits + 2);
        buffer_check(weights);
    }
    CHECK_EQ(calls("cuMemAddressReserve"), windows);
    CHECK_EQ(host_page_bytes(), 16 * MIB);
    CHECK_EQ(stats_now().peak_spilled, 0);
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    CHECK_EQ(host_page_bytes(), 0);
    buffer_free(weights);
}

TEST(one_tags_host_pages_serve_another, .card = 8 * GIB, .backends = VMM) {
    stream s = stream_create();
    const buffer buffers[] = {tagged_buffer("a", KIB, s), tagged_buffer("a", 64 * MIB, s),
                              tagged_buffer("b", KIB, s), tagged_buffer("b", 64 * MIB, s)};
    pause_tag("a", 0);
    resume_tag("a");
    pause_tag("b", 0);
    CHECK_EQ(host_page_bytes(), 66 * MIB);
    pause_tag("a", 0);
    CHECK_EQ(host_page_bytes(), 132 * MIB);
    resume_tag(NULL);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_check_and_free(buffers[i]);
}

TEST(host_pages_go_back_once_their_tag_is_empty, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer other = tagged_buffer("other", 16 * MIB, s);
    buffer weights = tagged_buffer("model", 16 * MIB, s);
    pause_tag("model", 0);
    resume_tag("model");
    buffer_check_and_free(weights);
    pass_time(5 * SECOND);
    CHECK_EQ(host_page_bytes(), 16 * MIB);
    pass_time(6 * SECOND);
    CHECK_EQ(host_page_bytes(), 0);
    buffer_free(other);
}

TEST(without_host_memory_nothing_is_paused, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    buffer weights = tagged_buffer("model", 8 * MIB, s);
    sim()->sluice_sim_fail("cuMemHostAlloc", 1, CUDA_ERROR_OUT_OF_MEMORY); /* that of the wait */
    CHECK_FAILS(sluice_pause("model", 0), SLUICE_OUT_OF_HOST_MEMORY, "host memory");
    CHECK_EQ(stats_now().paused, 0);
    CHECK_EQ(host_page_bytes(), 0);
    buffer_check_and_free(tagged_buffer("model", KIB, s));
    buffer_check_and_free(weights);
}

static _Atomic int pauses_into_ordinary_memory;

static void count_ordinary_memory(sluice_log_level level, const char *message, void *user) {
    (void)level, (void)user;
    if (!strstr(message, "into ordinary memory"))
        return;
    puts(message);
    pauses_into_ordinary_memory++;
}

static void pause_with_a_refused_page(const char *call, uint64_t nth, int error) {
    buffer weights = tagged_buffer("model", 8 * MIB, stream_create());
    sim()->sluice_sim_fail(call, nth, error);
    CHECK_OK(sluice_pause("model", 0));
    CHECK(sim()->sluice_sim_failure_fired(), "%s was not called", call);
    CHECK_HELD(0);
    CHECK_EQ(host_page_bytes(), (nth - 1) * 2 * MIB);
    resume_tag("model");
    buffer_check_and_free(weights);
    end_tag("model");
}

/* As when the card's NUMA node fills up, or the platform pins little or nothing. */
TEST(ordinary_memory_stands_in_for_refused_host_pages, .card = 64 * MIB, .settings = "log=info",
     .backends = VMM) {
    CHECK_OK(sluice_set_log_callback(count_ordinary_memory, NULL));
    const char *const steps[] = {"cuMemCreate", "cuMemAddressReserve", "cuMemMap",
                                 "cuMemSetAccess"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        pause_with_a_refused_page(steps[i], 3, CUDA_ERROR_OUT_OF_MEMORY);
        pause_with_a_refused_page(steps[i], 1, CUDA_ERROR_UNKNOWN);
    }
    CHECK_EQ(pauses_into_ordinary_memory, 2 * COUNT_OF(steps));
}

/* That is how it reads without /proc. */
TEST(a_host_of_unknown_size_does_not_stop_a_pause, .card = 64 * MIB, .simulator = "host=0B",
     .backends = VMM) {
    buffer weights = tagged_buffer("model", 8 * MIB, stream_create());
    pause_tag("model", 0);
    CHECK_HELD(0);
    resume_tag("model");
    buffer_check_and_free(weights);
}

#define ROOM_FOR_64_MIB .card = 8 * GIB, .simulator = "host=320MiB,devices=2", .backends = VMM

TEST(a_pause_that_the_host_cannot_hold_keeps_no_host_page, ROOM_FOR_64_MIB) {
    stream s = stream_create();
    buffer large = tagged_buffer("model", 64 * MIB, s);
    buffer small = tagged_buffer("model", KIB, s);
    CHECK_FAILS(sluice_pause("model", 0), SLUICE_OUT_OF_HOST_MEMORY, "host memory");
    CHECK_EQ(host_page_bytes(), 0);
    buffer_check_and_free(large);
    buffer_check_and_free(small);
}

TEST(kept_host_pages_of_another_size_or_card_make_way_for_a_pause, ROOM_FOR_64_MIB) {
    const char *const tags[] = {"large", "elsewhere", "small"};
    const buffer buffers[] = {tagged_buffer(tags[0], 64 * MIB, stream_default(0)),
                              tagged_buffer(tags[1], 64 * MIB, stream_default(1)),
                              tagged_buffer(tags[2], KIB, stream_default(1))};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        pause_tag(tags[i], 0);
        resume_tag(tags[i]);
    }
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_check_and_free(buffers[i]);
}

/* The host is left 256 MiB. */
static void pause_on_a_host_with_room_for_32_mib(void) {
    stream s = stream_create();
    buffer weights = tagged_buffer("model", 32 * MIB, s);
    buffer extra = tagged_buffer("model", 2 * MIB, s);
    CHECK_FAILS(sluice_pause("model", 0), SLUICE_OUT_OF_HOST_MEMORY, "32.00 MiB to spare");
    CHECK_HELD(34 * MIB);
    buffer_check_and_free(extra);
    pause_tag("model", 0);
    resume_tag("model");
    buffer_check_and_free(weights);
}

TEST(a_pause_never_fills_the_host, .card = 64 * MIB, .simulator = "host=288MiB", .backends = VMM) {
    pause_on_a_host_with_room_for_32_mib();
}

TEST(a_pause_never_fills_an_old_drivers_host, .card = 64 * MIB,
     .simulator = "host=288MiB,version=12.0", .backends = VMM) {
    pause_on_a_host_with_room_for_32_mib();
}

TEST(an_old_driver_pauses_into_ordinary_memory, .card = 8 * GIB, .simulator = "version=12.0",
     .backends = VMM) {
    stream s = stream_create();
    buffer small = tagged_buffer("model", KIB, s);
    buffer large = tagged_buffer("model", 64 * MIB, s);
    pause_tag("model", 0);
    CHECK_HELD(0);
    CHECK_EQ(host_page_bytes(), 0);
    resume_tag("model");
    buffer_check_and_free(small);
    buffer_check_and_free(large);
    card_finish();
    uint64_t before = host_memory();
    end_tag("model");
    CHECK_LE(host_memory() + 60 * MIB, before);
}

static uint64_t host_memory_of_a_child(void) {
    uint64_t *bytes = shared_memory(sizeof *bytes);
    pid_t child = fork();
    if (child == 0) {
        *bytes = host_memory();
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, NULL, 0) == child && *bytes, "the child has failed");
    return *bytes;
}

TEST(a_forked_child_does_not_keep_paused_contents, .card = 8 * GIB, .simulator = "version=12.0",
     .backends = VMM) {
    buffer weights = tagged_buffer("model", 64 * MIB, stream_create());
    uint64_t before = host_memory();
    pause_tag("model", 0);
    CHECK_LE(host_memory_of_a_child(), before + 32 * MIB);
    resume_tag("model");
    buffer_check_and_free(weights);
}

/* The kernel allows a process some 65,000. */
static size_t address_areas(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps, "cannot read the process's mappings");
    size_t lines = 0;
    for (int next; (next = fgetc(maps)) != EOF;)
        lines += next == '\n';
    (void)fclose(maps);
    return lines;
}

/* Each has a reservation of addresses to itself. */
TEST(thousands_of_small_pages_pause, .card = 16 * GIB, .backends = VMM, .gpu = VMM,
     .settings = "log=info", .streams = UNATTACHED, .timeout = 120) {
    static buffer buffers[4096];
    CHECK_OK(sluice_set_log_callback(count_ordinary_memory, NULL));
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = tagged_buffer("model", 2 * MIB - KIB, s);
    if (running()->simulated)
        CHECK_EQ(sim()->sluice_sim_mapping_at((uintptr_t)buffers[4095].ptr, NULL), 2 * MIB);
    for (int round = 1; round <= 2; round++) {
        uint64_t began_at = clock_now();
        size_t areas = address_areas();
        pause_tag("model", 0);
        printf("pause %d of 8 GiB took %.3f s; the process's mappings went from %zu to %zu\n",
               round, (double)(clock_now() - began_at) / (double)SECOND, areas, address_areas());
        CHECK_EQ(stats_now().held, 0);
        resume_tag("model");
    }
    CHECK_EQ(pauses_into_ordinary_memory, 0);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_check_and_free(buffers[i]);
}

#define SPILLED .card = 64 * MIB, .spill = 32 * MIB, .backends = VMM

TEST(a_spilled_page_is_not_copied_by_a_pause_or_its_resume, SPILLED) {
    buffer weights = tagged_buffer("model", 80 * MIB, stream_create());
    uint64_t before = copies();
    pause_tag("model", 0);
    CHECK_EQ(stats_now().held + stats_now().spilled, 0);
    CHECK_EQ(host_page_bytes(), 80 * MIB);
    resume_tag("model");
    CHECK_EQ(copies() - before, 2 * 32);
    CHECK_EQ(host_page_bytes(), 80 * MIB);
    CHECK_EQ(stats_now().spilled, 16 * MIB);
    CHECK_EQ(stats_now().peak_spilled, 16 * MIB);
    buffer_check_and_free(weights);
}

TEST(a_resume_brings_spilled_pages_to_a_card_with_room, SPILLED, .gpu = VMM) {
    stream s = stream_create();
    buffer other = tagged_buffer("other", 40 * MIB, s);
    buffer weights = tagged_buffer("model", 40 * MIB, s);
    for (int round = 0; round < 2; round++) {
        pause_tag("model", 0);
        resume_tag("model");
        CHECK_EQ(stats_now().spilled, 16 * MIB);
        buffer_check(weights);
        buffer_fill(&weights);
    }
    pause_tag("model", 0);
    buffer_check_and_free(other);
    resume_tag("model");
    CHECK_EQ(stats_now().spilled, 0);
    buffer_check_and_free(weights);
}

TEST(spilled_pages_survive_a_resume_that_does_not_fit, SPILLED, .gpu = VMM) {
    stream s = stream_create();
    buffer weights = tagged_buffer("model", 80 * MIB, s);
    pause_tag("model", 0);
    for (size_t size = 40 * MIB; size <= 96 * MIB;
         size += 56 * MIB) { /* then the cap is full too */
        buffer other = tagged_buffer("other", size, s);
        CHECK_FAILS(sluice_resume("model"), SLUICE_OUT_OF_MEMORY, "stays paused");
        CHECK_EQ(tag_stats(0, "model").held + tag_stats(0, "model").spilled, 0);
        buffer_check_and_free(other);
    }
    resume_tag("model");
    buffer_check_and_free(weights);
}

TEST(spilling_between_pauses_does_not_pile_up_host_pages, SPILLED) {
    stream s = stream_create();
    buffer weights = tagged_buffer("model", 40 * MIB, s);
    for (int round = 0; round < 3; round++) {
        pause_tag("model", 0);
        buffer other = tagged_buffer("other", 40 * MIB, s);
        resume_tag("model");
        CHECK_EQ(stats_now().spilled, 16 * MIB);
        pause_tag("model", 0);
        buffer_check_and_free(other);
        resume_tag("model");
        CHECK_EQ(stats_now().spilled, 0);
        CHECK_EQ(host_page_bytes(), 40 * MIB);
    }
    buffer_check_and_free(weights);
}

TEST(a_discarding_pause_releases_spilled_pages, SPILLED) {
    buffer cache = tagged_buffer("cache", 80 * MIB, stream_create());
    pause_tag("cache", SLUICE_DISCARD);
    CHECK_EQ(host_page_bytes(), 0);
    buffer_free(cache);
    end_tag("cache");
}

TEST(a_resume_that_spills_again_says_so, SPILLED) {
    static char log[LOG_SIZE];
    buffer weights = tagged_buffer("model", 80 * MIB, stream_create());
    CHECK_OK(sluice_set_log_callback(append_warning, log));
    pause_tag("model", 0);
    pass_time(SECOND);
    resume_tag("model");
    const char *ended = strstr(log, "no longer spills");
    CHECK(ended && strstr(ended, "spills 16.00 MiB to host memory again"), "%s", log);
    CHECK_OK(sluice_set_log_callback(NULL, NULL));
    buffer_check_and_free(weights);
}
