/* Streams and contexts under the launcher, on any driver: they come and go unannounced. */
#include "served.h"

#include <stdatomic.h>

static void another_stream_waits_for_a_freed_block(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    CUstream streams[] = {new_stream(), new_stream(),         NULL,
                          new_stream(), CU_STREAM_PER_THREAD, new_stream()};
    for (size_t i = 1; i < sizeof streams / sizeof(CUstream); i++) {
        Gate gate = free_behind_a_gate(streams[i - 1]);
        expect_safe_reuse(&gate, streams[i]);
    }
    expect_all_returns();
}

static void a_warm_stream_needs_no_driver_call(void) {
    CUstream stream = new_stream();
    CUmemoryPool pool = default_pool(0);
    OK(cu.cuMemFreeAsync(new_block_from(pool, 4 * MIB, stream), stream));
    uint64_t before = stats_of(0).driver_calls;
    for (int i = 0; i < 100; i++)
        OK(cu.cuMemFreeAsync(new_block_from(pool, 4 * MIB, stream), stream));
    EQUAL(stats_of(0).driver_calls, before);
}

static void a_new_stream_may_have_a_dead_ones_handle(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    CUstream stream = new_stream();
    Gate gate = free_behind_a_gate(stream);
    OK(cu.cuStreamDestroy_v2(stream));
    stream = new_stream();
    expect_safe_reuse(&gate, stream);
    OK(cu.cuStreamDestroy(stream)); /* The first form, which waits. */
    expect_all_returns();
}

static void throwaway_streams_leave_nothing(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    uint64_t events = cu.sluice_sim_live_events ? cu.sluice_sim_live_events() : 0;
    for (uint32_t i = 0; i < 200; i++) {
        CUstream stream = NULL;
        OK(cu.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
        CUdeviceptr block = new_block(BIG, stream);
        fill(block, BIG, i, stream);
        OK(cu.cuMemFreeAsync(block, stream));
        OK(cu.cuStreamDestroy_v2(stream));
    }
    expect_all_returns();
    if (cu.sluice_sim_live_events)
        BELOW(cu.sluice_sim_live_events(), events + 50);
}

typedef struct Free {
    CUdeviceptr block;
    CUstream stream;
    atomic_int result;
} Free;

static void free_it(void *argument) {
    Free *wanted = argument;
    wanted->result = cu.cuMemFreeAsync(wanted->block, wanted->stream);
}

static void *free_with_no_context(void *argument) {
    free_it(argument);
    EQUAL(current_context(), NULL);
    return NULL;
}

static void a_free_needs_no_context(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    Free wanted = {.stream = new_stream(), .result = -1};
    wanted.block = new_block(BIG, wanted.stream);
    Gate gate = close_gate(wanted.stream);
    fill(wanted.block, BIG, 1, wanted.stream);
    on_another_thread(free_with_no_context, &wanted);
    OK(wanted.result);
    expect_safe_reuse(&gate, new_stream());
}

static void a_stream_callback_can_free(void) {
    Free wanted = {.stream = new_stream(), .result = -1};
    wanted.block = new_block(BIG, wanted.stream);
    fill(wanted.block, BIG, 1, wanted.stream);
    OK(cu.cuLaunchHostFunc(wanted.stream, free_it, &wanted));
    OK(cu.cuStreamSynchronize(wanted.stream));
    OK(wanted.result);
    expect_all_returns();
}

static void outlive_the_primary_context(CUresult (*end)(CUdevice)) {
    CUstream stream = new_stream();
    CUdeviceptr kept = new_block(4 * MIB, stream);
    CUdeviceptr freed_first = new_block(4 * MIB, stream);
    fill(kept, 4 * MIB, 7, stream);
    OK(cu.cuMemFreeAsync(new_block(4 * MIB, stream), stream));
    OK(cu.cuMemFreeAsync(new_block(KIB, NULL), NULL));
    OK(cu.cuCtxSynchronize());
    OK(end(0));

    use_device(0);
    stream = new_stream();
    OK(cu.cuMemFreeAsync(freed_first, stream));
    CUdeviceptr fresh = new_block(8 * MIB, stream);
    CHECK(is_served(fresh));
    fill(fresh, 8 * MIB, 8, stream);
    EQUAL(read_word(kept, stream), 7);
    OK(cu.cuMemFreeAsync(kept, stream));
    OK(cu.cuMemFreeAsync(fresh, stream));
    expect_all_returns();
}

static void blocks_outlive_a_reset(void) {
    outlive_the_primary_context(cu.cuDevicePrimaryCtxReset_v2);
    outlive_the_primary_context(cu.cuDevicePrimaryCtxReset);
}

static void blocks_outlive_the_programs_last_release(void) {
    outlive_the_primary_context(cu.cuDevicePrimaryCtxRelease_v2);
}

static void a_created_context_is_served_in_order(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    CUstream primary = new_stream();
    CUcontext context = new_context();
    CUstream streams[] = {new_stream(), new_stream(), NULL, new_stream()};
    for (size_t i = 1; i < sizeof streams / sizeof(CUstream); i++) {
        Gate gate = free_behind_a_gate(streams[i - 1]);
        expect_safe_reuse(&gate, streams[i]);
        EQUAL(current_context(), context);
    }
    Gate gate = free_behind_a_gate(streams[0]);
    OK(cu.cuCtxPopCurrent_v2(NULL));
    expect_safe_reuse(&gate, primary);
}

static void blocks_outlive_a_created_context(void) {
    for (uint32_t round = 0; round < 2; round++) {
        CUcontext context = new_context();
        CUstream stream = new_stream();
        CUdeviceptr kept = new_block(4 * MIB, stream);
        fill(kept, 4 * MIB, round, stream);
        OK(cu.cuMemFreeAsync(new_block(4 * MIB, stream), stream));
        OK(cu.cuCtxSynchronize());
        OK(cu.cuCtxDestroy_v2(context));

        stream = new_stream();
        EQUAL(read_word(kept, stream), round);
        OK(cu.cuMemFreeAsync(kept, stream));
        expect_all_returns();
    }
}

static const Test tests[] = {
    {SERVED(another_stream_waits_for_a_freed_block)},
    {SERVED(a_warm_stream_needs_no_driver_call)},
    {SERVED(a_new_stream_may_have_a_dead_ones_handle)},
    {SERVED(throwaway_streams_leave_nothing)},
    {SERVED(a_free_needs_no_context)},
    {SERVED(a_stream_callback_can_free)},
    {SERVED(blocks_outlive_a_reset)},
    {SERVED(a_created_context_is_served_in_order)},
    {SERVED(blocks_outlive_a_created_context)},
    {TEST(blocks_outlive_the_programs_last_release)},
};

TEST_MAIN(tests)
