/* The preload library, loaded late as the Python package loads it. */
#include "harness.h"
#include "runtime.h"
#include "sluice.h"

#include <dlfcn.h>

static void route(void) {
    int (*call)(void) = dlsym(dlopen(PRELOAD, RTLD_NOW), "sluice_preload_route");
    EQUAL(call(), 0);
}

static allocate_function *load(const char *path) {
    return dlsym(dlopen(path, RTLD_LAZY), "framework_allocate");
}

static uint64_t in_use(const char *tag) {
    sluice_stats stats = {.size = sizeof stats};
    OK(tag ? sluice_get_tag_stats(0, tag, &stats) : sluice_get_stats(0, &stats));
    return stats.in_use;
}

static void use_a_sealed_and_a_lazy_library(bool is_routed_first) {
    CUstream stream = new_stream();
    if (is_routed_first)
        route();
    allocate_function *sealed = load(STAND_INS "xla_cuda_plugin.so");
    allocate_function *lazy = load(STAND_INS "libtensorflow_framework.so");
    if (!is_routed_first)
        route();
    CHECK(sealed(1000, stream) && lazy(20, stream));
    route();
    CHECK(sealed(1000, stream));
    EQUAL(in_use("jax"), 2000);
    EQUAL(in_use("tensorflow"), 20);
}

static void libraries_that_are_loaded_are_served(void) {
    use_a_sealed_and_a_lazy_library(false);
}

static void libraries_that_are_loaded_later_are_served(void) {
    use_a_sealed_and_a_lazy_library(true);
}

static void a_runtime_that_is_loaded_later_is_served(void) {
    route();
    CHECK(load(STAND_INS "libother.so")(1000, new_stream()));
    EQUAL(in_use(NULL), 1000);
}

static void a_call_of_the_whole_program_is_served(void) {
    CUstream stream = new_stream();
    CHECK(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL));
    route();
    __typeof__(cu.cuMemAllocAsync) allocate = dlsym(RTLD_DEFAULT, "cuMemAllocAsync");
    OK(allocate(&(CUdeviceptr){0}, 1000, stream));
    EQUAL(in_use(NULL), 1000);
}

static void sluice_itself_keeps_the_drivers_calls(void) {
    OK(sluice_configure("backend=plain,serve=all"));
    CUstream stream = new_stream();
    EQUAL(in_use(NULL), 0); /* it has fetched them now */
    route();
    OK(sluice_alloc(&(void *){NULL}, 1000, 0, stream));
    EQUAL(in_use(NULL), 1000);
}

static void users_of_one_runtime_have_their_own_tags(void) {
    CUstream stream = new_stream();
    allocate_function *users[] = {load(STAND_INS "libc10_cuda.so"), load(STAND_INS "libdali.so"),
                                  load(STAND_INS "libother.so")};
    route();
    uint64_t wanted[3] = {0};
    uint64_t seed = 5;
    for (size_t size = 1; size <= 100; size++) {
        uint64_t who = random_below(&seed, 3);
        CHECK(users[who](size, stream));
        wanted[who] += size;
    }
    EQUAL(in_use("pytorch"), wanted[0]);
    EQUAL(in_use("dali"), wanted[1]);
    EQUAL(in_use(NULL), wanted[0] + wanted[1] + wanted[2]);
}

static void a_runtime_that_has_started_is_routed_too(void) {
    int (*reaches_runtime)(void) =
        dlsym(dlopen(PRELOAD, RTLD_NOW), "sluice_preload_reaches_runtime");
    CUstream stream = new_stream();
    allocate_function *allocate = load(STAND_INS "libc10_cuda.so");
    CHECK(allocate(20, stream) && !reaches_runtime());
    route();
    CHECK(reaches_runtime() && allocate(1000, stream));
    EQUAL(in_use("pytorch"), 1000);
}

/* The program may have the driver's own call on its heap, and end the stream with that. */
static void a_stream_that_may_die_unseen_is_not_attached(void) {
    CUstream stream = new_stream();
    allocate_function *allocate = load(STAND_INS "libc10_cuda.so");
    route();
    CHECK(allocate(MIB, stream));
    EQUAL(in_use("pytorch"), MIB);
    EQUAL(sluice_detach_stream(0, stream), SLUICE_INVALID_ARGUMENT);
}

/* Nor of its captures, which a context fence would ruin. */
static void no_context_fence_is_recorded(void) {
    allocate_function *allocate = load(STAND_INS "libc10_cuda.so");
    route();
    for (int i = 0; i < 2; i++) { /* two do not fit on the card */
        CUstream stream = new_stream();
        CUdeviceptr block = allocate(40 * MIB, stream);
        OK(sluice_free((void *)(uintptr_t)block, stream));
    }
    EQUAL(cu.sluice_sim_calls("cuCtxRecordEvent"), 0);
}

/* The block is freed while the current context has yet to write it. */
static void expect_a_wait_for_the_current_context(void) {
    cu.sluice_sim_waits_let_go(true);
    CUcontext other = current_context();
    use_device(0);
    void *block = NULL;
    OK(sluice_alloc_under(&block, MIB, 0, NULL, SLUICE_STREAM_OWNED(SLUICE_CLIENT_PYTORCH), NULL,
                          0));
    OK(cu.cuCtxSetCurrent(other));
    Gate gate = close_gate(NULL);
    fill((uintptr_t)block, MIB, 1, NULL);
    use_device(0);
    OK(sluice_free(block, NULL));
    OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    OK(cu.cuEventQuery(gate.passed));
}

static void a_context_that_is_current_at_the_start_is_waited_for(void) {
    (void)new_context();
    route();
    expect_a_wait_for_the_current_context();
}

static void so_is_an_older_one_that_becomes_current_later(void) {
    const char *calls[] = {"cuCtxSetCurrent", "cuCtxPushCurrent_v2"};
    CUcontext older[] = {new_context(), new_context()};
    use_device(0);
    route();
    for (size_t i = 0; i < 2; i++) {
        CUresult (*enter)(CUcontext) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), calls[i]);
        OK(enter(older[i]));
        expect_a_wait_for_the_current_context();
    }
}

static void so_is_one_that_a_pop_uncovers(void) {
    CUcontext primary = current_context();
    (void)new_context();
    OK(cu.cuCtxPushCurrent_v2(primary));
    route();
    CUresult (*pop)(CUcontext *) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuCtxPopCurrent_v2");
    OK(pop(NULL));
    expect_a_wait_for_the_current_context();
}

static void looking_at_a_context_spares_its_capture(void) {
    CUcontext older = new_context();
    CUstream blocking = NULL;
    OK(cu.cuStreamCreate(&blocking, 0));
    use_device(0);
    route();
    OK(cu.cuStreamBeginCapture_v2(blocking, CU_STREAM_CAPTURE_MODE_RELAXED));
    CUresult (*enter)(CUcontext) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuCtxSetCurrent");
    OK(enter(older));
    CUgraph graph = NULL;
    OK(cu.cuStreamEndCapture(blocking, &graph));
    expect_a_wait_for_the_current_context();
}

/* An old driver has no ids to tell by. */
static void one_that_ends_unseen_fails_no_wait(void) {
    __typeof__(cu.cuCtxDestroy_v2) unseen_destroy = cu.cuCtxDestroy_v2;
    CUcontext other = new_context();
    route();
    expect_a_wait_for_the_current_context();
    OK(unseen_destroy(other));
    OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
}

static const Test tests[] = {{TEST(libraries_that_are_loaded_are_served)},
                             {TEST(libraries_that_are_loaded_later_are_served)},
                             {TEST(a_runtime_that_is_loaded_later_is_served)},
                             {TEST(a_call_of_the_whole_program_is_served)},
                             {TEST(sluice_itself_keeps_the_drivers_calls)},
                             {TEST(users_of_one_runtime_have_their_own_tags)},
                             {TEST(a_runtime_that_has_started_is_routed_too)},
                             {TEST(a_stream_that_may_die_unseen_is_not_attached)},
                             {TEST(no_context_fence_is_recorded)},
                             {TEST(a_context_that_is_current_at_the_start_is_waited_for)},
                             {TEST(so_is_an_older_one_that_becomes_current_later)},
                             {TEST(so_is_one_that_a_pop_uncovers)},
                             {TEST(looking_at_a_context_spares_its_capture)},
                             {TEST(one_that_ends_unseen_fails_no_wait), .setup = "version=11.8"}};
TEST_MAIN(tests)
