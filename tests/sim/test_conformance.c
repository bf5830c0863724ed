/* Behaviours that the simulator and a real driver must share. No controls are used. */
#include "harness.h"

#include <string.h>

/* Large enough to stand out from a real driver's page tables. */
#define LARGE (256 * MIB)
#define ROOMY .setup = "memory=1GiB"

static void calls_need_init(void) {
    int count = 0;
    const char *name = NULL;
    EQUAL(cu.cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    OK(cu.cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &name));
    CHECK(strcmp(name, "CUDA_ERROR_OUT_OF_MEMORY") == 0);
    EQUAL(cu.cuGetErrorName(12345, &name), CUDA_ERROR_INVALID_VALUE);
    OK(cu.cuInit(0));
    OK(cu.cuDeviceGetCount(&count));
    CUdevice device = 0;
    EQUAL(cu.cuDeviceGet(&device, count), CUDA_ERROR_INVALID_DEVICE);
    EQUAL(cu.cuDeviceGetAttribute(&count, 100000, 0), CUDA_ERROR_INVALID_VALUE);
}

static void context_starts_when_retained(void) {
    unsigned flags = 0;
    int active = 1;
    OK(cu.cuInit(0));
    OK(cu.cuDevicePrimaryCtxGetState(0, &flags, &active));
    EQUAL(active, 0);
    CUcontext context = use_device(0);
    OK(cu.cuDevicePrimaryCtxGetState(0, &flags, &active));
    EQUAL(active, 1);
    CUcontext owner = NULL;
    OK(cu.cuStreamGetCtx(new_stream(), &owner));
    CHECK(owner == context);
}

static void *without_context(void *unused) {
    CUcontext context = NULL;
    CUdeviceptr address = 0;
    CUevent event = NULL;
    CUstream stream = NULL;
    size_t bytes = 0;
    OK(cu.cuCtxGetCurrent(&context));
    CHECK(context == NULL);
    EQUAL(cu.cuMemAlloc_v2(&address, PAGE), CUDA_ERROR_INVALID_CONTEXT);
    EQUAL(cu.cuMemGetInfo_v2(&bytes, &bytes), CUDA_ERROR_INVALID_CONTEXT);
    EQUAL(cu.cuEventCreate(&event, 0), CUDA_ERROR_INVALID_CONTEXT);
    EQUAL(cu.cuStreamCreate(&stream, 0), CUDA_ERROR_INVALID_CONTEXT);
    EQUAL(cu.cuStreamQuery(NULL), CUDA_ERROR_INVALID_CONTEXT);
    EQUAL(cu.cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
    OK(cu.cuMemUnmap(new_pages(1), PAGE));
    return unused;
}

static void context_is_per_thread(void) {
    on_another_thread(without_context, NULL);
}

static void *query_and_record(void *pair) {
    void **handles = pair;
    OK(cu.cuEventQuery(handles[0]));
    OK(cu.cuEventRecord(handles[0], handles[1]));
    OK(cu.cuStreamWaitEvent(handles[1], handles[0], 0));
    OK(cu.cuEventSynchronize(handles[0]));
    return NULL;
}

static void events_and_streams_carry_their_context(void) {
    on_another_thread(query_and_record, (void *[]){new_event(), new_stream()});
}

static void sizes_are_whole_pages(void) {
    CUmemAllocationProp prop = properties();
    CUmemGenericAllocationHandle handle = 0;
    size_t size = 0;
    OK(cu.cuMemGetAllocationGranularity(&size, &prop, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    EQUAL(size, PAGE);
    EQUAL(cu.cuMemCreate(&handle, MIB, &prop, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemCreate(&handle, TIB, &prop, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

static void addresses_are_plentiful(void) {
    CUdeviceptr address = reserve(32 * TIB);
    EQUAL(address % PAGE, 0);
    OK(cu.cuMemAddressFree(address, 32 * TIB));
    CHECK(cu.cuMemAddressReserve(&address, 200 * TIB, 0, 0, 0) != CUDA_SUCCESS);
    OK(cu.cuMemAddressReserve(&address, PAGE, GIB, 0, 0));
    EQUAL(address % GIB, 0);
}

static void handles_map_whole(void) {
    CUmemGenericAllocationHandle handle = new_handle(2 * PAGE);
    CUdeviceptr address = reserve(2 * PAGE);
    EQUAL(cu.cuMemMap(address, PAGE, 0, handle, 0), CUDA_ERROR_NOT_SUPPORTED);
    EQUAL(cu.cuMemMap(address, PAGE, PAGE, handle, 0), CUDA_ERROR_NOT_SUPPORTED);
    OK(cu.cuMemMap(address, 2 * PAGE, 0, handle, 0));
    EQUAL(cu.cuMemMap(address, 2 * PAGE, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemUnmap(address, PAGE), CUDA_ERROR_INVALID_VALUE);
    OK(cu.cuMemUnmap(address, 2 * PAGE));
}

static void one_handle_shows_at_two_addresses(void) {
    CUmemGenericAllocationHandle handle = new_handle(PAGE);
    CUdeviceptr first = map_anywhere(handle, PAGE);
    CUdeviceptr second = map_anywhere(handle, PAGE);
    CUstream stream = new_stream();
    fill(first + KIB, 4, 7, stream);
    EQUAL(read_word(second + KIB, stream), 7);
    OK(cu.cuMemUnmap(first, PAGE));
    EQUAL(read_word(second + KIB, stream), 7);
}

static void memory_returns_with_the_last_mapping(void) {
    size_t before = free_memory();
    CUmemGenericAllocationHandle handle = new_handle(LARGE);
    CUdeviceptr first = map_anywhere(handle, LARGE);
    CUdeviceptr second = map_anywhere(handle, LARGE);
    OK(cu.cuMemRelease(handle));
    OK(cu.cuMemUnmap(first, LARGE));
    CHECK(free_memory() < before - LARGE / 2);
    OK(cu.cuMemUnmap(second, LARGE));
    CHECK(free_memory() > before - LARGE / 2);
}

static void calls_span_mappings(void) {
    CUdeviceptr address = new_pages(3);
    CUstream stream = new_stream();
    char text[] = "across two handles";
    char copy[sizeof text] = "";
    OK(cu.cuMemcpyHtoDAsync_v2(address + PAGE - 5, text, sizeof text, stream));
    OK(cu.cuMemcpyDtoHAsync_v2(copy, address + PAGE - 5, sizeof text, stream));
    OK(cu.cuStreamSynchronize(stream));
    CHECK(strcmp(copy, text) == 0);
    EQUAL(cu.cuMemFree_v2(address + KIB), CUDA_ERROR_INVALID_VALUE);
    OK(cu.cuMemUnmap(address, 3 * PAGE));
    OK(cu.cuMemAddressFree(address, 3 * PAGE));
}

static void segments_round_to_pages(void) {
    enum { COUNT = 64 };
    size_t before = free_memory();
    CUdeviceptr segments[COUNT];
    for (int i = 0; i < COUNT; i++) {
        segments[i] = new_segment(PAGE + MIB + 1);
        EQUAL(segments[i] % PAGE, 0);
    }
    CHECK(before - free_memory() > COUNT * (2 * PAGE - MIB / 2));
    EQUAL(cu.cuMemFree_v2(segments[0] + KIB), CUDA_ERROR_INVALID_VALUE);
    for (int i = 0; i < COUNT; i++)
        OK(cu.cuMemFree_v2(segments[i]));
    for (int i = 0; i < COUNT; i++)
        EQUAL(new_segment(100) % 512, 0);
    CHECK(free_memory() >= before - 2 * PAGE);
    EQUAL(cu.cuMemAlloc_v2(segments, TIB), CUDA_ERROR_OUT_OF_MEMORY);
}

static void the_kernel_counts_wrong_words(void) {
    CUdeviceptr words = new_pages(2);
    CUdeviceptr wrong = new_segment(8);
    CUstream stream = new_stream();
    fill(wrong, 8, 0, stream);
    fill(words, 2 * PAGE, 0x01020304, stream);
    OK(count_wrong(words, 2 * PAGE / 4, 0x01020304, wrong, stream));
    EQUAL(read_word(wrong, stream), 0);
    OK(cu.cuMemsetD8Async(words + PAGE - 1, 9, 6, stream));
    OK(count_wrong(words, 2 * PAGE / 4, 0x01020304, wrong, stream));
    OK(count_wrong(words, 10, 0, wrong, stream));
    EQUAL(read_word(wrong, stream), 3 + 10);
    EQUAL(read_word(words + PAGE - 4, stream), 0x09020304);
}

static void a_destroyed_stream_finishes_its_work(void) {
    CUdeviceptr address = new_pages(1);
    CUstream stream = new_stream();
    unsigned long long old_id = 0;
    unsigned long long new_id = 0;
    fill(address, PAGE, 5, stream);
    CUevent event = recorded_on(stream);
    OK(cu.cuStreamGetId(stream, &old_id));
    OK(cu.cuStreamDestroy_v2(stream));
    CUstream next = new_stream();
    OK(cu.cuStreamGetId(next, &new_id));
    CHECK(new_id != old_id);
    OK(cu.cuStreamWaitEvent(next, event, 0));
    EQUAL(read_word(address, next), 5);
}

static void *per_thread_id(void *id) {
    use_device(0);
    OK(cu.cuStreamGetId(CU_STREAM_PER_THREAD, id));
    return NULL;
}

static void default_streams_have_identities(void) {
    unsigned long long ids[4] = {0};
    OK(cu.cuStreamGetId(NULL, &ids[0]));
    OK(cu.cuStreamGetId(CU_STREAM_LEGACY, &ids[1]));
    per_thread_id(&ids[2]);
    on_another_thread(per_thread_id, &ids[3]);
    CHECK(ids[0] == ids[1] && ids[1] != ids[2] && ids[2] != ids[3]);
}

static void the_legacy_stream_orders_blocking_streams(void) {
    CUdeviceptr address = new_pages(8);
    fill(address, 8 * PAGE, 1, new_blocking_stream());
    fill(address, 8 * PAGE, 2, NULL);
    fill(address, 8 * PAGE, 3, CU_STREAM_PER_THREAD);
    EQUAL(read_word(address + 8 * PAGE - 4, CU_STREAM_LEGACY), 3);
}

static const Test tests[] = {
    {TEST(calls_need_init), .cold = true},
    {TEST(context_starts_when_retained), .cold = true},
    {TEST(context_is_per_thread)},
    {TEST(events_and_streams_carry_their_context)},
    {TEST(sizes_are_whole_pages)},
    {TEST(addresses_are_plentiful)},
    {TEST(handles_map_whole)},
    {TEST(one_handle_shows_at_two_addresses)},
    {TEST(memory_returns_with_the_last_mapping), ROOMY},
    {TEST(calls_span_mappings)},
    {TEST(segments_round_to_pages), ROOMY},
    {TEST(the_kernel_counts_wrong_words)},
    {TEST(a_destroyed_stream_finishes_its_work)},
    {TEST(default_streams_have_identities)},
    {TEST(the_legacy_stream_orders_blocking_streams)},
};

TEST_MAIN(tests)
