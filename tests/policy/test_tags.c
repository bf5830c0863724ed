/* Tags: their names, counters and limits, and where their blocks lie. */
#include "shorthands.h"

#include <stdio.h>
#include <string.h>

static bool has_tag(const char *name) {
    return sluice_get_tag() && strcmp(sluice_get_tag(), name) == 0;
}

static void allocate_in_a_new_thread(void *item) {
    const stream *s = item;
    CHECK(!sluice_get_tag(), "the thread inherited a tag");
    block_alloc(KIB, *s);
    CHECK_OK(sluice_set_tag("theirs"));
    block_alloc(2 * KIB, *s);
}

TEST(a_tag_belongs_to_its_thread, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    char name[] = "ours";
    CHECK_OK(sluice_set_tag(name));
    name[0] = 'h';
    run_thread(allocate_in_a_new_thread, &s);
    CHECK(has_tag("ours"), "the tag changed");
    CHECK_OK(sluice_set_tag(sluice_get_tag()));
    block_alloc(4 * KIB, s);
    CHECK_OK(sluice_set_tag(NULL));
    CHECK(!sluice_get_tag(), "the tag stayed");
    block_alloc(8 * KIB, s);
    CHECK_EQ(tag_stats(0, "theirs").in_use, 2 * KIB);
    CHECK_EQ(tag_stats(0, "ours").in_use, 4 * KIB);
}

TEST(a_call_may_name_a_tag_for_a_thread_without_one, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    void *ptr = NULL;
    void *kept[3][2];
    for (int round = 0; round < 3; round++) { /* later rounds meet the stream's cache */
        CHECK_OK(sluice_alloc_tagged(&kept[round][0], KIB, 0, s.handle, "a"));
        CHECK_OK(sluice_alloc_tagged(&ptr, KIB, 0, s.handle, "b"));
        CHECK_OK(sluice_free(ptr, s.handle));
        CHECK_OK(sluice_alloc(&kept[round][1], KIB, 0, s.handle));
    }
    CHECK(!sluice_get_tag(), "the call's tag stayed");
    CHECK_OK(sluice_set_tag("own"));
    CHECK_OK(sluice_alloc_tagged(&ptr, 4 * KIB, 0, s.handle, "a"));
    CHECK_EQ(tag_stats(0, "a").in_use, 3 * KIB);
    CHECK_EQ(tag_stats(0, "b").allocations, 3);
    CHECK_EQ(tag_stats(0, "own").in_use, 4 * KIB);

    sluice_stats few = {.size = offsetof(sluice_stats, trapped), .trapped = 7};
    CHECK_OK(sluice_get_stats(0, &few));
    CHECK_EQ(few.in_use, 10 * KIB);
    CHECK_EQ(few.trapped, 7);

    for (int i = 0; i < 6; i++)
        CHECK_OK(sluice_free(kept[i / 2][i % 2], s.handle));
    CHECK_OK(sluice_free(ptr, s.handle));
    CHECK_EQ(sluice_alloc_tagged(&ptr, KIB, 0, s.handle, ""), SLUICE_INVALID_ARGUMENT);
    CHECK(!ptr, "a failed call left a pointer");
}

TEST(a_limit_counts_the_blocks_that_caches_handed_out_before_it, .card = 64 * MIB,
     .backends = VMM | PLAIN, .streams = ATTACHED) {
    stream s = stream_create();
    block blocks[8];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = tagged_block("a", KIB, s);
        for (size_t i = 0; round == 0 && i < COUNT_OF(blocks); i++)
            block_free(blocks[i]);
    }
    CHECK_OK(sluice_set_tag_limit(0, "a", 9 * KIB));
    CHECK_OK(sluice_set_tag("a"));
    block_alloc(KIB, s);
    block_does_not_fit(KIB, s, "tag");
    block_free(blocks[0]);
    block_alloc(KIB, s);
    CHECK_EQ(tag_stats(0, "a").allocations, 18);
    CHECK_EQ(tag_stats(0, "a").peak_in_use, 9 * KIB);
}

TEST(a_tag_has_its_own_counters, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    tagged_block(NULL, 4 * MIB, s);
    tagged_block("a", 1000, s);
    block large = tagged_block("a", 8 * MIB, s);
    tagged_block("b", 6 * MIB, s);
    CHECK_EQ(tag_stats(0, "a").in_use, (8 * MIB) + 1000);
    CHECK_EQ(tag_stats(0, "a").held, 10 * MIB);

    hold(s);
    CHECK_OK(sluice_set_tag("b")); /* a free counts under the block's tag, not the thread's */
    block_free(large);
    sluice_stats a = tag_stats(0, "a");
    CHECK_EQ(a.in_use, 1000);
    CHECK_EQ(a.peak_in_use, (8 * MIB) + 1000);
    CHECK_EQ(a.allocations, 2);
    CHECK_EQ(a.largest_allocation, 8 * MIB);
    CHECK_EQ(a.pending, 8 * MIB);
    CHECK_EQ(a.trapped, (2 * MIB) - 1000);
    CHECK_EQ(tag_stats(0, "b").in_use, 6 * MIB);
    CHECK_EQ(tag_stats(0, "b").pending, 0);
    CHECK_EQ(tag_stats(0, "A").allocations, 0);

    CHECK_OK(sluice_reset_peaks(0));
    CHECK_EQ(tag_stats(0, "a").peak_in_use, 1000);
}

TEST(tags_are_counted_apart_inside_a_reservation, .card = 64 * MIB, .limit = 32 * MIB,
     .settings = "policy=fixed", .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(tagged_block("a", KIB, s));
    tagged_block("b", KIB, s);
    tagged_block("a", 8 * MIB, s);
    CHECK_EQ(tag_stats(0, "a").in_use, 8 * MIB);
    CHECK_EQ(tag_stats(0, "b").in_use, KIB);
}

TEST(a_tag_is_counted_and_limited_on_each_device, .card = 64 * MIB, .simulator = "devices=2",
     .backends = VMM, .streams = UNATTACHED) {
    CHECK_OK(sluice_set_tag_limit(1, "model", 4 * MIB));
    CHECK_OK(sluice_set_tag("model"));
    for (int round = 0; round < 2; round++) {
        block_alloc(8 * MIB, stream_default(0));
        block_alloc(2 * MIB, stream_default(1));
    }
    block_does_not_fit(KIB, stream_default(1), "tag 'model'");
    CHECK_EQ(tag_stats(0, "model").in_use, 16 * MIB);
    CHECK_EQ(tag_stats(1, "model").in_use, 4 * MIB);
}

TEST(a_tags_limit_binds_only_that_tag, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    CHECK_OK(sluice_set_tag_limit(0, "tenant", 8 * MIB));
    tagged_block("other", 16 * MIB, s);
    CHECK_OK(sluice_set_tag("tenant"));
    block_free(block_alloc(KIB, s)); /* a cached block must not get past the limit */
    block full = block_alloc(8 * MIB, s);
    block_does_not_fit(KIB, s, "tag 'tenant'");
    CHECK_EQ(tag_stats(0, "tenant").limit, 8 * MIB);
    CHECK_EQ(tag_stats(0, "tenant").failures, 2);
    CHECK_EQ(tag_stats(0, "other").failures, 0);
    CHECK_EQ(stats_now().failures, 2);

    hold(s);
    block_free(full);
    block_alloc(8 * MIB, s);
    CHECK_OK(sluice_set_tag_limit(0, "tenant", 4 * MIB));
    block_does_not_fit(1, s, "tag 'tenant'");
    CHECK_OK(sluice_set_tag_limit(0, "tenant", 0));
    block_alloc(16 * MIB, s);
}

TEST(a_failed_request_is_not_charged_to_its_tag, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(48 * MIB, s);
    CHECK_OK(sluice_set_tag_limit(0, "tenant", 32 * MIB));
    CHECK_OK(sluice_set_tag("tenant"));
    block_does_not_fit(32 * MIB, s, "would not fit on the card");
    block_does_not_fit(SIZE_MAX, s, "out of memory");
    CHECK_EQ(tag_stats(0, "tenant").in_use, 0);
    CHECK_EQ(tag_stats(0, "tenant").peak_in_use, 0);
    CHECK_EQ(tag_stats(0, "tenant").allocations, 0);
    block_alloc(16 * MIB, s);
}

static void take_all_that_the_tag_allows(void *unused) {
    (void)unused;
    stream s = stream_create();
    CHECK_OK(sluice_set_tag("tenant"));
    block b;
    sluice_status status = SLUICE_OK;
    while (status == SLUICE_OK)
        status = block_try_alloc(&b, 16 * KIB, 0, s);
    CHECK_FAILS(status, SLUICE_OUT_OF_MEMORY, "tag 'tenant'");
}

TEST(threads_share_a_tags_limit_exactly, .card = 64 * MIB, .backends = VMM) {
    CHECK_OK(sluice_set_tag_limit(0, "tenant", 4 * MIB));
    run_threads(take_all_that_the_tag_allows, NULL, 0, 4);
    CHECK_EQ(live_bytes(0), 4 * MIB);
    CHECK_EQ(tag_stats(0, "tenant").in_use, 4 * MIB);
}

static void check_that_the_name_is_refused(const char *name, const char *words) {
    sluice_stats stats = {.size = sizeof stats};
    CHECK_FAILS(sluice_set_tag_limit(0, name, MIB), SLUICE_INVALID_ARGUMENT, words);
    CHECK_FAILS(sluice_get_tag_stats(0, name, &stats), SLUICE_INVALID_ARGUMENT, words);
    CHECK_FAILS(sluice_end_tag(name, NULL, NULL), SLUICE_INVALID_ARGUMENT, words);
    if (!name)
        return; /* the other calls give NULL a meaning */
    CHECK_FAILS(sluice_set_tag(name), SLUICE_INVALID_ARGUMENT, words);
    CHECK_FAILS(sluice_pause(name, 0), SLUICE_INVALID_ARGUMENT, words);
    CHECK_FAILS(sluice_resume(name), SLUICE_INVALID_ARGUMENT, words);
}

TEST(a_bad_name_is_refused, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    char too_long[SLUICE_MAX_TAG_LENGTH + 2] = "";
    memset(too_long, 'x', SLUICE_MAX_TAG_LENGTH + 1);
    CHECK_OK(sluice_set_tag("kept"));
    check_that_the_name_is_refused(NULL, "NULL");
    check_that_the_name_is_refused("", "empty");
    check_that_the_name_is_refused(too_long, "255");
    CHECK(has_tag("kept"), "a refused name changed the tag");
    CHECK_FAILS(sluice_set_tag_limit(1, "kept", MIB), SLUICE_INVALID_DEVICE, "1");
}

TEST(any_text_is_a_name, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    char longest[2][SLUICE_MAX_TAG_LENGTH + 1] = {"", ""};
    memset(longest[0], 'x', SLUICE_MAX_TAG_LENGTH);
    memset(longest[1], 'x', SLUICE_MAX_TAG_LENGTH);
    longest[1][SLUICE_MAX_TAG_LENGTH - 1] = 'y';
    const char *const names[] = {longest[0], longest[1], "a", "a ", "%s%n", "\xff", "\xc3\xa9"};
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        tagged_block(names[i], i + 1, s);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        CHECK_EQ(tag_stats(0, names[i]).in_use, i + 1);
}

TEST(a_name_stays_text_in_a_message, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    const char *name = "red\x1b[31m\n";
    CHECK_OK(sluice_set_tag_limit(0, name, 1));
    CHECK_OK(sluice_set_tag(name));
    block_does_not_fit(KIB, stream_create(), "red");
    const char *message = sluice_last_error();
    CHECK(!strchr(message, '\x1b') && !strstr(message, "[31m\n"), "the name has its control bytes");
}

TEST(too_many_tags_are_refused_until_one_ends, .card = 64 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    char name[32];
    for (int i = 0; i < 1023; i++) {
        snprintf(name, sizeof name, "tenant %d", i);
        CHECK_OK(sluice_set_tag_limit(0, name, MIB));
    }
    block b;
    CHECK_OK(sluice_set_tag("one more"));
    CHECK_FAILS(block_try_alloc(&b, KIB, 0, stream_create()), SLUICE_UNSUPPORTED, "sluice_end_tag");
    end_tag(name);
    block_alloc(2 * MIB, stream_create());
}

static bool share_a_page(block a, block b) {
    const uint64_t page = 2 * MIB;
    return address_of(a) / page <= (address_of(b) + b.size - 1) / page &&
           address_of(b) / page <= (address_of(a) + a.size - 1) / page;
}

TEST(tags_never_share_a_page, .card = 256 * MIB, .backends = VMM) {
    const char *const tags[] = {NULL, "a", "b"};
    block blocks[30] = {{0}}; /* each under the tag of its index */
    stream s = stream_create();
    uint64_t seed = 1;
    for (int step = 0; step < 600; step++) {
        size_t i = random_below(&seed, COUNT_OF(blocks));
        if (blocks[i].ptr)
            block_free(blocks[i]);
        size_t size = 1 + random_below(&seed, KIB << random_below(&seed, 13));
        blocks[i] = tagged_block(tags[i % COUNT_OF(tags)], size, s);
        for (size_t j = 0; j < COUNT_OF(blocks); j++)
            if (blocks[j].ptr && j % COUNT_OF(tags) != i % COUNT_OF(tags))
                CHECK(!share_a_page(blocks[i], blocks[j]), "at step %d", step);
    }
}

TEST(a_tag_does_not_strand_its_memory, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(tagged_block("model", 40 * MIB, s));
    block_free(tagged_block("model", 60 * MIB, s));
    block_alloc(60 * MIB, s);
}

TEST(a_tags_free_pages_serve_everyone, .card = 64 * MIB, .backends = VMM | PLAIN) {
    const char *const tags[] = {"a", NULL, "b", "a"};
    const stream streams[] = {stream_create(), stream_create()};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        stream s = streams[i % 2];
        block whole = tagged_block(tags[i], 64 * MIB, s);
        hold(s);
        block_free(whole);
        block_free(tagged_block(tags[i], KIB, s));
    }
}

TEST(tags_that_take_turns_do_not_add_up, .card = 256 * MIB, .settings = "slack=0",
     .backends = VMM) {
    const char *const tags[] = {"a", "b", NULL, "c"};
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        block_free(tagged_block(tags[i], 40 * MIB, s));
    CHECK_EQ(stats_now().peak_held, 40 * MIB);
}
