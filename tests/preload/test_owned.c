/* PyTorch's and CuPy's stream-ordered calls keep the promises of their own allocators. The
 * simulator aborts on a race, and on an unmap under work that may still run. */
#include "caller.h"
#include "counters.h"
#include "harness.h"
#include "sluice.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>

#define BIG (24 * MIB) /* two do not fit under the limit */
#define PYTORCH STAND_INS "libc10_cuda.so"
#define CUPY STAND_INS "cupy_backends/cuda/api/runtime.so"

static caller_function *framework;

static void become(const char *library) {
    framework = dlsym(dlopen(library, RTLD_NOW), "framework_call");
    OK(sluice_configure("limit=32MiB"));
    cu.sluice_sim_waits_let_go(true);
}

static void as_pytorch(void) {
    become(PYTORCH);
}

static void as_cupy(void) {
    become(CUPY);
}

static CUdeviceptr take(size_t size, CUstream stream) {
    CUdeviceptr block = 0;
    OK(framework((void *)cu.cuMemAllocAsync, (uintptr_t)&block, size, (uintptr_t)stream));
    return block;
}

static void drop(CUdeviceptr block, CUstream stream) {
    OK(framework((void *)cu.cuMemFreeAsync, block, (uintptr_t)stream, 0));
}

static void empty_cache(void) {
    OK(framework((void *)cu.cuMemPoolTrimTo, (uintptr_t)default_pool(0), 0, 0));
}

/* A block that a held stream has still to read. */
typedef struct late_read {
    CUdeviceptr block;
    CUstream reader;
    Gate gate;
    uint32_t *seen;
} late_read;

static late_read read_late(CUdeviceptr block, CUstream owner) {
    late_read self = {block, new_stream(), .seen = new_pinned(sizeof *self.seen)};
    fill(block, BIG, 1, owner);
    order(owner, self.reader);
    self.gate = close_gate(self.reader);
    OK(cu.cuMemcpyDtoHAsync_v2(self.seen, block, sizeof *self.seen, self.reader));
    return self;
}

static late_read read_late_and_free(CUstream owner) {
    late_read self = read_late(take(BIG, owner), owner);
    drop(self.block, owner);
    return self;
}

static void expect_right_read(const late_read *self) {
    open_gate(&self->gate);
    OK(cu.cuStreamSynchronize(self->reader));
    EQUAL(*self->seen, 1);
}

static void overwrite_on(CUstream stream) {
    CUdeviceptr block = take(BIG, stream);
    fill(block, BIG, 7, stream);
    drop(block, stream);
}

/* ---- What a free means ---- */

static void the_owner_has_its_block_back_at_once(void) {
    CUstream owners[] = {new_stream(), NULL, CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < 3; i++) {
        late_read pending = read_late_and_free(owners[i]);
        order(pending.reader, owners[i]);
        CUdeviceptr again = take(BIG, owners[i]);
        EQUAL(again, pending.block);
        STILL_CLOSED(pending.gate);
        fill(again, BIG, 7, owners[i]);
        drop(again, owners[i]);
        expect_right_read(&pending);
    }
}

static void a_third_stream_waits_for_the_reader(void) {
    late_read pending = read_late_and_free(new_stream());
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

static void so_does_another_framework_on_the_same_stream(void) {
    CUstream stream = new_stream();
    const char *others[] = {CUPY, STAND_INS "libdali.so"};
    for (size_t i = 0; i < 2; i++) {
        become(PYTORCH);
        late_read pending = read_late_and_free(stream);
        become(others[i]);
        overwrite_on(stream);
        expect_right_read(&pending);
    }
}

static void other_frameworks_wait_only_for_the_freeing_stream(void) {
    become(STAND_INS "libdali.so");
    Gate unrelated = close_gate(new_stream());
    overwrite_on(new_stream());
    CUstream next = new_stream();
    overwrite_on(next);
    OK(cu.cuStreamSynchronize(next));
    empty_cache();
    STILL_CLOSED(unrelated);
    open_gate(&unrelated);
}

static void empty_cache_waits_and_gives_all_back(void) {
    late_read pending = read_late_and_free(new_stream());
    empty_cache();
    EQUAL(stats().held, 0);
    EQUAL(*pending.seen, 1);
}

static uint64_t reserved(void) {
    uint64_t bytes = 0;
    OK(framework((void *)cu.cuMemPoolGetAttribute, (uintptr_t)default_pool(0),
                 CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, (uintptr_t)&bytes));
    return bytes;
}

static void an_emptied_pool_reserves_nothing_beside_the_adapters_arrays(void) {
    void *array = NULL;
    OK(sluice_alloc_under(&array, KIB, 0, NULL, SLUICE_STREAM_OWNED(SLUICE_CLIENT_CUPY), "cupy",
                          0));
    for (int round = 0; round < 2; round++) {
        drop(take(KIB, NULL), NULL);
        BELOW(KIB, reserved());
        empty_cache();
        EQUAL(reserved(), 0);
    }
}

static void a_free_on_another_stream_orders_the_owner(void) {
    CUstream owner = new_stream();
    late_read pending = read_late(take(BIG, owner), owner);
    drop(pending.block, pending.reader);
    overwrite_on(owner);
    expect_right_read(&pending);
}

static void so_does_one_that_a_capture_puts_off(void) {
    CUstream owner = new_stream();
    late_read pending = read_late(take(BIG, owner), owner);
    drop(take(KIB, pending.reader), pending.reader); /* which attaches it */
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
    drop(pending.block, pending.reader);
    OK(cu.cuGraphDestroy(end_capture(origin)));
    overwrite_on(owner);
    expect_right_read(&pending);
}

static void a_block_may_outlive_its_stream(void) {
    CUstream owner = new_stream();
    late_read pending = read_late(take(BIG, owner), owner);
    CUstream third = new_stream();
    OK(cu.cuStreamDestroy_v2(owner));
    drop(pending.block, owner);
    overwrite_on(third);
    expect_right_read(&pending);
}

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

/* ---- Captures ---- */

static void expect_kept_for_graph(bool is_branch) {
    CUstream owner = new_stream();
    CUdeviceptr workspace = take(BIG, owner);
    CUstream origin = is_branch ? new_stream() : owner;
    OK(cu.cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    order(origin, owner);
    fill(workspace, BIG, 1, owner);
    order(owner, origin);
    CUgraph graph = end_capture(origin);
    drop(workspace, owner);
    empty_cache();
    BELOW(BIG - 1, stats().held);
    CUgraphExec executable = instantiate(graph);
    OK(cu.cuGraphLaunch(executable, origin));
    OK(cu.cuStreamSynchronize(origin));
    OK(cu.cuGraphExecDestroy(executable));
    OK(cu.cuGraphDestroy(graph));
    empty_cache();
    EQUAL(stats().held, 0);
}

static void an_older_block_is_kept_for_a_graph(void) {
    expect_kept_for_graph(false);
    expect_kept_for_graph(true);
}

static void begin_capture(CUstream stream) {
    OK(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUstream attached_stream(void) {
    CUstream stream = new_stream();
    drop(take(KIB, stream), stream);
    return stream;
}

static void replay(CUgraph graph, CUstream stream) {
    CUgraphExec executable = instantiate(graph);
    OK(cu.cuGraphLaunch(executable, stream));
    OK(cu.cuStreamSynchronize(stream));
    OK(cu.cuGraphExecDestroy(executable));
}

static void expect_all_given_back(void) {
    empty_cache();
    EQUAL(stats().in_use, 0);
    EQUAL(stats().held, 0);
}

static void expect_ordinary_memory_from_capture_on(CUstream origin) {
    begin_capture(origin);
    CUdeviceptr early = take(MIB, origin);
    CUdeviceptr late = take(MIB, origin);
    fill(early, MIB, 1, origin);
    CUgraph graph = end_capture(origin);
    EQUAL(stats().in_use, 2 * MIB);
    fill(late, MIB, 2, origin);
    drop(early, origin);
    OK(cu.cuGraphDestroy(graph));
    empty_cache();
    EQUAL(read_word(late, origin), 2);
    drop(late, origin);
    expect_all_given_back();
}

/* The first of these captures also starts Sluice. */
static void a_captured_block_needs_no_launch(void) {
    expect_ordinary_memory_from_capture_on(new_stream());
    expect_ordinary_memory_from_capture_on(attached_stream());
    expect_ordinary_memory_from_capture_on(CU_STREAM_PER_THREAD);
}

static void a_captured_block_is_on_its_streams_device(void) {
    use_device(1);
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    sluice_block_info info = {.size = sizeof info};
    OK(sluice_get_block_info((void *)(uintptr_t)take(MIB, origin), &info));
    EQUAL(info.device, 1);
    OK(cu.cuGraphDestroy(end_capture(origin)));
}

static void scratch_serves_its_capture_again_and_stays_for_the_graph(void) {
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    overwrite_on(origin);
    overwrite_on(origin);
    CUgraph graph = end_capture(origin);
    empty_cache();
    BELOW(BIG - 1, stats().held);
    replay(graph, origin);
    OK(cu.cuGraphDestroy(graph));
    expect_all_given_back();
}

/* As PyTorch frees a tensor that was recorded on another stream. */
static void expect_free_in_capture_on(CUstream unifier) {
    CUstream reader = new_stream();
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    CUdeviceptr result = take(MIB, origin);
    CUdeviceptr scratch = take(MIB, origin);
    fill(scratch, MIB, 1, origin);
    order(origin, reader);
    OK(cu.cuMemcpyDtoDAsync_v2(result, scratch, MIB, reader));
    order(origin, unifier);
    order(reader, unifier);
    drop(scratch, unifier);
    CUdeviceptr next = take(MIB, origin);
    CHECK(next != scratch);
    fill(next, MIB, 7, origin);
    drop(next, origin);
    order(reader, origin);
    CUgraph graph = end_capture(origin);
    empty_cache();
    replay(graph, origin);
    EQUAL(read_word(result, origin), 1);
    OK(cu.cuGraphDestroy(graph));
    drop(result, origin);
    expect_all_given_back();
}

static void a_captured_block_may_be_freed_on_a_unifying_stream(void) {
    expect_free_in_capture_on(new_stream());
    expect_free_in_capture_on(attached_stream());
}

/* As two graphs do that name one pool of PyTorch's. */
static void expect_second_graph_to_keep_the_output(CUstream origin, CUstream next,
                                                   bool is_dropped_in_capture) {
    begin_capture(origin);
    CUdeviceptr output = take(MIB, origin);
    fill(output, MIB, 1, origin);
    CUgraph first = end_capture(origin);
    begin_capture(next);
    CUdeviceptr result = take(MIB, next);
    OK(cu.cuMemcpyDtoDAsync_v2(result, output, MIB, next));
    if (is_dropped_in_capture)
        drop(output, next);
    CUgraph second = end_capture(next);
    replay(first, origin);
    if (!is_dropped_in_capture)
        drop(output, origin);
    OK(cu.cuGraphDestroy(first));
    empty_cache();
    replay(second, next);
    EQUAL(read_word(result, next), 1);
    drop(result, next);
    OK(cu.cuGraphDestroy(second));
    expect_all_given_back();
}

static void a_second_graph_keeps_the_output_of_the_first(void) {
    CUstream origin = new_stream();
    expect_second_graph_to_keep_the_output(origin, origin, true);
    expect_second_graph_to_keep_the_output(origin, origin, false);
}

/* On stock the two would share a pool, which the driver's calls do not tell. */
static void so_does_one_that_is_captured_on_another_stream(void) {
    expect_second_graph_to_keep_the_output(new_stream(), new_stream(), false);
    expect_second_graph_to_keep_the_output(new_stream(), new_stream(), true);
}

static void running_out_leaves_the_capture_valid(void) {
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    CUdeviceptr block = take(BIG, origin);
    EQUAL(framework((void *)cu.cuMemAllocAsync, (uintptr_t)&block, BIG, (uintptr_t)origin),
          CUDA_ERROR_OUT_OF_MEMORY);
    OK(cu.cuGraphDestroy(end_capture(origin)));
}

static void empty_cache_spares_a_capture(void) {
    overwrite_on(new_stream());
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    empty_cache();
    OK(cu.cuGraphDestroy(end_capture(origin)));
}

/* As an adapter does, so that the preload library has served nothing. */
static bool uses_fences(void) {
    static CUstream streams[2];
    uint64_t before = cu.sluice_sim_calls("cuCtxRecordEvent");
    use_device(0);
    for (size_t i = 0; i < 2; i++) {
        void *ptr = NULL;
        streams[i] = streams[i] ? streams[i] : new_stream();
        OK(sluice_alloc_under(&ptr, BIG, 0, streams[i], SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH),
                              NULL, 0));
        OK(sluice_free(ptr, streams[i]));
    }
    return cu.sluice_sim_calls("cuCtxRecordEvent") > before;
}

static void expect_no_fence_until_it_ends(CUstream origin) {
    CUcontext context = current_context();
    OK(cu.cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(!uses_fences());
    OK(cu.cuCtxSetCurrent(context));
    OK(cu.cuGraphDestroy(end_capture(origin)));
    CHECK(uses_fences());
}

static void no_fence_is_recorded_beside_any_capture(void) {
    CHECK(uses_fences());
    expect_no_fence_until_it_ends(new_stream());
    expect_no_fence_until_it_ends(CU_STREAM_PER_THREAD);
    use_device(1);
    expect_no_fence_until_it_ends(new_stream());
    OK(cu.cuCtxCreate_v2(&(CUcontext){NULL}, 0, 1)); /* one on device 0 would end them anyway */
    expect_no_fence_until_it_ends(new_stream());
}

static void fences_return_when_the_last_other_context_ends(void) {
    CUcontext destroyed = new_context();
    CUcontext detached = new_context();
    OK(cu.cuCtxDestroy_v2(destroyed));
    CHECK(!uses_fences());
    OK(cu.cuCtxSetCurrent(detached));
    (void)capturing(CU_STREAM_CAPTURE_MODE_RELAXED); /* which ends with it */
    OK(cu.cuCtxDetach(detached));
    CHECK(uses_fences());
}

static void a_thread_may_capture_its_own_stream_on_two_devices(void) {
    for (int device = 0; device < 2; device++) {
        use_device(1 - device);
        OK(cu.cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
    }
    for (int device = 0; device < 2; device++) {
        CHECK(!uses_fences());
        use_device(1 - device);
        OK(cu.cuGraphDestroy(end_capture(CU_STREAM_PER_THREAD)));
    }
    CHECK(uses_fences());
}

static void fences_return_after_a_refused_or_abandoned_capture(void) {
    CHECK(cu.cuStreamBeginCapture_v2(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL) != CUDA_SUCCESS);
    CHECK(uses_fences());
    OK(cu.cuStreamDestroy_v2(capturing(CU_STREAM_CAPTURE_MODE_GLOBAL)));
    CHECK(uses_fences());
}

/* Each driver call on the way to a capture fails in turn. */
static void no_fence_is_recorded_if_the_announcement_fails(void) {
    overwrite_on(new_stream());
    bool has_failed = false;
    for (uint64_t nth = 60; nth > 0; nth--) { /* the first ones end the fences for good */
        CUstream origin = new_stream();
        cu.sluice_sim_fail(NULL, nth, CUDA_ERROR_UNKNOWN);
        CUresult result = cu.cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL);
        has_failed = cu.sluice_sim_failure_fired();
        CHECK(nth < 60 || !has_failed);
        cu.sluice_sim_fail(NULL, 0, 0);
        if (result == CUDA_SUCCESS) {
            CHECK(!uses_fences());
            OK(cu.cuGraphDestroy(end_capture(origin)));
        }
    }
    CHECK(has_failed);
}

static void fences_end_once_a_capture_could_go_unseen(void) {
    CHECK(uses_fences());
    CHECK(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_LAZY));
    CHECK(!uses_fences());
    OK(cu.cuGraphDestroy(end_capture(capturing(CU_STREAM_CAPTURE_MODE_GLOBAL))));
    CHECK(!uses_fences());
    late_read pending = read_late_and_free(new_stream());
    overwrite_on(new_stream());
    expect_right_read(&pending);
}

#define AS_PYTORCH(function)                                                                       \
    { TEST(function), .prepare = as_pytorch }
#define AS_BOTH(function)                                                                          \
    AS_PYTORCH(function), {                                                                        \
        .name = #function "_cupy", .run = (function), .prepare = as_cupy                           \
    }

static const Test tests[] = {
    AS_BOTH(the_owner_has_its_block_back_at_once),
    AS_BOTH(a_third_stream_waits_for_the_reader),
    AS_BOTH(empty_cache_waits_and_gives_all_back),
    {TEST(an_emptied_pool_reserves_nothing_beside_the_adapters_arrays), .prepare = as_cupy},
    {TEST(so_does_another_framework_on_the_same_stream)},
    {TEST(other_frameworks_wait_only_for_the_freeing_stream)},
    AS_PYTORCH(a_free_on_another_stream_orders_the_owner),
    AS_PYTORCH(so_does_one_that_a_capture_puts_off),
    AS_PYTORCH(a_block_may_outlive_its_stream),
    AS_PYTORCH(streams_of_another_context_own_their_blocks_apart),
    AS_PYTORCH(its_null_stream_is_waited_for),
    AS_PYTORCH(a_request_on_that_stream_spares_a_capture_beside_it),
    {TEST(another_context_may_be_destroyed), .prepare = as_pytorch,
     .setup = "memory=64MiB,version=11.8"},
    AS_BOTH(a_context_that_never_allocates_is_waited_for),
    AS_PYTORCH(so_is_one_on_a_device_that_can_reach_the_block),
    AS_PYTORCH(so_is_one_that_outlives_a_detach),
    {TEST(idle_pages_go_back_once_such_a_context_has_read_them), .prepare = as_pytorch,
     .setup = "memory=64MiB,clock=manual"},
    AS_PYTORCH(contexts_may_end_while_another_thread_waits_in_them),
    AS_PYTORCH(fences_return_when_the_last_other_context_ends),
    AS_PYTORCH(an_older_block_is_kept_for_a_graph),
    AS_BOTH(a_captured_block_needs_no_launch),
    AS_PYTORCH(a_captured_block_is_on_its_streams_device),
    AS_BOTH(scratch_serves_its_capture_again_and_stays_for_the_graph),
    AS_PYTORCH(a_captured_block_may_be_freed_on_a_unifying_stream),
    AS_PYTORCH(a_second_graph_keeps_the_output_of_the_first),
    AS_BOTH(so_does_one_that_is_captured_on_another_stream),
    AS_PYTORCH(running_out_leaves_the_capture_valid),
    AS_PYTORCH(empty_cache_spares_a_capture),
    AS_PYTORCH(no_fence_is_recorded_beside_any_capture),
    AS_PYTORCH(a_thread_may_capture_its_own_stream_on_two_devices),
    AS_PYTORCH(fences_return_after_a_refused_or_abandoned_capture),
    AS_PYTORCH(no_fence_is_recorded_if_the_announcement_fails),
    AS_PYTORCH(fences_end_once_a_capture_could_go_unseen)};
TEST_MAIN(tests)
