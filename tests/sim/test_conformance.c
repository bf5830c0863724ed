/* Behaviours that the simulator and a real driver must share. */
#include "harness.h"

#include <string.h>

/* Large enough to stand out from a real driver's page tables. */
#define LARGE (256 * MIB)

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
    CUdeviceptr address = reserve(64 * TIB);
    EQUAL(address % PAGE, 0);
    OK(cu.cuMemAddressFree(address, 64 * TIB));
    EQUAL(cu.cuMemAddressReserve(&address, 100 * TIB, 0, 0, 0), CUDA_ERROR_OUT_OF_MEMORY);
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
    BELOW(free_memory(), before - LARGE / 2);
    OK(cu.cuMemUnmap(second, LARGE));
    BELOW(before - LARGE / 2, free_memory());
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
    BELOW(COUNT * (2 * PAGE - MIB / 2), before - free_memory());
    EQUAL(cu.cuMemFree_v2(segments[0] + KIB), CUDA_ERROR_INVALID_VALUE);
    for (int i = 0; i < COUNT; i++)
        OK(cu.cuMemFree_v2(segments[i]));
    for (int i = 0; i < COUNT; i++)
        EQUAL(new_segment(100) % 512, 0);
    BELOW(before - 3 * PAGE, free_memory());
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

static void mapped_memory_is_not_a_segment(void) {
    CUdeviceptr address = new_pages(3);
    CUdeviceptr start = 0;
    size_t size = 0;
    OK(cu.cuMemGetAddressRange_v2(&start, &size, address + PAGE + KIB));
    EQUAL(start - address, PAGE);
    EQUAL(size, PAGE);

    CUipcMemHandle handle;
    CUcontext context = use_device(0);
    int ordinal = -1;
    EQUAL(cu.cuIpcGetMemHandle(&handle, address), CUDA_ERROR_INVALID_VALUE);
    OK(cu.cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, address));
    OK(cu.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
    EQUAL(context, NULL);
    EQUAL(ordinal, 0);
}

static void a_segment_has_its_own_range(void) {
    CUdeviceptr segment = new_segment(3 * MIB);
    CUdeviceptr start = 0;
    size_t size = 0;
    OK(cu.cuMemGetAddressRange_v2(&start, &size, segment + PAGE));
    EQUAL(start, segment);
    EQUAL(size, 3 * MIB);
    OK(cu.cuMemFree_v2(segment));
    EQUAL(cu.cuMemGetAddressRange_v2(&start, &size, segment), CUDA_ERROR_NOT_FOUND);
}

static void copies_keep_bytes_at_any_offset(void) {
    CUdeviceptr pages = new_pages(4);
    unsigned char *host = new_pinned(PAGE);
    CUstream stream = new_stream();
    fill(pages, 2 * PAGE, 0x04030201, stream);
    OK(cu.cuMemcpyDtoDAsync_v2(pages + 2 * PAGE + 4, pages + MIB + 1, PAGE, stream));
    EQUAL(read_word(pages + 3 * PAGE, stream), 0x01040302);
    OK(cu.cuMemcpyDtoHAsync_v2(host, pages + 2, PAGE, stream));
    OK(cu.cuMemcpyHtoDAsync_v2(pages + 2 * PAGE + 3, host, PAGE, stream));
    EQUAL(read_word(pages + 2 * PAGE + MIB, stream), 0x03020104);
    EQUAL(host[PAGE - 1], 2);
}

static void work_reaches_pinned_memory(void) {
    uint64_t *host = new_pinned(KIB);
    CUstream stream = new_stream();
    unsigned flags = 0;
    OK(cu.cuMemHostGetFlags(&flags, host));
    EQUAL(flags & CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTALLOC_PORTABLE);
    EQUAL(cu.cuMemHostGetFlags(&flags, &flags), CUDA_ERROR_INVALID_VALUE);
    fill((uintptr_t)host, KIB, 0, stream);
    fill((uintptr_t)(host + 1), 12, 7, stream);
    OK(count_wrong((uintptr_t)(host + 1), 10, 7, (uintptr_t)host, stream));
    OK(cu.cuStreamSynchronize(stream));
    EQUAL(host[0], 7);
    OK(cu.cuMemFreeHost(host));
    EQUAL(cu.cuMemHostGetFlags(&flags, host), CUDA_ERROR_INVALID_VALUE);
}

static void rdma_handles_exist_where_advertised(void) {
    int supported = -1;
    OK(cu.cuDeviceGetAttribute(&supported,
                               CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0));
    CUmemAllocationProp prop = properties();
    CUmemGenericAllocationHandle handle = 0;
    prop.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    prop.allocFlags.gpuDirectRDMACapable = supported == 1;
    OK(cu.cuMemCreate(&handle, PAGE, &prop, 0));
    OK(cu.cuMemRelease(handle));
}

static void a_device_is_not_its_own_peer(void) {
    int can = -1;
    OK(cu.cuDeviceCanAccessPeer(&can, 0, 0));
    EQUAL(can, 0);
}

static const Test tests[] = {
    {TEST(calls_need_init), .cold = true},
    {TEST(context_starts_when_retained), .cold = true},
    {SHARED(addresses_are_plentiful)}, /* Before anything else is reserved. */
    {SHARED(context_is_per_thread)},
    {SHARED(events_and_streams_carry_their_context)},
    {SHARED(sizes_are_whole_pages)},
    {SHARED(handles_map_whole)},
    {SHARED(one_handle_shows_at_two_addresses)},
    {SHARED(memory_returns_with_the_last_mapping)},
    {SHARED(calls_span_mappings)},
    {SHARED(segments_round_to_pages)},
    {SHARED(the_kernel_counts_wrong_words)},
    {SHARED(default_streams_have_identities)},
    {SHARED(the_legacy_stream_orders_blocking_streams)},
    {SHARED(mapped_memory_is_not_a_segment)},
    {SHARED(a_segment_has_its_own_range)},
    {SHARED(copies_keep_bytes_at_any_offset)},
    {SHARED(work_reaches_pinned_memory)},
    {SHARED(rdma_handles_exist_where_advertised)},
    {SHARED(a_device_is_not_its_own_peer)},
};

TEST_MAIN(tests)
