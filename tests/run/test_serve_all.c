/* serve=all: cuMemAlloc and cuMemFree keep their meaning on Sluice. */
#include "served.h"

static void plain_allocations_are_served(void) {
    CUdeviceptr segment = new_segment(1000);
    CHECK(is_served(segment));
    EQUAL(stats_of(0).in_use, 1000);
    OK(cu.cuMemFree_v2(segment));
    OK(cu.cuMemFree_v2(0));
    CUstream stream = new_stream();
    OK(cu.cuMemFreeAsync(new_segment(MIB), stream));
    CHECK(is_served(segment = new_block(MIB, stream)));
    OK(cu.cuMemFreeAsync(segment, stream));
    expect_all_returns();
}

static void bad_requests_get_the_drivers_answers(void) {
    CUdeviceptr segment = 0;
    EQUAL(cu.cuMemAlloc_v2(&segment, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemAlloc_v2(NULL, MIB), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemAlloc_v2(&segment, 8 * TIB), CUDA_ERROR_OUT_OF_MEMORY);
    segment = new_segment(MIB);
    EQUAL(cu.cuMemFree_v2(segment + 512), CUDA_ERROR_INVALID_VALUE);
    OK(cu.cuMemFree_v2(segment));
    EQUAL(cu.cuMemFree_v2(segment), CUDA_ERROR_INVALID_VALUE);
    OK(cu.cuCtxSetCurrent(NULL));
    EQUAL(cu.cuMemAlloc_v2(&segment, MIB), CUDA_ERROR_INVALID_CONTEXT);
}

static void memory_is_usable_on_any_stream_at_once(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    CUstream user = new_stream();
    CUstream freers[] = {new_stream(), NULL};
    for (size_t i = 0; i < 2; i++) {
        Gate gate = free_behind_a_gate(freers[i]);
        pthread_t opener = open_on_another_thread(&gate);
        CUdeviceptr segment = new_segment(BIG);
        fill(segment, BIG, 2, user);
        OK(pthread_join(opener, NULL));
        OK(cu.cuCtxSynchronize());
        EQUAL(read_word(segment, user), 2);
        OK(cu.cuMemFree_v2(segment));
    }
}

static void *free_with_no_context(void *segment) {
    OK(cu.cuMemFree_v2(*(CUdeviceptr *)segment));
    EQUAL(current_context(), NULL);
    return NULL;
}

static void expect_free_to_wait(bool with_context) {
    CUstream user = new_stream();
    CUdeviceptr segment = new_segment(BIG);
    Gate gate = close_gate(user);
    fill(segment, BIG, 1, user);
    pthread_t opener = open_on_another_thread(&gate);
    if (with_context)
        OK(cu.cuMemFree_v2(segment));
    else
        on_another_thread(free_with_no_context, &segment);
    OK(cu.cuEventQuery(gate.passed));
    OK(cu.cuMemPoolTrimTo(default_pool(0), 0));
    EQUAL(stats_of(0).held, 0);
    OK(pthread_join(opener, NULL));
}

static void a_free_waits_for_every_stream(void) {
    expect_free_to_wait(true);
    expect_free_to_wait(false);
    new_context();
    expect_free_to_wait(true);
}

static void the_limit_covers_both_kinds(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    CUdeviceptr segment = new_segment(BIG);
    CUdeviceptr refused = 0;
    EQUAL(cu.cuMemAllocAsync(&refused, BIG, NULL), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cu.cuMemAlloc_v2(&refused, BIG), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cu.cuMemFree_v2(segment));
    new_block(BIG, NULL);
}

static void a_contexts_end_frees_its_plain_allocations(void) {
    CUcontext context = new_context();
    new_segment(4 * MIB);
    OK(cu.cuCtxDestroy_v2(context));
    EQUAL(stats_of(0).in_use, 0);
    new_segment(4 * MIB);
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
    expect_all_returns();
}

static void managed_memory_is_the_drivers(void) {
    CUdeviceptr managed = 0;
    OK(cu.cuMemAllocManaged(&managed, MIB, 1));
    CHECK(!is_served(managed));
    OK(cu.cuMemFree_v2(managed));
}

static void a_relaxed_capture_can_allocate(void) {
    CUstream stream = new_blocking_stream();
    OK(cu.cuMemFree_v2(new_segment(MIB)));
    OK(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CUdeviceptr segment = new_segment(4 * MIB);
    fill(segment, 4 * MIB, 5, stream);
    OK(cu.cuGraphLaunch(instantiate(end_capture(stream)), stream));
    EQUAL(read_word(segment, stream), 5);
    OK(cu.cuMemFree_v2(segment));
}

static const Test tests[] = {
    {SERVED(plain_allocations_are_served)},
    {SERVED(bad_requests_get_the_drivers_answers)},
    {SERVED(memory_is_usable_on_any_stream_at_once)},
    {SERVED(a_free_waits_for_every_stream)},
    {SERVED(the_limit_covers_both_kinds)},
    {SERVED(a_contexts_end_frees_its_plain_allocations)},
    {SERVED(managed_memory_is_the_drivers)},
    {SERVED(a_relaxed_capture_can_allocate)},
};

TEST_MAIN(tests)
