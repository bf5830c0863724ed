/* The life of a process on the simulator: reset, poison, fork and exit. */
#include "harness.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>

static void reset(void) {
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
}

static void a_reset_finishes_held_work_and_spares_other_devices(void) {
    use_device(1);
    CUdeviceptr others = new_segment(PAGE);
    cu.sluice_sim_hold(NULL);
    CUevent event = recorded_on(NULL);
    use_device(0);
    CUdeviceptr page = new_pages(1);
    CUdeviceptr segment = new_segment(PAGE);
    CUstream stream = new_stream();
    cu.sluice_sim_hold(stream);
    fill(page, PAGE, 1, stream);
    fill(segment, PAGE, 1, stream);
    recorded_on(stream);
    capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    reset();
    EQUAL(cu.sluice_sim_held(0), PAGE);
    EQUAL(cu.sluice_sim_live_events(), 1);
    OK(cu.cuMemUnmap(page, PAGE));
    EQUAL(new_segment(PAGE), segment);
    EQUAL(cu.cuEventQuery(event), CUDA_ERROR_NOT_READY);
    EQUAL(cu.sluice_sim_mapping_at(others, NULL), PAGE);
}

static void *reset_under_own_stream(void *unused) {
    use_device(0);
    OK(cu.cuStreamQuery(CU_STREAM_PER_THREAD));
    reset();
    return unused;
}

static void a_thread_exits_after_a_reset(void) {
    on_another_thread(reset_under_own_stream, NULL);
    OK(cu.cuCtxSynchronize());
}

static void a_stream_from_before_a_reset(void) {
    CUstream stream = new_stream();
    reset();
    cu.cuStreamQuery(stream);
}

static void an_event_from_before_a_reset(void) {
    CUevent event = new_event();
    reset();
    cu.cuEventDestroy_v2(event);
}

static void a_module_from_before_a_reset(void) {
    CUmodule module = NULL;
    CUfunction function = NULL;
    OK(cu.cuModuleLoadData(&module, ""));
    reset();
    load_kernels();
    cu.cuModuleGetFunction(&function, module, "count_wrong_words");
}

static void a_segment_from_before_a_reset(void) {
    CUdeviceptr segment = new_segment(PAGE);
    reset();
    cu.cuMemFree_v2(segment);
}

static void pinned_memory_from_before_a_reset(void) {
    void *pinned = new_pinned(KIB);
    reset();
    cu.sluice_sim_tolerate_violations(true);
    EQUAL(cu.cuMemcpyHtoDAsync_v2(new_pages(1), pinned, 4, NULL), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemFreeHost(pinned), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.sluice_sim_violations(), 2);
}

static void *poison_once_blocked(void *unused) {
    while (cu.sluice_sim_blocked_waits() == 0)
        sched_yield();
    cu.sluice_sim_poison(0);
    return unused;
}

static void poison_ends_a_wait_and_lasts_until_a_reset(void) {
    pthread_t thread;
    cu.sluice_sim_hold(NULL);
    OK(pthread_create(&thread, NULL, poison_once_blocked, NULL));
    EQUAL(cu.cuEventSynchronize(recorded_on(NULL)), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(pthread_join(thread, NULL));
    use_device(1);
    OK(cu.cuCtxSynchronize());
    use_device(0);
    EQUAL(cu.cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    reset();
    OK(cu.cuCtxSynchronize());
    new_handle(PAGE);
}

static void call_the_driver(void) {
    CUcontext context = NULL;
    cu.cuCtxGetCurrent(&context);
}

static void a_late_exit_handler_calls(void) {
    OK(atexit(call_the_driver));
    OK(cu.cuInit(0));
    cu.sluice_sim_tolerate_violations(true);
}

static void an_early_exit_handler_calls(void) {
    OK(atexit(call_the_driver));
}

static void start_and_allocate(void) {
    OK(cu.cuInit(0));
    use_device(0);
    new_segment(PAGE);
}

static void a_child_forked_before_init_works(void) {
    EQUAL(in_child(start_and_allocate), 0);
}

static void *keep_calling(void *stop) {
    while (!*(atomic_bool *)stop)
        call_the_driver();
    return NULL;
}

static void a_child_forked_during_a_call_cannot_call(void) {
    atomic_bool stop = false;
    pthread_t thread;
    OK(pthread_create(&thread, NULL, keep_calling, &stop));
    for (int round = 0; round < 20; round++) {
        int status = in_child(call_the_driver);
        EQUAL(WTERMSIG(status), SIGABRT);
    }
    stop = true;
    OK(pthread_join(thread, NULL));
}

static void a_pool_block_is_freed_ahead_of_its_work(void) {
    CUstream user = new_stream();
    CUdeviceptr block = new_block(MIB, user);
    fill(block, MIB, 1, user);
    cu.cuMemFreeAsync(block, new_stream());
}

static void a_pool_block_is_used_ahead_of_its_allocation(void) {
    fill(new_block(MIB, new_stream()), MIB, 1, new_stream());
}

static void a_pool_block_is_freed_twice(void) {
    CUdeviceptr block = new_block(MIB, NULL);
    OK(cu.cuMemFreeAsync(block, NULL));
    cu.cuMemFreeAsync(block, NULL);
}

static void a_stream_outlives_a_created_context(void) {
    CUcontext context = new_context();
    CUstream stream = new_stream();
    OK(cu.cuCtxDestroy_v2(context));
    cu.cuStreamQuery(stream);
}

static void query_its_stream(CUstream stream, CUresult status, void *data) {
    (void)status, (void)data;
    cu.cuStreamQuery(stream);
}

static void a_stream_callback_calls_the_driver(void) {
    cu.cuStreamAddCallback(new_stream(), query_its_stream, NULL, 0);
}

static const Test tests[] = {
    {TEST(a_pool_block_is_freed_ahead_of_its_work), .aborts = "is not ordered after"},
    {TEST(a_pool_block_is_used_ahead_of_its_allocation), .aborts = "is not ordered after"},
    {TEST(a_pool_block_is_freed_twice), .aborts = "freed or never allocated"},
    {TEST(a_stream_outlives_a_created_context), .aborts = "destroyed or never created"},
    {TEST(a_stream_callback_calls_the_driver), .aborts = "a stream callback"},
    {TEST(a_reset_finishes_held_work_and_spares_other_devices)},
    {TEST(a_thread_exits_after_a_reset)},
    {TEST(a_stream_from_before_a_reset), .aborts = "cuStreamQuery was given stream"},
    {TEST(an_event_from_before_a_reset), .aborts = "cuEventDestroy_v2 was given event"},
    {TEST(a_module_from_before_a_reset), .aborts = "cuModuleGetFunction was given module"},
    {TEST(a_segment_from_before_a_reset), .aborts = "freed or never allocated"},
    {TEST(pinned_memory_from_before_a_reset), .prints = "pinned memory that a reset destroyed"},
    {TEST(poison_ends_a_wait_and_lasts_until_a_reset)},
    {TEST(a_late_exit_handler_calls), .cold = true, .aborts = "after the driver's exit handler"},
    {TEST(an_early_exit_handler_calls)},
    {TEST(a_child_forked_before_init_works), .cold = true},
    {TEST(a_child_forked_during_a_call_cannot_call), .prints = "in a child forked after cuInit"},
};

TEST_MAIN(tests)
