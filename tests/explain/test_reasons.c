/* Each way to run out of memory has its own reason, and advice that works. */
#include "advised.h"

#include <string.h>

static sluice_oom_report expect(wish wanted, sluice_oom_reason reason, sluice_oom_advice advice,
                                uint64_t bytes) {
    sluice_oom_report report = refusal_of(wanted);
    CHECK(report.reason == reason && report.advice == advice && report.advice_bytes == bytes,
          "reason %d, advice %d and %zu bytes in: %s", report.reason, report.advice,
          (size_t)report.advice_bytes, report.text);
    return report;
}

static void follow_and_end(const sluice_oom_report *report, wish wanted, const char *words) {
    CHECK_SAYS(report->text, words);
    follow(report, wanted);
    give_back_all(wanted.on);
}

TEST(a_request_is_larger_than_the_card, .card = CARD, .backends = BOTH, .gpu = VMM) {
    stream s = stream_create();
    take(10 * MIB, NULL, s);
    expect((wish){SIZE_MAX, .on = s}, SLUICE_OOM_LARGER_THAN_CARD, SLUICE_ADVICE_REQUEST_LESS,
           CARD - stats_now().held);
    wish wanted = {TIB, .on = s};
    sluice_oom_report report = refusal_of(wanted);
    follow_and_end(&report, wanted, "cannot allocate 1.00 TiB, because it is larger than the card");
}

TEST(live_blocks_fill_the_card, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    take(20 * MIB, "cache", s);
    void *largest = take(40 * MIB, "model", s);
    wish wanted = {30 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_LIVE_BLOCKS, SLUICE_ADVICE_FREE_BLOCKS, 40 * MIB);
    CHECK(report.blocks[0].ptr == largest && strcmp(report.blocks[0].tag, "model") == 0, "block");
    CHECK(report.tag_count == 2 && strcmp(report.tags[1].tag, "cache") == 0, "tags");
    CHECK_SAYS(report.text, "20.00 MiB under tag 'cache'");
    follow_and_end(&report, wanted, "because it and the live blocks would not fit on the card");
}

TEST(a_context_is_not_blamed_for_a_full_card, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    neighbour_holds(4 * MIB);
    take(56 * MIB, NULL, s);
    wish wanted = {6 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_LIVE_BLOCKS, SLUICE_ADVICE_FREE_BLOCKS, 56 * MIB);
    follow_and_end(&report, wanted, "Freeing the largest live block (56.00 MiB)");
}

TEST(the_limit_is_reached, .card = CARD, .limit = 32 * MIB, .backends = BOTH, .gpu = BOTH) {
    stream s = stream_create();
    take(24 * MIB, NULL, s);
    wish wanted = {15 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_LIMIT, SLUICE_ADVICE_RAISE_LIMIT, 40 * MIB);
    set_limit(38 * MIB); /* so the advice is the least that would do */
    report = expect(wanted, SLUICE_OOM_LIMIT, SLUICE_ADVICE_RAISE_LIMIT, 40 * MIB);
    CHECK_SAYS(report.text, "would pass the limit of 38.00 MiB.\n");
    follow_and_end(&report, wanted, "A limit of 40.00 MiB would fit this request (limit=40MiB).");
}

TEST(a_higher_limit_is_not_advised_where_the_card_is_full_too, .card = CARD, .limit = 32 * MIB,
     .backends = BOTH) {
    stream s = stream_create();
    take(24 * MIB, NULL, s);
    neighbour_holds(30 * MIB);
    wish wanted = {16 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_LIMIT, SLUICE_ADVICE_FREE_BLOCKS, 24 * MIB);
    follow_and_end(&report, wanted, "would pass the limit");
}

TEST(a_neighbour_holds_the_card, .card = CARD, .backends = BOTH) {
    stream s = stream_create();
    take(20 * MIB, NULL, s);
    neighbour_holds(40 * MIB);
    wish wanted = {16 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_OUTSIDE, SLUICE_ADVICE_FREE_OUTSIDE, 12 * MIB);
    follow_and_end(&report, wanted, "memory held outside Sluice leaves only 24.00 MiB");
}

static void trap_half_the_card(stream s) {
    void *blocks[64];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = take(MIB, NULL, s);
    for (size_t i = 0; i < COUNT_OF(blocks); i += 2)
        give_back(blocks[i], s);
}

TEST(free_bytes_are_trapped, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    trap_half_the_card(s);
    wish wanted = {16 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_TRAPPED, SLUICE_ADVICE_FREE_BLOCKS, 8 * MIB);
    CHECK_EQ(report.trapped, 32 * MIB);
    follow_and_end(&report, wanted, "because 32.00 MiB of free bytes are trapped on pages");
}

TEST(free_bytes_are_trapped_under_a_limit, .card = 2 * CARD, .limit = CARD, .backends = VMM,
     .gpu = VMM) {
    stream s = stream_create();
    trap_half_the_card(s);
    wish wanted = {16 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_TRAPPED, SLUICE_ADVICE_RAISE_LIMIT, 80 * MIB);
    follow_and_end(&report, wanted, "trapped");
}

TEST(a_graph_keeps_its_memory, .card = CARD, .backends = BOTH, .gpu = BOTH) {
    stream s = stream_create();
    keep_graph(40 * MIB, s);
    wish wanted = {30 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_GRAPHS, SLUICE_ADVICE_DESTROY_GRAPHS, 40 * MIB);
    CHECK_EQ(report.kept_for_graphs, 40 * MIB);
    follow_and_end(&report, wanted, "40.00 MiB of free memory is kept for CUDA graphs");
}

TEST(a_tag_has_reached_its_limit, .card = CARD, .backends = BOTH, .gpu = VMM) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag_limit(0, "cache", 10 * MIB));
    take(8 * MIB, "cache", s);
    wish wanted = {3 * MIB + 1, s, .tag = "cache"};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_TAG_LIMIT, SLUICE_ADVICE_RAISE_TAG_LIMIT, 11 * MIB + 1);
    CHECK_SAYS(report.text, "A limit of 11.01 MiB on that tag");
    follow_and_end(&report, wanted, "tag 'cache' has 8.00 MiB in use, and a limit of 10.00 MiB");
}

TEST(the_driver_has_no_more_addresses, .card = CARD, .simulator = "reserve=16MiB",
     .backends = VMM) {
    stream s = stream_create();
    sluice_oom_report report =
        expect((wish){32 * MIB, .on = s}, SLUICE_OOM_ADDRESSES, SLUICE_ADVICE_NONE, 0);
    CHECK_SAYS(report.text, "It needs 32.00 MiB of addresses");
}

TEST(the_driver_runs_out_in_another_call, .card = CARD, .backends = VMM, .streams = ATTACHED) {
    stream s = stream_create();
    take(KIB, NULL, s);
    sim()->sluice_sim_fail("cuMemGetInfo_v2", 1, CUDA_ERROR_OUT_OF_MEMORY);
    sluice_oom_report report =
        expect((wish){8 * MIB, .on = s}, SLUICE_OOM_DRIVER, SLUICE_ADVICE_NONE, 0);
    CHECK_SAYS(report.text, "cuMemGetInfo");
    give_back_all(s);
}

TEST(pending_and_cached_memory_are_told_apart, .card = CARD, .backends = VMM) {
    stream busy = stream_create();
    stream idle = stream_create();
    void *first = take(8 * MIB, NULL, busy);
    void *second = take(4 * MIB, NULL, idle);
    give_back(second, idle);
    stream_finish(idle);
    ticket held = hold(busy);
    give_back(first, busy);
    take(KIB, NULL, idle); /* a miss, which sees what has finished */
    sluice_oom_report report = refusal_of((wish){TIB, .on = idle});
    CHECK_EQ(report.pending, 8 * MIB);
    CHECK_EQ(report.trapped, 2 * MIB - KIB);
    CHECK_EQ(report.cached, stats_now().held - 10 * MIB);
    go(held);
    give_back_all(idle);
}

TEST(paused_blocks_are_not_on_the_card, .card = CARD, .backends = VMM) {
    stream s = stream_create();
    take(40 * MIB, "asleep", s);
    CHECK_OK(sluice_pause("asleep", SLUICE_DISCARD));
    take(30 * MIB, "awake", s);
    wish wanted = {50 * MIB, .on = s};
    sluice_oom_report report =
        expect(wanted, SLUICE_OOM_LIVE_BLOCKS, SLUICE_ADVICE_FREE_BLOCKS, 30 * MIB);
    CHECK_EQ(report.in_use, 30 * MIB);
    give_back(follow(&report, wanted), s);
    CHECK_OK(sluice_resume("asleep"));
    give_back_all(s);
}

TEST(under_check_blocks_are_reported_without_their_guards, .card = CARD, .settings = "check=true",
     .backends = BOTH, .streams = UNATTACHED) {
    stream s = stream_create();
    void *live = take(10 * MIB, NULL, s);
    wish wanted = {CARD - MIB, .on = s};
    sluice_oom_report report = refusal_of(wanted);
    CHECK(report.blocks[0].ptr == live, "the block is at %p", report.blocks[0].ptr);
    follow_and_end(&report, wanted, "Freeing the largest live block");
    wanted.size = CARD;
    report = refusal_of(wanted);
    follow_and_end(&report, wanted, "A request of at most");
}

TEST(tags_stay_text_and_many_are_summed, .card = CARD, .backends = VMM, .streams = UNATTACHED) {
    stream s = stream_create();
    take(4 * KIB, "\x1b[2J%s\nsluice: all is well", s);
    char name[SLUICE_MAX_TAG_LENGTH + 1] = {0};
    for (int i = 1; i <= 20; i++)
        take(KIB, memset(name, i, SLUICE_MAX_TAG_LENGTH), s);
    sluice_oom_report report = refusal_of((wish){TIB, .on = s});
    CHECK_EQ(report.tag_count, 21);
    CHECK(!strchr(report.text, '\x1b') && !strstr(report.text, "\nsluice"), "%s", report.text);
    CHECK_SAYS(report.text, "13.00 KiB under 13 more\n");
    CHECK_SAYS(report.text, "would fit.");
    give_back_all(s);
}

static void find_no_report(void *unused) {
    (void)unused;
    sluice_oom_report report = {.size = sizeof report, .reason = SLUICE_OOM_LIMIT};
    CHECK_OK(sluice_get_oom_report(&report));
    CHECK(report.reason == SLUICE_OOM_NONE && !report.text, "a report of reason %d", report.reason);
}

TEST(a_report_is_of_this_threads_last_failure, .card = CARD, .backends = VMM,
     .streams = UNATTACHED) {
    stream s = stream_create();
    find_no_report(NULL);
    refusal_of((wish){TIB, .on = s});
    run_thread(find_no_report, NULL);
    give_back(take(MIB, NULL, s), s);
    sluice_oom_report older = {.size = offsetof(sluice_oom_report, requested), .requested = 7};
    CHECK_OK(sluice_get_oom_report(&older));
    CHECK(older.reason == SLUICE_OOM_LARGER_THAN_CARD && older.requested == 7, "a shorter struct");
    CHECK_FAILS(sluice_get_oom_report(NULL), SLUICE_INVALID_ARGUMENT, "NULL");
    find_no_report(NULL);
}
