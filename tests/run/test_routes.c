/* Every way in which a program reaches the driver's calls. This one is linked to the driver too. */
#include "served.h"

#include <dlfcn.h>

#define DECLARE_CALL(name, parameters) CUresult name parameters;
CUDA_PRELOAD_CALLS(DECLARE_CALL)

typedef struct Route {
    CUresult (*allocate)(CUdeviceptr *address, size_t size, CUstream stream);
    CUresult (*free)(CUdeviceptr address, CUstream stream);
} Route;

static void expect_served(Route route) {
    CUdeviceptr block = 0;
    OK(route.allocate(&block, MIB, NULL));
    CHECK(is_served(block));
    OK(route.free(block, NULL));
    CHECK(!is_served(block));
    EQUAL(cu.sluice_sim_calls("cuMemAllocAsync") + cu.sluice_sim_calls("cuMemFreeAsync"), 0);
}

static void by_linking(void) {
    expect_served((Route){cuMemAllocAsync, cuMemFreeAsync});
    expect_served((Route){cuMemAllocAsync_ptsz, cuMemFreeAsync_ptsz});
}

static void by_dlsym(void) {
    void *handles[] = {dlopen("libcuda.so.1", RTLD_LAZY), dlopen(NULL, RTLD_LAZY), RTLD_DEFAULT,
                       RTLD_NEXT};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        Route route;
        *(void **)&route.allocate = dlsym(handles[i], "cuMemAllocAsync");
        *(void **)&route.free = dlsym(handles[i], "cuMemFreeAsync");
        CHECK(!dlerror());
        expect_served(route);
    }
}

static void *resolve(const char *name, int version, uint64_t flags) {
    void *function = NULL;
    int status = -1;
    if (version < 12000) {
        OK(cu.cuGetProcAddress(name, &function, version, flags));
    } else {
        OK(cu.cuGetProcAddress_v2(name, &function, version, flags, &status));
        EQUAL(status, CU_GET_PROC_ADDRESS_SUCCESS);
    }
    return function;
}

static Route resolved(int version, uint64_t flags) {
    Route route;
    *(void **)&route.allocate = resolve("cuMemAllocAsync", version, flags);
    *(void **)&route.free = resolve("cuMemFreeAsync", version, flags);
    return route;
}

static void by_a_resolver(void) {
    for (uint64_t flags = 0; flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM; flags++) {
        expect_served(resolved(11030, flags));
        expect_served(resolved(13000, flags));
    }
    cu.cuGetProcAddress_v2 = cuGetProcAddress_v2;
    expect_served(resolved(13000, 0));
}

/* A CUDA runtime asks the resolver for itself, and then for everything, all before cuInit. */
static void as_a_runtime_does(void) {
    *(void **)&cu.cuGetProcAddress = resolve("cuGetProcAddress", 11030, 0);
    *(void **)&cu.cuGetProcAddress_v2 = resolve("cuGetProcAddress", 12000, 0);
    Route routes[] = {resolved(11080, 0), resolved(12080, 0)};
    *(void **)&cu.cuInit = resolve("cuInit", 12080, 0);
    *(void **)&cu.cuStreamDestroy_v2 = resolve("cuStreamDestroy", 12080, 0);
    *(void **)&cu.cuMemGetInfo_v2 = resolve("cuMemGetInfo", 12080, 0);
    EQUAL(cu.sluice_sim_calls("cuInit"), 0);
    OK(sluice_configure(ROOM_FOR_ONE));
    OK(cu.cuInit(0));
    use_device(0);
    EQUAL(free_memory(), 32 * MIB);
    CUstream stream = new_stream();
    Gate gate = free_behind_a_gate(stream);
    OK(cu.cuStreamDestroy_v2(stream));
    expect_safe_reuse(&gate, new_stream());
    expect_served(routes[0]);
    expect_served(routes[1]);
}

static void *reuse_on_own_stream(void *route) {
    CUdeviceptr block = 0;
    use_device(0);
    OK(((Route *)route)->allocate(&block, BIG, NULL));
    fill(block, BIG, 2, CU_STREAM_PER_THREAD);
    OK(((Route *)route)->free(block, NULL));
    return NULL;
}

/* Were stream 0 taken for the legacy stream, the second thread would race with the first. */
static void stream_0_is_the_threads_own_in_per_thread_calls(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    Route routes[] = {resolved(13000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM),
                      {cu.cuMemAllocAsync_ptsz, cu.cuMemFreeAsync_ptsz}};
    for (size_t i = 0; i < 2; i++) {
        CUdeviceptr block = 0;
        OK(cu.cuMemAllocFromPoolAsync_ptsz(&block, BIG, default_pool(0), NULL));
        Gate gate = close_gate(CU_STREAM_PER_THREAD);
        fill(block, BIG, 1, CU_STREAM_PER_THREAD);
        OK(routes[i].free(block, NULL));
        on_another_thread(reuse_on_own_stream, &routes[i]);
        open_gate(&gate);
        expect_all_returns();
    }
}

static void other_names_are_untouched(void) {
    Dl_info ours;
    Dl_info drivers;
    CHECK(dladdr(resolve("cuLaunchKernel", 13000, 0), &ours));
    CHECK(dladdr(*(void **)&cu.sluice_sim_hold, &drivers));
    EQUAL(ours.dli_fbase, drivers.dli_fbase);

    void *function = &ours;
    int status = -1;
    OK(cu.cuGetProcAddress_v2("cuMemAllocAsync", &function, 11000, 0, &status));
    EQUAL(function, NULL);
    EQUAL(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    EQUAL(cu.cuGetProcAddress("cuNothing", &function, 11030, 0), CUDA_ERROR_NOT_FOUND);
    EQUAL(cu.cuGetProcAddress(NULL, &function, 11030, 0), CUDA_ERROR_INVALID_VALUE);

    CHECK(!dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuNothing") && dlerror());
    CHECK(!dlsym(dlopen("libc.so.6", RTLD_LAZY), "cuMemAllocAsync") && dlerror());
}

static void nothing_is_served_before_cuinit(void) {
    CUdeviceptr block = 0;
    CUmemoryPool pool = NULL;
    EQUAL(cuMemAllocAsync(&block, MIB, NULL), CUDA_ERROR_NOT_INITIALIZED);
    EQUAL(cuDeviceGetDefaultMemPool(&pool, 0), CUDA_ERROR_NOT_INITIALIZED);
    EQUAL(cu.sluice_sim_calls("cuInit"), 0);
}

static const Test tests[] = {
    {TEST(by_linking)},
    {TEST(by_dlsym)},
    {TEST(by_a_resolver)},
    {TEST(as_a_runtime_does), .cold = true},
    {TEST(stream_0_is_the_threads_own_in_per_thread_calls)},
    {TEST(other_names_are_untouched)},
    {TEST(nothing_is_served_before_cuinit), .cold = true},
};

TEST_MAIN(tests)
