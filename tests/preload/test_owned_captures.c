/* PyTorch's and CuPy's stream-ordered calls in and around a capture. */
#include "owners.h"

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

static const Test tests[] = {AS_PYTORCH(an_older_block_is_kept_for_a_graph),
                             AS_BOTH(a_captured_block_needs_no_launch),
                             AS_PYTORCH(a_captured_block_is_on_its_streams_device),
                             AS_BOTH(scratch_serves_its_capture_again_and_stays_for_the_graph),
                             AS_PYTORCH(a_captured_block_may_be_freed_on_a_unifying_stream),
                             AS_PYTORCH(a_second_graph_keeps_the_output_of_the_first),
                             AS_BOTH(so_does_one_that_is_captured_on_another_stream),
                             AS_PYTORCH(running_out_leaves_the_capture_valid),
                             AS_PYTORCH(empty_cache_spares_a_capture)};
TEST_MAIN(tests)
