/* The resolver, created contexts and stream callbacks: what the simulator must share with a real
 * driver. */
#include "harness.h"

#include <stdatomic.h>

#define RESOLVES(name, version, flags, symbol)                                                     \
    EQUAL(resolve(name, version, flags), *(void **)&cu.symbol)

enum { PER_THREAD = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM };

static void *resolve(const char *name, int version, uint64_t flags) {
    void *function = NULL;
    OK(cu.cuGetProcAddress_v2(name, &function, version, flags, NULL));
    return function;
}

static void the_resolver_gives_the_exported_addresses(void) {
    RESOLVES("cuMemAllocAsync", 11020, 0, cuMemAllocAsync);
    RESOLVES("cuMemAllocAsync", 13000, PER_THREAD, cuMemAllocAsync_ptsz);
    RESOLVES("cuMemAlloc", 13000, PER_THREAD, cuMemAlloc_v2);
    RESOLVES("cuStreamBeginCapture", 13000, PER_THREAD, cuStreamBeginCapture_v2_ptsz);
    RESOLVES("cuGetProcAddress", 11030, 0, cuGetProcAddress);
    RESOLVES("cuGetProcAddress", 12000, 0, cuGetProcAddress_v2);
    RESOLVES("cuCtxCreate", 11030, 0, cuCtxCreate_v2);
    RESOLVES("cuCtxCreate", 13000, 0, cuCtxCreate_v4);
    CHECK(cu.cuMemAllocAsync != cu.cuMemAllocAsync_ptsz);
}

static void the_resolver_says_what_is_missing(void) {
    void *function = NULL;
    int status = -1;
    OK(cu.cuGetProcAddress_v2("cuMemAllocAsync", &function, 11000, 0, &status));
    EQUAL(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    OK(cu.cuGetProcAddress_v2("cuMemAlloc_v2", &function, 13000, 0, &status));
    EQUAL(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    EQUAL(function, NULL);
    EQUAL(cu.cuGetProcAddress("cuNothing", &function, 11030, 0), CUDA_ERROR_NOT_FOUND);
}

static void a_callback_follows_earlier_work(void) {
    CUstream stream = new_stream();
    atomic_int calls = 0;
    Gate gate = close_gate(stream);
    OK(cu.cuLaunchHostFunc(stream, count_call, &calls));
    EQUAL(calls, 0);
    open_gate(&gate);
    OK(cu.cuStreamSynchronize(stream));
    EQUAL(calls, 1);
}

static void the_first_form_of_destroying_a_stream_waits(void) {
    CUstream stream = new_stream();
    Gate gate = close_gate(stream);
    pthread_t opener = open_on_another_thread(&gate);
    OK(cu.cuStreamDestroy(stream));
    OK(cu.cuEventQuery(gate.passed));
    OK(pthread_join(opener, NULL));
}

static void a_created_context_has_its_own_things(void) {
    CUcontext primary = current_context();
    CUevent event = new_event();
    CUcontext created = new_context();
    EQUAL(current_context(), created);
    CUstream stream = new_stream();
    CUcontext owner = NULL;
    OK(cu.cuStreamGetCtx(stream, &owner));
    EQUAL(owner, created);
    EQUAL(cu.cuEventRecord(event, stream), CUDA_ERROR_INVALID_HANDLE);
    OK(cu.cuStreamWaitEvent(stream, event, 0));

    CUdeviceptr segment = new_segment(MIB);
    CUdeviceptr block = new_block(MIB, stream);
    fill(block, MIB, 7, stream);
    OK(cu.cuCtxSynchronize());
    OK(cu.cuCtxDestroy_v2(created));
    EQUAL(current_context(), primary);
    EQUAL(cu.cuMemGetAddressRange_v2(&(CUdeviceptr){0}, &(size_t){0}, segment),
          CUDA_ERROR_NOT_FOUND);
    EQUAL(read_word(block, new_stream()), 7);
}

static void the_last_release_ends_the_primary_context(void) {
    unsigned flags = 0;
    int active = 0;
    use_device(0);
    for (int left = 1; left >= 0; left--) {
        OK(cu.cuDevicePrimaryCtxRelease_v2(0));
        OK(cu.cuDevicePrimaryCtxGetState(0, &flags, &active));
        EQUAL(active, left);
    }
    EQUAL(cu.cuDevicePrimaryCtxRelease_v2(0), CUDA_ERROR_INVALID_CONTEXT);
}

static const Test tests[] = {
    {SHARED(the_resolver_gives_the_exported_addresses)},
    {SHARED(the_resolver_says_what_is_missing)},
    {SHARED(a_callback_follows_earlier_work)},
    {SHARED(the_first_form_of_destroying_a_stream_waits)},
    {SHARED(a_created_context_has_its_own_things)},
    {TEST(the_last_release_ends_the_primary_context)},
};

TEST_MAIN(tests)
