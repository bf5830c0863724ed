/* Reports from a pool with too many blocks to be walked on every failure. */
#include "advised.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ENTRIES = 4096 };

#define ENTRY (16 * KIB)
#define FULL_CARD (ENTRIES * ENTRY)

static void *entries[ENTRIES];

/* The first quarter is under a tag. */
static stream fill_card(void) {
    stream s = stream_create();
    for (size_t i = 0; i < ENTRIES; i++)
        entries[i] = take(ENTRY, i < ENTRIES / 4 ? "early" : NULL, s);
    return s;
}

static void fail_unread(size_t size, stream s) {
    void *ptr = NULL;
    sluice_expect_oom(1);
    CHECK_EQ(sluice_alloc(&ptr, size, 0, s.handle), SLUICE_OUT_OF_MEMORY);
    sluice_expect_oom(0);
}

static void check_that_listed_blocks_are_live(const sluice_oom_report *report) {
    CHECK_EQ(report->block_count, 5);
    for (size_t i = 0; i < report->block_count; i++) {
        sluice_block_info info = {.size = sizeof info};
        CHECK_OK(sluice_get_block_info(report->blocks[i].ptr, &info));
        CHECK_EQ(info.requested, report->blocks[i].bytes);
    }
}

static void check_sums(const sluice_oom_report *report) {
    CHECK_EQ(report->in_use + report->trapped + report->pending + report->kept_for_graphs +
                 report->cached + report->outside + report->card_free,
             report->card_total);
    uint64_t by_tag = 0;
    for (size_t i = 0; i < report->tag_count; i++)
        by_tag += report->tags[i].bytes;
    CHECK_EQ(by_tag, report->in_use);
}

TEST(a_report_made_when_read_equals_the_logged_one, .card = FULL_CARD, .backends = VMM) {
    wish wanted = {8 * MIB, .on = fill_card()};
    for (size_t i = 0; i < ENTRIES; i += 3)
        give_back(entries[i], wanted.on);
    char *logged = strdup(refusal_of(wanted).text);
    fail_unread(wanted.size, wanted.on);
    sluice_oom_report report = checked_report();
    CHECK(logged && strcmp(logged, report.text) == 0, "%s\nbecame\n%s", logged, report.text);
    free(logged);
    follow(&report, wanted);
    give_back_all(wanted.on);
}

TEST(a_report_read_late_keeps_its_cause_and_lists_live_blocks, .card = FULL_CARD, .backends = VMM) {
    stream s = fill_card();
    fail_unread(8 * MIB, s);
    for (size_t i = 0; i < ENTRIES / 2; i++)
        give_back(entries[i], s);
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    sluice_oom_report report = {.size = sizeof report};
    CHECK_OK(sluice_get_oom_report(&report));
    CHECK_EQ(report.reason, SLUICE_OOM_LIVE_BLOCKS);
    CHECK_EQ(report.in_use, FULL_CARD);
    CHECK_SAYS(report.text, "16.00 MiB under tag 'early'");
    check_sums(&report);
    check_that_listed_blocks_are_live(&report);
    give_back_all(s);
}

TEST(a_report_read_late_leaves_out_what_was_paused, .card = FULL_CARD, .backends = VMM) {
    stream s = fill_card();
    CHECK_OK(sluice_pause("early", 0));
    fail_unread(32 * MIB, s);
    give_back(entries[ENTRIES - 1], s);
    sluice_oom_report report = {.size = sizeof report};
    CHECK_OK(sluice_get_oom_report(&report));
    CHECK_EQ(report.in_use, 48 * MIB);
    check_sums(&report);
    CHECK_OK(sluice_resume("early"));
    give_back_all(s);
}

TEST(a_later_failure_replaces_an_unread_report, .card = FULL_CARD, .backends = VMM) {
    stream s = fill_card();
    fail_unread(8 * MIB, s);
    void *ptr = NULL;
    CHECK_FAILS(sluice_alloc(&ptr, KIB, 9, NULL), SLUICE_INVALID_DEVICE, "no device 9");
    give_back_all(s);
}

TEST(a_forked_child_does_not_make_the_unread_report, .card = FULL_CARD, .backends = VMM) {
    stream s = fill_card();
    fail_unread(8 * MIB, s);
    pid_t child = fork();
    if (child == 0) {
        CHECK_SAYS(sluice_last_error(), "out of memory on device 0");
        CHECK(!strchr(sluice_last_error(), '\n'), "the child walked the pool");
        _exit(0);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    checked_report();
    give_back_all(s);
}

TEST(a_report_can_be_first_read_after_a_device_reset, .card = FULL_CARD, .backends = VMM,
     .bare = true) {
    test_begin();
    stream s = fill_card();
    fail_unread(8 * MIB, s);
    CUDA(cuDevicePrimaryCtxReset_v2, (0));
    CHECK_SAYS(sluice_last_error(), "Freeing the 512 largest live blocks");
}

typedef struct evictor {
    stream on;
    size_t calls, most_calls;
    uint64_t first_advice;
} evictor;

static int evict_first_listed(const sluice_oom_report *report, void *user) {
    evictor *self = user;
    self->first_advice = self->calls ? self->first_advice : report->advice_bytes;
    uint64_t freed = self->calls * ENTRY;
    check_sums(report);
    check_that_listed_blocks_are_live(report);
    CHECK_EQ(report->in_use, FULL_CARD - freed);
    CHECK_EQ(report->trapped, freed % (2 * MIB));
    CHECK_EQ(report->advice, SLUICE_ADVICE_FREE_BLOCKS);
    CHECK_EQ(report->advice_bytes, self->first_advice - freed);
    self->calls++;
    give_back(report->blocks[0].ptr, self->on);
    return true;
}

TEST(a_callback_that_frees_the_first_listed_block_is_told_the_truth, .card = FULL_CARD,
     .backends = VMM) {
    evictor helper = {.on = fill_card()};
    CHECK_OK(sluice_add_oom_callback(evict_first_listed, &helper));
    take(4 * MIB, NULL, helper.on);
    CHECK_EQ(helper.calls, 4 * MIB / ENTRY);
    give_back_all(helper.on);
}

static int evict_newest(const sluice_oom_report *report, void *user) {
    evictor *self = user;
    check_that_listed_blocks_are_live(report);
    if (self->calls == self->most_calls)
        return false;
    give_back(entries[ENTRIES - ++self->calls], self->on);
    return true;
}

/* By the last walk two pages had been emptied, and by the end three. */
TEST(the_report_is_exact_when_a_callback_gives_up, .card = FULL_CARD, .backends = VMM) {
    evictor helper = {.on = fill_card(), .most_calls = 400};
    CHECK_OK(sluice_add_oom_callback(evict_newest, &helper));
    wish wanted = {8 * MIB, .on = helper.on};
    sluice_oom_report report = refusal_of(wanted);
    CHECK_EQ(report.advice_bytes, 2 * MIB);
    follow(&report, wanted);
    give_back_all(helper.on);
}
