/* The preload library, loaded late as the Python package loads it. */
#include "harness.h"
#include "runtime.h"
#include "sluice.h"

#include <dlfcn.h>
#include <errno.h>

static int route(const char *framework) {
    int (*call)(const char *) = dlsym(dlopen(PRELOAD, RTLD_NOW), "sluice_preload_route");
    return call(framework);
}

static allocate_function *load(const char *path) {
    return dlsym(dlopen(path, RTLD_LAZY), "framework_allocate");
}

static uint64_t in_use(const char *tag) {
    sluice_stats stats = {.size = sizeof stats};
    OK(tag ? sluice_get_tag_stats(0, tag, &stats) : sluice_get_stats(0, &stats));
    return stats.in_use;
}

static void only_the_routed_framework_is_served(void) {
    CUstream stream = new_stream();
    allocate_function *sealed = load(STAND_INS "xla_cuda_plugin.so");
    allocate_function *lazy = load(STAND_INS "libtensorflow_framework.so");
    EQUAL(route("jax"), 1);
    EQUAL(route("jax"), 1);
    CHECK(sealed(1000, stream) && lazy(20, stream) && new_block(3, stream));
    EQUAL(in_use(NULL), 1000);
    EQUAL(in_use("jax"), 1000);
    EQUAL(route("tensorflow"), 1);
    CHECK(lazy(20, stream));
    EQUAL(in_use("tensorflow"), 20);
}

static void a_framework_that_is_absent_or_unknown_is_told_apart(void) {
    EQUAL(route("jax"), 0);
    EQUAL(route("caffe"), -1);
    EQUAL(errno, EINVAL);
}

static void users_of_one_runtime_have_their_own_tags(void) {
    CUstream stream = new_stream();
    allocate_function *users[] = {load(STAND_INS "libc10_cuda.so"), load(STAND_INS "libdali.so"),
                                  load(STAND_INS "libother.so")};
    EQUAL(route("pytorch"), 2);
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
    EQUAL(route("pytorch"), 2);
    CHECK(reaches_runtime() && allocate(1000, stream));
    EQUAL(in_use("pytorch"), 1000);
}

/* The test's own calls are not routed, so Sluice cannot know of this stream's end. */
static void a_stream_that_may_die_unseen_is_not_attached(void) {
    CUstream stream = new_stream();
    allocate_function *allocate = load(STAND_INS "libc10_cuda.so");
    EQUAL(route("pytorch"), 2);
    CHECK(allocate(MIB, stream));
    EQUAL(in_use("pytorch"), MIB);
    EQUAL(sluice_detach_stream(0, stream), SLUICE_INVALID_ARGUMENT);
}

/* Nor of its captures, which a context fence would ruin. */
static void no_context_fence_is_recorded(void) {
    allocate_function *allocate = load(STAND_INS "libc10_cuda.so");
    EQUAL(route("pytorch"), 2);
    for (int i = 0; i < 2; i++) { /* two do not fit on the card */
        CUstream stream = new_stream();
        CUdeviceptr block = allocate(40 * MIB, stream);
        OK(sluice_free((void *)(uintptr_t)block, stream));
    }
    EQUAL(cu.sluice_sim_calls("cuCtxRecordEvent"), 0);
}

static const Test tests[] = {{TEST(only_the_routed_framework_is_served)},
                             {TEST(a_framework_that_is_absent_or_unknown_is_told_apart)},
                             {TEST(users_of_one_runtime_have_their_own_tags)},
                             {TEST(a_runtime_that_has_started_is_routed_too)},
                             {TEST(a_stream_that_may_die_unseen_is_not_attached)},
                             {TEST(no_context_fence_is_recorded)}};
TEST_MAIN(tests)
