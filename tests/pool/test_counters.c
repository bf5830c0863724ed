/* sluice_get_stats, sluice_reset_peaks and sluice_get_block_info. After every step of every test,
 * the harness also holds in_use and held to its own count and the driver's. */
#include "support/harness.h"

#include <string.h>

TEST(an_unused_device_reads_as_zeros, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    sluice_stats stats;
    memset(&stats, 0xff, sizeof stats);
    stats.size = sizeof stats;
    CHECK_OK(sluice_get_stats(0, &stats));
    sluice_stats zeros = {.size = sizeof zeros, .driver_calls = stats.driver_calls};
    CHECK(memcmp(&stats, &zeros, sizeof stats) == 0, "a counter is not 0");
    CHECK_OK(sluice_reset_peaks(0));
}

TEST(counters_follow_the_requests, .card = 256 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(1, s);
    block small = block_alloc(1000, s);
    block large = block_alloc((40 * MIB) + 3, s);
    uint64_t most_held = stats_now().held;
    block_free(small);
    block_free(large);
    block_does_not_fit(GIB, s, "");
    trim(SLUICE_WAIT);

    sluice_stats stats = stats_now();
    CHECK_EQ(stats.size, sizeof stats);
    CHECK_EQ(stats.in_use, 1);
    CHECK_EQ(stats.peak_in_use, (40 * MIB) + 1004);
    CHECK_EQ(stats.peak_held, most_held);
    CHECK_EQ(stats.limit, 0);
    CHECK_EQ(stats.trapped, stats.held - 1);
    CHECK_EQ(stats.allocations, 3);
    CHECK_EQ(stats.largest_allocation, (40 * MIB) + 3);
    CHECK_EQ(stats.pages_moved, 0);
    CHECK_EQ(stats.host_waits, 0);
}

TEST(small_hits_are_counted, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    for (size_t size = 1; size <= 500; size++)
        block_free(block_alloc(size, s));
    CHECK_EQ(stats_now().allocations, 500);
    CHECK_EQ(stats_now().largest_allocation, 500);
    CHECK_EQ(stats_now().peak_in_use, 500);
}

TEST(the_peak_errs_by_at_most_a_mebibyte_a_stream, .card = 256 * MIB, .backends = VMM | PLAIN) {
    enum { STREAMS = 4, COUNT = 400 };
    const size_t size = 60 * KIB;
    stream streams[STREAMS];
    block blocks[COUNT];
    for (size_t i = 0; i < STREAMS; i++)
        streams[i] = stream_create();
    for (size_t round = 0; round < STREAMS; round++) {
        for (size_t i = 0; i < COUNT; i++)
            blocks[i] = block_alloc(size, streams[i % (round + 1)]);
        for (size_t i = 0; i < COUNT; i++)
            block_free(blocks[i]);
    }
    CHECK_LE(stats_now().peak_in_use, (COUNT * size) + (STREAMS * MIB));
    CHECK_LE((COUNT * size) - (STREAMS * MIB), stats_now().peak_in_use);
}

TEST(peaks_restart_from_the_present, .card = 256 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_alloc(8 * MIB, s);
    block_free(block_alloc(100 * MIB, s));
    block_free(block_alloc(900 * KIB, s));
    trim(SLUICE_WAIT);
    CHECK_OK(sluice_reset_peaks(0));

    sluice_stats stats = stats_now();
    CHECK_EQ(stats.peak_in_use, 8 * MIB);
    CHECK_EQ(stats.peak_held, stats.held);
    CHECK_EQ(stats.largest_allocation, 0);
    CHECK_EQ(stats.allocations, 3);

    block_free(block_alloc(KIB, s));
    CHECK_EQ(stats_now().peak_in_use, (8 * MIB) + KIB);
    CHECK_EQ(stats_now().largest_allocation, KIB);
}

TEST(pending_counts_frees_behind_unfinished_work, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block first = block_alloc(8 * MIB, s);
    block second = block_alloc(24 * MIB, s);
    hold(s);
    CHECK_EQ(stats_now().pending, 0);
    block_free(first);
    CHECK_EQ(stats_now().pending, 8 * MIB);
    block_free(second);
    CHECK_EQ(stats_now().pending, 32 * MIB);
    block_alloc(8 * MIB, s);
    CHECK_EQ(stats_now().pending, 24 * MIB);
}

TEST(host_waits_counts_an_allocation_that_waited, .card = 16 * GIB, .limit = 8 * GIB,
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    block tiny = block_alloc(KIB, s);
    hold(s);
    block_free(tiny);
    block_alloc(8 * GIB, s); /* needs the small page's memory, in a page of another size */
    CHECK_LE(1, sim()->sluice_sim_blocked_waits());
    /* On `plain` it waits a second time, in cuMemFree. */
    CHECK_EQ(stats_now().host_waits, running()->backend == VMM ? 1 : 2);
}

TEST(driver_calls_is_what_the_driver_saw, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    uint64_t counted = stats_now().driver_calls;
    uint64_t seen = sim()->sluice_sim_calls(NULL);
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, 8 * MIB, 0, s.handle));
    CHECK_OK(sluice_free(ptr, s.handle));
    CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    CHECK_LE(counted + 1, stats_now().driver_calls);
    CHECK_EQ(stats_now().driver_calls - counted, sim()->sluice_sim_calls(NULL) - seen);
}

enum { UNTOUCHED = 0xa5 };

static void check_untouched_from(const unsigned char *bytes, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        CHECK(bytes[i] == UNTOUCHED, "byte %zu was written", i);
}

TEST(stats_of_an_older_or_newer_caller_are_filled_as_far_as_both_know, .card = 64 * MIB,
     .backends = VMM, .streams = UNATTACHED) {
    union {
        sluice_stats stats;
        unsigned char bytes[2 * sizeof(sluice_stats)];
    } room;
    block_alloc(1000, stream_create());

    memset(&room, UNTOUCHED, sizeof room);
    room.stats.size = offsetof(sluice_stats, peak_in_use);
    CHECK_OK(sluice_get_stats(0, &room.stats));
    CHECK_EQ(room.stats.in_use, 1000);
    CHECK_EQ(room.stats.held, 2 * MIB);
    check_untouched_from(room.bytes, offsetof(sluice_stats, peak_in_use), sizeof room);

    room.stats.size = sizeof room - 8;
    CHECK_OK(sluice_get_stats(0, &room.stats));
    CHECK_EQ(room.stats.allocations, 1);
    check_untouched_from(room.bytes, sizeof room - 8, sizeof room);
}

TEST(block_info_of_a_newer_caller_is_filled, .card = 64 * MIB, .backends = VMM,
     .streams = UNATTACHED) {
    union {
        sluice_block_info info;
        unsigned char bytes[2 * sizeof(sluice_block_info)];
    } room;
    memset(&room, UNTOUCHED, sizeof room);
    room.info.size = sizeof room - 8;
    CHECK_OK(sluice_get_block_info(block_alloc(1000, stream_create()).ptr, &room.info));
    CHECK_EQ(room.info.requested, 1000);
    check_untouched_from(room.bytes, sizeof room - 8, sizeof room);
}

/* The harness checks `requested` and `device`, and uses all of `usable`, for every block. */
TEST(usable_bytes_are_close_to_the_request, .card = GIB, .simulator = "devices=2", .device = 1,
     .backends = VMM | PLAIN) {
    stream s = stream_create();
    for (size_t edge = 2; edge <= 32 * MIB; edge *= 2) {
        for (size_t size = edge - 1; size <= edge + 1; size++) {
            block b = block_alloc(size, s);
            CHECK_LE(b.usable, round_up(size + (size / 4), 512));
        }
    }
}
