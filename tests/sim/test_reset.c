/* How a context ends, on the simulator and on a real driver. */
#include "harness.h"

static bool is_active(void) {
    unsigned flags = 0;
    int active = -1;
    OK(cu.cuDevicePrimaryCtxGetState(0, &flags, &active));
    return active;
}

static void it_is_inactive_until_retained(void) {
    CUcontext context = use_device(0);
    CUcontext current = NULL;
    unsigned long long old_ids[2] = {0};
    unsigned long long id = 0;
    OK(cu.cuCtxGetId(context, &old_ids[0]));
    OK(cu.cuStreamGetId(NULL, &old_ids[1]));
    OK(cu.cuDevicePrimaryCtxReset_v2(0));

    CUdeviceptr address = 0;
    CUevent event = NULL;
    CUdevice device = -1;
    size_t bytes = 0;
    CHECK(!is_active());
    OK(cu.cuCtxGetCurrent(&current));
    EQUAL(current, context);
    OK(cu.cuCtxSetCurrent(context));
    EQUAL(cu.cuCtxGetId(context, &id), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    OK(cu.cuCtxGetDevice(&device));
    EQUAL(cu.cuStreamGetId(NULL, &id), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    EQUAL(cu.cuMemGetInfo_v2(&bytes, &bytes), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    EQUAL(cu.cuMemAlloc_v2(&address, PAGE), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    EQUAL(cu.cuEventCreate(&event, 0), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    CHECK(!is_active());

    EQUAL(use_device(0), context);
    CHECK(is_active());
    OK(cu.cuCtxGetId(context, &id));
    BELOW(old_ids[0], id);
    OK(cu.cuStreamGetId(NULL, &id));
    BELOW(old_ids[1], id);
}

static void only_handles_and_mappings_survive(void) {
    CUmemGenericAllocationHandle handle = new_handle(PAGE);
    CUdeviceptr page = map_anywhere(handle, PAGE);
    CUdeviceptr segment = new_segment(GIB);
    void *pinned = new_pinned(KIB);
    fill(page, PAGE, 7, CU_STREAM_PER_THREAD);
    OK(cu.cuCtxSynchronize());
    size_t before = free_memory();
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);

    unsigned flags = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    BELOW(before + GIB / 2, free_memory());
    EQUAL(cu.cuMemHostGetFlags(&flags, pinned), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemGetAddressRange_v2(&start, &size, segment + GIB / 2), CUDA_ERROR_NOT_FOUND);
    EQUAL(read_word(page, CU_STREAM_PER_THREAD), 7);
    CUdeviceptr wrong = new_segment(8);
    fill(wrong, 8, 0, NULL);
    OK(count_wrong(page, 10, 0, wrong, NULL));
    EQUAL(read_word(wrong, NULL), 10);
    OK(cu.cuMemUnmap(page, PAGE));
    EQUAL(read_word(map_anywhere(handle, PAGE), NULL), 7);
    OK(cu.cuMemRelease(handle));
}

/* Last: a real driver may refuse the process a context from then on. */
static void a_fault_poisons_the_context(void) {
    CUstream stream = new_stream();
    CUevent event = recorded_on(stream);
    CUdeviceptr page = new_pages(1);
    CUmemGenericAllocationHandle spare = new_handle(PAGE);
    if (cu.sluice_sim_poison)
        cu.sluice_sim_poison(0);
    else
        OK(count_wrong(reserve(PAGE), 1, 0, page, stream));
    EQUAL(cu.cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);

    CUmemAllocationProp prop = properties();
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    unsigned long long id = 0;
    size_t bytes = 0;
    int status = 0;
    EQUAL(cu.cuEventQuery(event), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cu.cuEventRecord(event, stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cu.cuStreamIsCapturing(stream, &status), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cu.cuMemGetInfo_v2(&bytes, &bytes), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cu.cuMemAlloc_v2(&address, PAGE), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cu.cuMemCreate(&handle, PAGE, &prop, 0));
    EQUAL(cu.cuCtxGetId(NULL, &id), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cu.cuMemUnmap(page, PAGE));
    OK(cu.cuMemRelease(spare));
    CHECK(is_active());
}

static const Test tests[] = {
    {SHARED(it_is_inactive_until_retained)},
    {SHARED(only_handles_and_mappings_survive)},
    {SHARED(a_fault_poisons_the_context)},
};

TEST_MAIN(tests)
