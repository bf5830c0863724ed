/* A peak that is over leaves nothing behind, on the card or on the host. */
#include "scale.h"

#include <stdlib.h>
#include <string.h>

/* The later blocks fit none of the holes, so each either moves pages or takes more. */
static void check_that_a_small_job_holds_little(stream s) {
    block first[16];
    for (size_t i = 0; i < COUNT_OF(first); i++)
        first[i] = block_alloc(128 * MIB, s);
    for (size_t i = 0; i < COUNT_OF(first); i += 2)
        block_free(first[i]);
    for (int i = 0; i < 4; i++)
        block_alloc(256 * MIB, s);
    CHECK_LE(stats_now().held, live_bytes(0) + (live_bytes(0) / 10));
}

TEST(a_small_job_holds_little, AT_SCALE, .backends = VMM) {
    check_that_a_small_job_holds_little(stream_create());
}

TEST(slack_forgets_a_peak_that_was_trimmed, AT_SCALE, .backends = VMM) {
    stream s = stream_create();
    block_free(block_alloc(16 * GIB, s));
    trim(SLUICE_WAIT);
    check_that_a_small_job_holds_little(s);
}

TEST(slack_forgets_a_peak_that_went_back_when_idle, AT_SCALE, .backends = VMM) {
    stream s = stream_create();
    block_free(block_alloc(16 * GIB, s));
    sim()->sluice_sim_advance(DEFAULT_IDLE + SECOND);
    CHECK_EQ(stats_now().held, 0);
    check_that_a_small_job_holds_little(s);
}

/* Returns the most host memory that may stay. */
static uint64_t make_and_free_many_blocks(void) {
    enum { COUNT = 2000000 };
    static void *blocks[COUNT];
    stream s = stream_create();
    block_free(block_alloc(KIB, s));
    explicit_bzero((void *)blocks, sizeof blocks);
    uint64_t before = host_memory();
    for (size_t i = 0; i < COUNT; i++)
        CHECK_OK(sluice_alloc(&blocks[i], 512, 0, s.handle));
    uint64_t taken = host_memory() - before;
    for (size_t i = 0; i < COUNT; i++)
        CHECK_OK(sluice_free(blocks[i], s.handle));
    return before + (taken / 10);
}

TEST(host_memory_goes_back_with_its_blocks, AT_SCALE, .backends = VMM) {
    uint64_t most = make_and_free_many_blocks();
    trim(SLUICE_WAIT);
    CHECK_LE(host_memory(), most);
}

TEST(host_memory_goes_back_when_idle, AT_SCALE, .backends = VMM) {
    uint64_t most = make_and_free_many_blocks();
    sim()->sluice_sim_advance(DEFAULT_IDLE + SECOND);
    CHECK_LE(host_memory(), most);
}
