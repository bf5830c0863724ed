/* Launching graphs, and the life of their user objects, on the simulator and on a real driver. */
#include "harness.h"

#include <stdatomic.h>

enum { GLOBAL = CU_STREAM_CAPTURE_MODE_GLOBAL };

/* A real driver calls destructors on a thread of its own. Neither of these calls the driver. */
static int after_a_while(const atomic_int *calls) {
    sleep_ms(cu.sluice_sim_hold ? 0 : 100);
    return *calls;
}

static int once_called(const atomic_int *calls) {
    for (int waited = 0; waited < 2000 && *calls == 0; waited++)
        sleep_ms(1);
    return *calls;
}

static void branches_run_in_their_order(void) {
    CUdeviceptr page = new_pages(1);
    CUdeviceptr wrong = page + 3 * KIB;
    uint64_t *result = new_pinned(sizeof *result);
    CUstream side = new_stream();
    load_kernels();
    CUstream stream = capturing(GLOBAL);
    fill(page, 2 * KIB, 1, stream);
    order(stream, side);
    fill(page, 12, 2, stream);
    fill(page + KIB, 20, 2, side);
    order(side, stream);
    OK(count_wrong(page, 2 * KIB / 4, 1, wrong, stream));
    OK(cu.cuMemcpyDtoHAsync_v2(result, wrong, sizeof *result, stream));
    CUgraph graph = end_capture(stream);
    CUgraphExec executable = instantiate(graph);
    OK(cu.cuGraphDestroy(graph));

    fill(wrong, 8, 0, side);
    OK(cu.cuGraphLaunch(executable, side));
    OK(cu.cuGraphLaunch(executable, NULL)); /* It follows the first launch. */
    OK(cu.cuStreamSynchronize(NULL));
    EQUAL(*result, 2 * (3 + 5));
    OK(cu.cuGraphExecDestroy(executable));
}

static void a_launch_uses_the_page_that_is_mapped_then(void) {
    CUmemGenericAllocationHandle old = new_handle(PAGE);
    CUdeviceptr address = map_anywhere(old, PAGE);
    CUdeviceptr old_view = map_anywhere(old, PAGE);
    CUstream stream = capturing(GLOBAL);
    fill(address, PAGE, 7, stream);
    CUgraphExec executable = instantiate(end_capture(stream));
    OK(cu.cuGraphLaunch(executable, stream));
    EQUAL(read_word(old_view, stream), 7);

    OK(cu.cuMemUnmap(address, PAGE));
    OK(cu.cuMemMap(address, PAGE, 0, new_handle(PAGE), 0));
    allow(address, PAGE);
    fill(old_view, PAGE, 1, stream);
    fill(address, PAGE, 2, stream);
    OK(cu.cuGraphLaunch(executable, stream));
    EQUAL(read_word(address, stream), 7);
    EQUAL(read_word(old_view, stream), 1);
}

static void a_capture_shows_its_graph(void) {
    CUdeviceptr page = new_pages(1);
    CUstream stream = capturing(GLOBAL);
    int status = -1;
    uint64_t ids[2] = {0, 1};
    CUgraph graph = NULL;
    const CUgraphNode *dependencies = NULL;
    size_t count = 0;
    fill(page, 4, 1, stream);
    OK(cu.cuStreamGetCaptureInfo(stream, &status, &ids[0]));
    OK(cu.cuStreamGetCaptureInfo_v2(stream, &status, &ids[1], &graph, &dependencies, &count));
    EQUAL(ids[1], ids[0]);
    EQUAL(count, 1);
    EQUAL(end_capture(stream), graph);
}

static CUgraph graph_with_object(atomic_int *calls) {
    CUdeviceptr page = new_pages(1);
    CUstream stream = capturing(GLOBAL);
    tie_to_capture(stream, count_call, calls);
    fill(page, PAGE, 1, stream);
    return end_capture(stream);
}

static void an_object_outlives_the_graph_and_every_executable(void) {
    static atomic_int calls;
    CUgraph graph = graph_with_object(&calls);
    CUgraphExec first = instantiate(graph);
    CUgraphExec second = instantiate(graph);
    OK(cu.cuGraphExecDestroy(first));
    OK(cu.cuGraphDestroy(graph));
    EQUAL(after_a_while(&calls), 0);
    OK(cu.cuGraphExecDestroy(second));
    EQUAL(once_called(&calls), 1);
}

static void an_object_outlives_the_launches(void) {
    static atomic_int calls;
    CUgraph graph = graph_with_object(&calls);
    CUgraphExec executable = instantiate(graph);
    CUstream stream = new_stream();
    OK(cu.cuGraphLaunch(executable, stream)); /* A real driver may wait, to upload it. */
    Gate gate = close_gate(stream);
    OK(cu.cuGraphLaunch(executable, stream));
    OK(cu.cuGraphDestroy(graph));
    OK(cu.cuGraphExecDestroy(executable));
    EQUAL(after_a_while(&calls), 0);
    STILL_CLOSED(gate);
    open_gate(&gate);
    EQUAL(once_called(&calls), 1);
    /* If only the check above fails, these tell which call a real driver needs first. */
    OK(cu.cuStreamSynchronize(stream));
    EQUAL(once_called(&calls), 1);
    OK(cu.cuCtxSynchronize());
    EQUAL(once_called(&calls), 1);
}

static void an_object_outlives_the_callers_references(void) {
    static atomic_int calls;
    CUuserObject object = NULL;
    CUgraph graph = end_capture(capturing(GLOBAL));
    EQUAL(cu.cuUserObjectCreate(&object, &calls, count_call, 1, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cu.cuUserObjectCreate(&object, &calls, count_call, 2, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cu.cuGraphRetainUserObject(graph, object, 1, 0));
    OK(cu.cuUserObjectRelease(object, 1));
    OK(cu.cuGraphDestroy(graph));
    EQUAL(after_a_while(&calls), 0);
    OK(cu.cuUserObjectRelease(object, 1));
    EQUAL(once_called(&calls), 1);
}

static void a_ruined_capture_releases_its_objects(void) {
    static atomic_int calls;
    CUgraph graph = NULL;
    CUstream stream = capturing(GLOBAL);
    tie_to_capture(stream, count_call, &calls);
    EQUAL(cu.cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EQUAL(cu.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EQUAL(once_called(&calls), 1);
}

static void an_abandoned_capture_releases_its_objects(void) {
    static atomic_int calls;
    CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
    tie_to_capture(stream, count_call, &calls);
    OK(cu.cuStreamDestroy_v2(stream));
    EQUAL(once_called(&calls), 1);
}

static const Test tests[] = {
    {SHARED(branches_run_in_their_order)},
    {SHARED(a_launch_uses_the_page_that_is_mapped_then)},
    {SHARED(a_capture_shows_its_graph)},
    {SHARED(an_object_outlives_the_graph_and_every_executable)},
    {SHARED(an_object_outlives_the_launches)},
    {SHARED(an_object_outlives_the_callers_references)},
    {SHARED(a_ruined_capture_releases_its_objects)},
    {SHARED(an_abandoned_capture_releases_its_objects)},
};

TEST_MAIN(tests)
