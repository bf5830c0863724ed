/* PyTorch's and CuPy's blocks, in use in contexts from cuCtxCreate. */
#include "owners.h"

#include <stdatomic.h>
#include <time.h>

static void streams_of_another_context_own_their_blocks_apart(void) {
    (void)new_context();
    late_read pending = read_late_and_free(new_stream());
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

/* Work on it is not covered by a fence on the primary context's. */
static void its_null_stream_is_waited_for(void) {
    overwrite_on(NULL);
    OK(cu.cuCtxSynchronize());
    (void)new_context();
    late_read pending = read_late_and_free(NULL);
    use_device(0);
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

static void a_request_on_that_stream_spares_a_capture_beside_it(void) {
    (void)new_context();
    CUstream blocking = NULL;
    OK(cu.cuStreamCreate(&blocking, 0));
    OK(cu.cuStreamBeginCapture_v2(blocking, CU_STREAM_CAPTURE_MODE_RELAXED));
    void *block = NULL;
    OK(sluice_alloc_under(&block, BIG, 0, NULL, SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH), NULL,
                          0));
    OK(sluice_free(block, NULL));
    CUgraph graph = NULL;
    OK(cu.cuStreamEndCapture(blocking, &graph));
}

/* As PyCUDA's kernel reads a tensor. The primary context is current again afterwards. */
static late_read read_in_context_and_free(CUcontext other) {
    use_device(0);
    CUstream owner = new_stream();
    CUdeviceptr block = take(BIG, owner);
    OK(cu.cuCtxSetCurrent(other));
    late_read pending = read_late(block, new_stream());
    use_device(0);
    drop(block, owner);
    return pending;
}

static void a_context_that_never_allocates_is_waited_for(void) {
    CUcontext made[3] = {new_context()}; /* which is older than the pool */
    use_device(0);
    overwrite_on(NULL);
    OK(cu.cuCtxCreate_v3(&made[1], NULL, 0, 0, 0));
    OK(cu.cuCtxCreate_v4(&made[2], NULL, 0, 0));
    for (size_t i = 0; i < 3; i++) {
        late_read pending = read_in_context_and_free(made[i]);
        overwrite_on(new_stream());
        expect_right_read(&pending);
        pending = read_in_context_and_free(made[i]);
        empty_cache();
        EQUAL(stats().held, 0);
        EQUAL(*pending.seen, 1);
        OK(cu.cuCtxDestroy_v2(made[i]));
    }
}

static void so_is_one_on_a_device_that_can_reach_the_block(void) {
    use_device(1);
    overwrite_on(NULL);
    CUcontext other = NULL;
    OK(cu.cuCtxCreate_v2(&other, 0, 1));
    late_read pending = read_in_context_and_free(other);
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

static void so_is_one_that_outlives_a_detach(void) {
    CUcontext other = new_context();
    OK(cu.cuCtxAttach(&other, 0));
    OK(cu.cuCtxDetach(other));
    late_read pending = read_in_context_and_free(other);
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

static bool is_all_given_back_within(int ticks) {
    for (; ticks > 0 && stats().held; ticks--) {
        cu.sluice_sim_advance(1000ULL * 1000 * 1000);
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    return stats().held == 0;
}

static void idle_pages_go_back_once_such_a_context_has_read_them(void) {
    cu.sluice_sim_waits_let_go(false);
    late_read pending = read_in_context_and_free(new_context());
    CHECK(!is_all_given_back_within(200));
    expect_right_read(&pending);
    CHECK(is_all_given_back_within(10000));
}

static void *make_and_end_contexts(void *is_over) {
    for (unsigned round = 0; !atomic_load((atomic_bool *)is_over); round++)
        OK((round % 2 ? cu.cuCtxDetach : cu.cuCtxDestroy_v2)(new_context()));
    return NULL;
}

static void contexts_may_end_while_another_thread_waits_in_them(void) {
    atomic_bool is_over = false;
    pthread_t decoder;
    EQUAL(pthread_create(&decoder, NULL, make_and_end_contexts, &is_over), 0);
    CUstream streams[] = {new_stream(), new_stream()};
    for (size_t round = 0; round < 2000; round++)
        overwrite_on(streams[round % 2]);
    atomic_store(&is_over, true);
    EQUAL(pthread_join(decoder, NULL), 0);
}

/* An old driver has no ids by which Sluice could see that a context is gone. */
static void another_context_may_be_destroyed(void) {
    CUcontext other = new_context();
    late_read pending = read_late_and_free(new_stream());
    overwrite_on(NULL);
    late_read last = read_late_and_free(NULL);
    expect_right_read(&pending);
    expect_right_read(&last);
    OK(cu.cuCtxDestroy_v2(other));
    use_device(0);
    overwrite_on(new_stream());
    empty_cache();
    EQUAL(stats().held, 0);
}

static const Test tests[] = {AS_PYTORCH(streams_of_another_context_own_their_blocks_apart),
                             AS_PYTORCH(its_null_stream_is_waited_for),
                             AS_PYTORCH(a_request_on_that_stream_spares_a_capture_beside_it),
                             {TEST(another_context_may_be_destroyed), .prepare = as_pytorch,
                              .setup = "memory=64MiB,version=11.8"},
                             AS_BOTH(a_context_that_never_allocates_is_waited_for),
                             AS_PYTORCH(so_is_one_on_a_device_that_can_reach_the_block),
                             AS_PYTORCH(so_is_one_that_outlives_a_detach),
                             {TEST(idle_pages_go_back_once_such_a_context_has_read_them),
                              .prepare = as_pytorch, .setup = "memory=64MiB,clock=manual"},
                             AS_PYTORCH(contexts_may_end_while_another_thread_waits_in_them)};
TEST_MAIN(tests)
