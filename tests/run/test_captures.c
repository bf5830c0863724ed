/* Graph captures under the launcher: none is ruined, and no replay touches another's memory. */
#include "served.h"

#include <pthread.h>
#include <stdatomic.h>

#define SIZE (4 * MIB)

/* Sluice has attached it, and has a pending block of it to fence. */
static CUstream warm(CUstream stream) {
    CUdeviceptr block = new_block(SIZE, stream);
    fill(block, SIZE, 0, stream);
    OK(cu.cuMemFreeAsync(block, stream));
    return stream;
}

static void pass_through_scratch(CUdeviceptr result, uint32_t word, CUstream stream) {
    CUdeviceptr scratch = new_block(SIZE, stream);
    fill(scratch, SIZE, word, stream);
    OK(cu.cuMemcpyDtoDAsync_v2(result, scratch, sizeof word, stream));
    OK(cu.cuMemFreeAsync(scratch, stream));
}

/* Replays the graph after a trim, beside a new block. Then destroys it. */
static void expect_replays(CUgraph graph, CUdeviceptr result, uint32_t word, CUstream stream) {
    CUgraphExec executable = instantiate(graph);
    OK(cu.cuCtxSynchronize());
    OK(cu.cuMemPoolTrimTo(default_pool(0), 0));
    CUdeviceptr bystander = new_block(2 * SIZE, stream);
    CHECK(is_served(bystander));
    fill(bystander, 2 * SIZE, ~word, stream);
    for (int replay = 0; replay < 2; replay++) {
        fill(result, sizeof word, 0, stream);
        OK(cu.cuGraphLaunch(executable, stream));
        EQUAL(read_word(result, stream), word);
    }
    EQUAL(read_word(bystander, stream), ~word);
    EQUAL(read_word(bystander + SIZE, stream), ~word);
    OK(cu.cuMemFreeAsync(bystander, stream));
    OK(cu.cuGraphExecDestroy(executable));
    OK(cu.cuGraphDestroy(graph));
}

static void housekeeping_ruins_no_mode(void) {
    CUdeviceptr result = new_segment(KIB);
    CUstream other = new_stream();
    for (int mode = CU_STREAM_CAPTURE_MODE_GLOBAL; mode <= CU_STREAM_CAPTURE_MODE_RELAXED; mode++) {
        CUstream stream =
            warm(mode == CU_STREAM_CAPTURE_MODE_GLOBAL ? new_blocking_stream() : new_stream());
        warm(NULL);
        OK(cu.cuStreamBeginCapture_v2(stream, mode));
        pass_through_scratch(result, 5, stream);
        OK(cu.cuMemFreeAsync(new_block(3 * SIZE, other), other));
        OK(sluice_trim(0, 0, 0, NULL));
        expect_replays(end_capture(stream), result, 5, stream);
    }
}

static CUresult begin_to_graph(CUstream stream) {
    CUgraph graph = NULL;
    OK(cu.cuGraphCreate(&graph, 0));
    return cu.cuStreamBeginCaptureToGraph(stream, graph, NULL, NULL, 0,
                                          CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static CUresult begin_per_thread(CUstream stream) {
    return cu.cuStreamBeginCapture_v2_ptsz(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static void every_way_to_begin_is_seen(void) {
    CUdeviceptr result = new_segment(KIB);
    CUresult (*const begins[])(CUstream) = {cu.cuStreamBeginCapture, cu.cuStreamBeginCapture_ptsz,
                                            begin_per_thread, begin_to_graph};
    for (uint32_t i = 0; i < sizeof begins / sizeof *begins; i++) {
        CUstream stream = warm(new_stream());
        OK(begins[i](stream));
        pass_through_scratch(result, i + 1, stream);
        CUgraph graph = NULL;
        OK((i % 2 ? cu.cuStreamEndCapture_ptsz : cu.cuStreamEndCapture)(stream, &graph));
        expect_replays(graph, result, i + 1, stream);
    }
}

static void the_threads_own_stream_can_capture(void) {
    CUdeviceptr result = new_segment(KIB);
    CUdeviceptr scratch = 0;
    warm(CU_STREAM_PER_THREAD);
    OK(begin_per_thread(NULL));
    OK(cu.cuMemAllocAsync_ptsz(&scratch, SIZE, NULL));
    fill(scratch, SIZE, 5, CU_STREAM_PER_THREAD);
    OK(cu.cuMemcpyDtoDAsync_v2(result, scratch, 4, CU_STREAM_PER_THREAD));
    OK(cu.cuMemFreeAsync_ptsz(scratch, NULL));
    CUgraph graph = NULL;
    OK(cu.cuStreamEndCapture_ptsz(NULL, &graph));
    expect_replays(graph, result, 5, CU_STREAM_PER_THREAD);
}

/* One has allocated before, and one has not. */
static void streams_that_join_can_allocate(void) {
    CUdeviceptr result = new_segment(KIB);
    CUstream origin = warm(new_stream());
    CUstream joiners[] = {warm(new_stream()), new_stream()};
    for (uint32_t i = 0; i < 2; i++) {
        OK(cu.cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
        order(origin, joiners[i]);
        pass_through_scratch(result, i + 1, joiners[i]);
        OK(sluice_trim(0, 0, 0, NULL));
        order(joiners[i], origin);
        expect_replays(end_capture(origin), result, i + 1, joiners[i]);
    }
}

static void sluice_can_start_during_a_capture(void) {
    CUdeviceptr result = new_segment(KIB);
    EQUAL(stats_of(0).allocations, 0);
    CUstream other = new_stream();
    CUstream joiner = new_stream();
    CUstream origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    warm(other);
    warm(joiner);
    order(origin, joiner);
    pass_through_scratch(result, 5, joiner);
    order(joiner, origin);
    pass_through_scratch(result, 6, origin);
    expect_replays(end_capture(origin), result, 6, origin);
}

static void two_captures_can_overlap(void) {
    CUdeviceptr result = new_segment(KIB);
    CUstream first = warm(new_stream());
    CUstream second = warm(new_stream());
    OK(cu.cuStreamBeginCapture_v2(first, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cu.cuStreamBeginCapture_v2(second, CU_STREAM_CAPTURE_MODE_RELAXED));
    pass_through_scratch(result, 5, first);
    CUgraph graph = end_capture(first);
    pass_through_scratch(result, 6, second);
    expect_replays(end_capture(second), result, 6, second);
    expect_replays(graph, result, 5, first);
}

static void a_block_from_a_capture_is_freed_after_its_launch(void) {
    CUstream stream = warm(new_stream());
    OK(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUdeviceptr block = new_block(SIZE, stream);
    fill(block, SIZE, 5, stream);
    OK(cu.cuGraphLaunch(instantiate(end_capture(stream)), stream));
    EQUAL(read_word(block, stream), 5);
    OK(cu.cuMemFreeAsync(block, stream));
    EQUAL(stats_of(0).in_use, 0);
}

static void an_older_block_freed_in_a_capture_stays_for_the_graph(void) {
    CUdeviceptr result = new_segment(KIB);
    CUstream stream = new_stream();
    CUdeviceptr older = new_block(SIZE, stream);
    OK(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    fill(older, SIZE, 5, stream);
    OK(cu.cuMemcpyDtoDAsync_v2(result, older, 4, stream));
    OK(cu.cuMemFreeAsync(older, stream));
    expect_replays(end_capture(stream), result, 5, stream);
}

static void a_capture_that_fails_is_over(void) {
    CUstream stream = warm(new_stream());
    EQUAL(cu.cuStreamBeginCapture_v2(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL),
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    warm(NULL);
    expect_all_returns();

    OK(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EQUAL(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL),
          CUDA_ERROR_ILLEGAL_STATE);
    EQUAL(cu.cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CUgraph graph = NULL;
    EQUAL(cu.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    warm(stream);
    expect_all_returns();

    OK(cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cu.cuStreamDestroy_v2(stream));
    warm(new_stream());
    expect_all_returns();
}

static void *churn_until(void *is_done) {
    use_device(0);
    for (size_t round = 0; !*(atomic_bool *)is_done; round++) {
        CUstream stream = warm(warm(new_stream()));
        OK(cu.cuMemFreeAsync(new_block((1 + round % 9) * MIB, stream), stream));
        OK(cu.cuStreamDestroy_v2(stream));
        OK(sluice_trim(0, 0, 0, NULL));
    }
    return NULL;
}

static void other_threads_work_on_during_captures(void) {
    CUdeviceptr result = new_segment(KIB);
    CUstream origin = new_stream();
    CUstream joiner = new_stream();
    atomic_bool is_done = false;
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        OK(pthread_create(&threads[i], NULL, churn_until, &is_done));
    for (uint32_t round = 0; round < 100; round++) {
        warm(joiner);
        OK(cu.cuStreamBeginCapture_v2(warm(origin), CU_STREAM_CAPTURE_MODE_GLOBAL));
        order(origin, joiner);
        fill(result, KIB, round, joiner);
        sleep_ms(round % 10 == 0);
        order(joiner, origin);
        CUgraph graph = end_capture(origin);
        OK(cu.cuGraphLaunch(instantiate(graph), origin));
        EQUAL(read_word(result, origin), round);
    }
    is_done = true;
    for (size_t i = 0; i < 2; i++)
        OK(pthread_join(threads[i], NULL));
    expect_all_returns();
}

static const Test tests[] = {
    {SERVED(sluice_can_start_during_a_capture)},
    {SERVED(housekeeping_ruins_no_mode)},
    {SERVED(every_way_to_begin_is_seen)},
    {SERVED(the_threads_own_stream_can_capture)},
    {SERVED(streams_that_join_can_allocate)},
    {SERVED(two_captures_can_overlap)},
    {SERVED(a_block_from_a_capture_is_freed_after_its_launch)},
    {SERVED(an_older_block_freed_in_a_capture_stays_for_the_graph)},
    {SERVED(a_capture_that_fails_is_over)},
    {SERVED(other_threads_work_on_during_captures)},
};

TEST_MAIN(tests)
