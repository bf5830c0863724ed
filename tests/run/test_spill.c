/* Under the launcher, live pages move to the host and back. */
#include "spilling.h"

#include <pthread.h>

#define SPILLING(function) TEST(function), .setup = "memory=4GiB"

static void a_lower_limit_moves_pages_out_and_a_higher_one_back(void) {
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 96 * MIB, 1, stream);
    set_limit_mib(32);
    CHECK(await_spilled(64 * MIB));
    EQUAL(stats_of(0).held, 32 * MIB);
    expect_pattern(block, stream);
    for (size_t at = 0; at < block.size; at += PAGE) {
        unsigned type = 0;
        int device = -1;
        OK(cu.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, block.start + at));
        OK(cu.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                    block.start + at));
        CHECK(type == CU_MEMORYTYPE_DEVICE && device == 0);
    }
    set_limit_mib(128);
    CHECK(await_spilled(0));
    expect_pattern(block, stream);
}

static void hot_pages_come_to_the_card_and_then_nothing_moves(void) {
    set_limit_mib(64);
    CUstream stream = new_stream();
    pattern cold = new_pattern("cold", 56 * MIB, 1, stream);
    pattern hot = new_pattern("hot", 24 * MIB, 100, stream);
    EQUAL(spilled_under("hot"), 16 * MIB);
    for (int step = 0; step < 2000 && spilled_under("hot"); step++) {
        expect_pattern(hot, stream);
        sleep_ms(10);
    }
    EQUAL(spilled_under("cold"), 16 * MIB);
    uint64_t moved = stats_of(0).pages_moved;
    for (int step = 0; step < 100; step++) {
        expect_pattern(hot, stream);
        if (step % 20 == 0)
            expect_pattern(cold, stream);
        sleep_ms(10);
    }
    EQUAL(stats_of(0).pages_moved, moved);
}

static void nothing_moves_during_a_capture(void) {
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 32 * MIB, 1, stream);
    expect_pattern(block, stream);
    CUstream captured = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    block.first_word = 50;
    write_pattern(block, captured);
    set_limit_mib(16);
    sleep_ms(1200);
    EQUAL(stats_of(0).spilled, 0);
    CUgraphExec graph = instantiate(end_capture(captured));
    CHECK(await_spilled(16 * MIB));
    OK(cu.cuGraphLaunch(graph, stream));
    expect_pattern(block, stream);
}

/* The held work waits for a launch, as a kernel that spins does. */
static void a_drain_that_cannot_finish_gives_up(void) {
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 32 * MIB, 1, stream);
    expect_pattern(block, stream);
    Gate held = close_gate(new_stream());
    set_limit_mib(16);
    for (int step = 0; step < 12; step++) {
        expect_pattern(block, stream);
        sleep_ms(100);
    }
    STILL_CLOSED(held);
    EQUAL(stats_of(0).spilled, 0);
    open_gate(&held);
    CHECK(await_spilled(16 * MIB));
    expect_pattern(block, stream);
}

static void the_first_spill_does_not_wait_for_work_that_waits_for_the_program(void) {
    set_limit_mib(16);
    CUstream stream = new_stream();
    pattern on_card = new_pattern(NULL, 16 * MIB, 1, stream);
    expect_pattern(on_card, stream);
    Gate held = close_gate(new_stream());
    pattern on_host = new_pattern(NULL, 8 * MIB, 100, stream);
    EQUAL(stats_of(0).spilled, 8 * MIB);
    STILL_CLOSED(held);
    open_gate(&held);
    expect_pattern(on_host, stream);
}

/* Here `idle` is never, so nothing else releases the free pages. */
static void an_idle_program_gets_its_pages_back_in_place_of_free_ones(void) {
    set_limit_mib(64);
    CUstream stream = new_stream();
    pattern dropped = new_pattern(NULL, 48 * MIB, 1, stream);
    pattern kept = new_pattern(NULL, 32 * MIB, 100, stream);
    EQUAL(stats_of(0).spilled, 16 * MIB);
    OK(cu.cuMemFreeAsync(dropped.start, stream));
    CHECK(await_spilled(0));
    expect_pattern(kept, stream);
}

static void *open_after_three_seconds(void *gate) {
    sleep_ms(3000);
    open_gate(gate);
    return NULL;
}

/* As in a job whose hot pages are on the host, which needs the move most. */
static void pages_move_although_seconds_of_work_are_always_queued(void) {
    enum { MOST_STEPS = 80 };
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 32 * MIB, 1, stream);
    set_limit_mib(24);
    CHECK(await_spilled(8 * MIB));
    static Gate slow_work[MOST_STEPS];
    pthread_t openers[MOST_STEPS];
    int step = 0;
    for (; stats_of(0).held > 16 * MIB; step++) {
        BELOW(step, MOST_STEPS);
        slow_work[step] = close_gate(stream);
        OK(pthread_create(&openers[step], NULL, open_after_three_seconds, &slow_work[step]));
        if (step == 0)
            set_limit_mib(16);
        sleep_ms(250);
    }
    while (step > 0)
        OK(pthread_join(openers[--step], NULL));
    expect_pattern(block, stream);
}

static const Test tests[] = {
    {SPILLING(a_lower_limit_moves_pages_out_and_a_higher_one_back)},
    {SPILLING(hot_pages_come_to_the_card_and_then_nothing_moves)},
    {SPILLING(nothing_moves_during_a_capture)},
    {SPILLING(a_drain_that_cannot_finish_gives_up)},
    {SPILLING(the_first_spill_does_not_wait_for_work_that_waits_for_the_program)},
    {SPILLING(an_idle_program_gets_its_pages_back_in_place_of_free_ones)},
    {SPILLING(pages_move_although_seconds_of_work_are_always_queued)},
};

TEST_MAIN(tests)
