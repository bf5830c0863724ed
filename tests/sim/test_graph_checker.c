/* What the checker makes of launches and of destructors. */
#include "harness.h"

#include <stdatomic.h>

#define RACE .aborts = "is not ordered after"

enum { GLOBAL = CU_STREAM_CAPTURE_MODE_GLOBAL };

static CUdeviceptr page;
static atomic_int calls;

/* Two branches: one fills the page's first KiB, and the other a KiB from `offset`. */
static CUgraphExec forked_fills(size_t offset) {
    page = new_pages(1);
    CUstream side = new_stream();
    CUstream stream = capturing(GLOBAL);
    tie_to_capture(stream, count_call, &calls);
    fill(page, 4 * KIB, 0, stream);
    order(stream, side);
    fill(page, KIB, 1, stream);
    fill(page + offset, KIB, 2, side);
    order(side, stream);
    CUgraph graph = end_capture(stream);
    CUgraphExec executable = instantiate(graph);
    OK(cu.cuGraphDestroy(graph));
    return executable;
}

static void branches_race(void) {
    cu.cuGraphLaunch(forked_fills(KIB - 4), NULL);
}

static void roots_race(void) {
    page = new_pages(1);
    CUstream side = new_stream();
    CUstream stream = capturing(GLOBAL);
    order(stream, side);
    fill(page, 4, 1, stream);
    fill(page, 4, 2, side);
    order(side, stream);
    cu.cuGraphLaunch(instantiate(end_capture(stream)), stream);
}

static void a_launch_races_with_another_stream(void) {
    OK(cu.cuGraphLaunch(forked_fills(KIB), new_stream()));
    fill(page + KIB, 4, 3, new_stream());
}

static void a_launch_waits_behind_a_hold(void) {
    CUgraphExec executable = forked_fills(KIB);
    CUstream stream = new_stream();
    uint32_t word = 9;
    uint64_t ticket = cu.sluice_sim_hold(stream);
    OK(cu.cuGraphLaunch(executable, stream));
    OK(cu.cuMemcpyDtoHAsync_v2(&word, page + KIB, sizeof word, stream));
    OK(cu.cuGraphExecDestroy(executable));
    CHECK(word == 9 && calls == 0);
    cu.sluice_sim_go(ticket);
    CHECK(word == 2 && calls == 1);
}

static void a_launch_needs_its_pages(void) {
    CUgraphExec executable = forked_fills(KIB);
    OK(cu.cuMemUnmap(page, PAGE));
    cu.cuGraphLaunch(executable, NULL);
}

static void unmap_under_a_launch(void) {
    OK(cu.cuGraphLaunch(forked_fills(KIB), new_stream()));
    cu.cuMemUnmap(page, PAGE);
}

static void a_destructor_shows_the_launches_and_what_came_before(void) {
    CUgraphExec executable = forked_fills(KIB);
    CUdeviceptr earlier = new_pages(1);
    CUstream stream = new_stream();
    fill(earlier, PAGE, 1, stream);
    OK(cu.cuGraphLaunch(executable, stream));
    OK(cu.cuGraphLaunch(executable, new_stream()));
    OK(cu.cuGraphExecDestroy(executable));
    EQUAL(calls, 1);
    OK(cu.cuMemUnmap(page, PAGE));
    OK(cu.cuMemUnmap(earlier, PAGE));
}

static void a_destructor_shows_no_later_work(void) {
    CUgraphExec executable = forked_fills(KIB);
    CUstream stream = new_stream();
    OK(cu.cuGraphLaunch(executable, stream));
    fill(page, 4, 3, stream);
    OK(cu.cuGraphExecDestroy(executable));
    cu.cuMemUnmap(page, PAGE);
}

/* With the simulator's lock held, this would hang instead. */
static void call_the_driver(void *unused) {
    (void)unused;
    cu.cuCtxSynchronize();
}

static void a_destructor_calls_the_driver(void) {
    CUstream stream = capturing(GLOBAL);
    tie_to_capture(stream, call_the_driver, NULL);
    cu.cuGraphDestroy(end_capture(stream));
}

static void a_moved_reference_is_released(void) {
    CUuserObject object = NULL;
    CUgraph graph = end_capture(capturing(GLOBAL));
    OK(cu.cuUserObjectCreate(&object, &calls, count_call, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cu.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    cu.cuUserObjectRelease(object, 1);
}

static void a_destroyed_executable(void) {
    CUgraphExec executable = forked_fills(KIB);
    OK(cu.cuGraphExecDestroy(executable));
    cu.cuGraphLaunch(executable, NULL);
}

static void an_executable_from_before_a_reset(void) {
    CUgraphExec executable = forked_fills(KIB);
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
    cu.cuGraphLaunch(executable, NULL);
}

static const Test tests[] = {
    {TEST(branches_race), RACE},
    {TEST(roots_race), RACE},
    {TEST(a_launch_races_with_another_stream), .aborts = "is not ordered after cuGraphLaunch"},
    {TEST(a_launch_waits_behind_a_hold)},
    {TEST(a_launch_needs_its_pages), .aborts = "is not mapped"},
    {TEST(unmap_under_a_launch), .aborts = "before the host has seen cuGraphLaunch"},
    {TEST(a_destructor_shows_the_launches_and_what_came_before)},
    {TEST(a_destructor_shows_no_later_work), .aborts = "before the host has seen cuMemsetD32Async"},
    {TEST(a_destructor_calls_the_driver), .aborts = "from a user object's destructor"},
    {TEST(a_moved_reference_is_released), .aborts = "the caller owns 0"},
    {TEST(a_destroyed_executable), .aborts = "cuGraphLaunch was given executable"},
    {TEST(an_executable_from_before_a_reset), .aborts = "from before a reset"},
};

TEST_MAIN(tests)
