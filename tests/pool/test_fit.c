/* If it fits, it runs: wholly free pages are never the cause of a failure. */
#include "support/harness.h"

#include <stdlib.h>

/* Fills `bytes` with blocks of `size`, frees every second one by address, and returns how many
 * bytes that freed. */
static uint64_t make_checkerboard(uint64_t bytes, size_t size, stream s) {
    block blocks[64];
    size_t count = bytes / size;
    CHECK_LE(count, COUNT_OF(blocks));
    for (size_t i = 0; i < count; i++)
        blocks[i] = block_alloc(size, s);
    sort_by_address(blocks, count);
    for (size_t i = 0; i < count; i += 2)
        block_free(blocks[i]);
    return (count + 1) / 2 * size;
}

static void fill_and_free(uint64_t bytes, size_t size, stream s) {
    size_t count = bytes / size;
    block *blocks = calloc(count, sizeof *blocks);
    CHECK(blocks, "out of host memory");
    for (size_t i = 0; i < count; i++)
        blocks[i] = block_alloc(size, s);
    for (size_t i = 0; i < count; i++)
        block_free(blocks[i]);
    free(blocks);
}

TEST(small_blocks_in_a_big_freed_one_do_not_spoil_it, .card = 64 * MIB, .backends = VMM,
     .gpu = VMM) {
    stream s = stream_create();
    block_free(block_alloc(48 * MIB, s));
    block_alloc(4 * MIB, s);
    block_alloc(4 * MIB, s);
    block_alloc(48 * MIB, s);
}

TEST(tiny_blocks_between_growing_ones_do_not_spoil_them, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    for (size_t size = 2 * MIB; size <= 62 * MIB; size += 2 * MIB) {
        block large = block_alloc(size, s);
        block_alloc(100, s);
        block_free(large);
    }
}

TEST(a_checkerboard_serves_one_large_block, .card = 64 * MIB, .backends = VMM, .gpu = VMM) {
    stream s = stream_create();
    block_alloc(make_checkerboard(64 * MIB, 2 * MIB, s), s);
    CHECK_EQ(stats_now().in_use, 64 * MIB);
    CHECK_EQ(stats_now().pages_moved, 16);
    CHECK_EQ(stats_now().host_waits, 0);
    block_does_not_fit(1, s, "");
}

TEST(a_checkerboard_serves_another_stream, .card = 64 * MIB, .backends = VMM) {
    block_alloc(make_checkerboard(64 * MIB, 4 * MIB, stream_create()), stream_create());
}

TEST(a_checkerboard_serves_small_blocks, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    fill_and_free(make_checkerboard(64 * MIB, 2 * MIB, s), 256 * KIB, s);
}

TEST(a_checkerboard_of_large_pages_serves_one_block, .card = 16 * GIB, .backends = VMM) {
    stream s = stream_create();
    block_alloc(make_checkerboard(16 * GIB, 256 * MIB, s), s);
}

TEST(half_used_pages_are_reported_as_trapped, .card = 64 * MIB, .backends = VMM, .gpu = VMM) {
    stream s = stream_create();
    make_checkerboard(64 * MIB, MIB, s);
    block_does_not_fit(16 * MIB, s, "trapped");
    CHECK_EQ(stats_now().trapped, 32 * MIB);

    for (int i = 0; i < 32; i++)
        block_alloc(MIB, s);
    CHECK_EQ(stats_now().trapped, 0);
}

TEST(half_used_small_pages_are_reported_as_trapped, .card = 32 * MIB, .backends = VMM) {
    stream s = stream_create();
    make_checkerboard(32 * MIB, 512 * KIB, s);
    block_does_not_fit(2 * MIB, s, "trapped");
    CHECK_EQ(stats_now().trapped, 16 * MIB);
}

TEST(large_blocks_are_packed_end_to_end, .card = 64 * MIB, .backends = VMM) {
    stream s = stream_create();
    for (int i = 0; i < 21; i++)
        block_alloc(3 * MIB, s);
    block_alloc(MIB, s);
}

TEST(one_block_can_take_the_whole_card, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(1, s));
    block_free(block_alloc(20 * MIB, s));
    block_free(block_alloc(64 * MIB, s));
    block_does_not_fit((64 * MIB) + 1, s, "");
    block_alloc(1, s);
}

TEST(small_blocks_do_not_hoard_the_card, .card = 16 * GIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    fill_and_free(16 * GIB, 512 * KIB, s);
    block_alloc(15 * GIB, s);
}

TEST(a_large_block_does_not_hoard_the_card, .card = 16 * GIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block_free(block_alloc(15 * GIB, s));
    fill_and_free(16 * GIB, 512 * KIB, s);
}

TEST(sizes_take_turns_to_fill_the_card, .card = 64 * MIB, .backends = VMM | PLAIN,
     .gpu = VMM | PLAIN) {
    const size_t sizes[] = {512 * KIB, 64 * MIB, 16 * KIB, 2 * MIB, 64 * KIB, 32 * MIB};
    const stream streams[] = {stream_create(), stream_create()};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        fill_and_free(64 * MIB, sizes[i], streams[i % 2]);
}

static void cache_small_blocks(void *unused) {
    (void)unused;
    stream s = stream_create();
    for (size_t size = 512; size < MIB; size *= 2)
        fill_and_free(4 * size, size, s);
}

TEST(other_threads_caches_are_emptied_before_failing, .card = 64 * MIB, .backends = VMM | PLAIN) {
    run_threads(cache_small_blocks, NULL, 0, 4);
    block_alloc(64 * MIB, stream_create());
}

TEST(a_failed_request_fails_again, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s1 = stream_create();
    stream s2 = stream_create();
    block kept = block_alloc(24 * MIB, s1);
    block tiny = block_alloc(KIB, s2);
    block pending = block_alloc(24 * MIB, s2);
    hold(s2);
    block_free(tiny);
    block_free(pending);

    block_does_not_fit(42 * MIB, s1, "");
    block_read(kept, s1);
    go_all();
    trim(SLUICE_WAIT);
    block_does_not_fit(42 * MIB, s1, "");
    block_alloc(40 * MIB, s1);
}

TEST(a_wait_for_the_gpu_comes_before_failing, .card = 64 * MIB, .backends = VMM | PLAIN) {
    stream s = stream_create();
    block tiny = block_alloc(KIB, s);
    hold(s);
    block_free(tiny);
    block_alloc(64 * MIB, stream_create());
}
