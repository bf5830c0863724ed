/* Events and host memory do not grow with time. Host memory is measured on bare calls, because the
 * harness's blocks cost more of it than Sluice's. */
#include "support/harness.h"

#include <stdlib.h>

enum { WARM_ROUNDS = 2000, ROUNDS = 50000, FEW_EVENTS = 64 };

typedef void round_function(stream lasting, void *kept);

static void allocate_and_free(size_t size, stream s) {
    void *ptr = NULL;
    CHECK_OK(sluice_alloc(&ptr, size, 0, s.handle));
    CHECK_OK(sluice_free(ptr, s.handle));
}

static void on_a_throwaway_stream(stream lasting, void *kept) {
    (void)lasting;
    stream s = stream_create();
    allocate_and_free(48 * MIB, s);
    allocate_and_free(KIB, s);
    CHECK_OK(sluice_record_stream(kept, s.handle));
    stream_destroy(s);
}

static void on_one_stream(stream lasting, void *kept) {
    allocate_and_free(8 * MIB, lasting);
    allocate_and_free(KIB, lasting);
    CHECK_OK(sluice_record_stream(kept, lasting.handle));
}

/* Runs `round` many times, and returns how far `measure` rose once it was warm. */
static uint64_t growth(uint64_t (*measure)(void), round_function *round, stream lasting) {
    block kept = block_alloc(KIB, stream_create());
    uint64_t when_warm = measure();
    int rounds = WARM_ROUNDS + (is_sanitized() ? WARM_ROUNDS : ROUNDS);
    for (int i = 0; i < rounds; i++) {
        if (i == WARM_ROUNDS)
            when_warm = measure();
        round(lasting, kept.ptr);
    }
    return excess(measure(), when_warm);
}

static stream held_stream(void) {
    stream s = stream_create();
    hold(s);
    return s;
}

TEST(throwaway_streams_leave_no_events, .card = 64 * MIB, .backends = VMM | PLAIN) {
    CHECK_LE(growth(sim()->sluice_sim_live_events, on_a_throwaway_stream, stream_create()),
             FEW_EVENTS);
}

TEST(throwaway_streams_leave_no_host_memory, .card = 64 * MIB, .backends = VMM) {
    CHECK_LE(growth(host_memory, on_a_throwaway_stream, stream_create()), 512 * KIB);
}

TEST(a_long_lived_stream_gathers_no_events, .card = 64 * MIB, .backends = VMM | PLAIN) {
    CHECK_LE(growth(sim()->sluice_sim_live_events, on_one_stream, stream_create()), FEW_EVENTS);
}

TEST(a_long_lived_stream_gathers_no_host_memory, .card = 64 * MIB, .backends = VMM) {
    CHECK_LE(growth(host_memory, on_one_stream, stream_create()), 512 * KIB);
}

TEST(a_stream_that_never_finishes_gathers_no_events, .card = 64 * MIB, .backends = VMM) {
    CHECK_LE(growth(sim()->sluice_sim_live_events, on_one_stream, held_stream()), FEW_EVENTS);
}

static void check_host_bytes_a_block(size_t smallest, size_t largest) {
    enum { COUNT = 1000000 };
    uint64_t state = 1;
    stream s = stream_create();
    void **blocks = (void **)malloc(COUNT * sizeof *blocks);
    CHECK(blocks, "out of host memory");
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = &state; /* so that the array is resident before the count starts */
    uint64_t before = host_memory();
    for (size_t i = 0; i < COUNT; i++) {
        size_t size = smallest + random_below(&state, largest - smallest + 1);
        CHECK_OK(sluice_alloc(&blocks[i], size, 0, s.handle));
    }
    CHECK_LE((host_memory() - before) / COUNT, 127);
    for (size_t i = 0; i < COUNT; i++)
        CHECK_OK(sluice_free(blocks[i], s.handle));
    free((void *)blocks);
}

TEST(a_million_tiny_blocks_cost_under_128_host_bytes_each, .card = 80 * GIB,
     .backends = VMM | PLAIN) {
    check_host_bytes_a_block(1, 512);
}

TEST(a_million_mixed_blocks_cost_under_128_host_bytes_each, .card = 80 * GIB, .backends = VMM,
     .streams = ATTACHED) {
    check_host_bytes_a_block(256, 64 * KIB);
}
