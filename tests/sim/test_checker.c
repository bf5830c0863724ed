/* Each kind of violation aborts with its message, and its orderly twin passes. */
#include "harness.h"

#define RACE .aborts = "is not ordered after"
#define EARLY_UNMAP .aborts = "before the host has seen"

static CUdeviceptr page;
static CUstream first;
static CUstream second;
static uint32_t sink;

/* The fill has run already: only its order is missing. */
static void write_on_first(void) {
    page = new_pages(1);
    first = new_stream();
    second = new_stream();
    fill(page, KIB, 1, first);
}

static void queue_read(CUdeviceptr address, CUstream stream) {
    OK(cu.cuMemcpyDtoHAsync_v2(&sink, address, sizeof sink, stream));
}

static void write_after_write(void) {
    write_on_first();
    OK(cu.cuMemsetD8Async(page + KIB - 1, 2, 1, second));
}

static void read_after_write(void) {
    write_on_first();
    queue_read(page, second);
}

static void write_after_one_of_two_reads(void) {
    write_on_first();
    order(first, second);
    queue_read(page, first);
    queue_read(page, second);
    fill(page, KIB, 2, second);
}

static void race_through_another_address(void) {
    CUmemGenericAllocationHandle handle = new_handle(PAGE);
    fill(map_anywhere(handle, PAGE), KIB, 1, new_stream());
    fill(map_anywhere(handle, PAGE), KIB, 2, new_stream());
}

static void event_recorded_too_early(void) {
    write_on_first();
    order(first, second);
    fill(page, KIB, 2, first);
    fill(page, KIB, 3, second);
}

static void recycled_handle_inherits_no_order(void) {
    write_on_first();
    OK(cu.cuStreamDestroy_v2(first));
    EQUAL(new_stream(), first);
    fill(page, KIB, 2, first);
}

static void *fill_on_own_stream(void *unused) {
    use_device(0);
    fill(page, KIB, 1, CU_STREAM_PER_THREAD);
    return unused;
}

static void per_thread_streams_are_unordered(void) {
    page = new_pages(1);
    on_another_thread(fill_on_own_stream, NULL);
    fill_on_own_stream(NULL);
}

static void legacy_ignores_non_blocking_streams(void) {
    write_on_first();
    fill(page, KIB, 2, NULL);
}

static void letting_go_tells_the_host_nothing(void) {
    write_on_first();
    uint64_t ticket = cu.sluice_sim_hold(first);
    EQUAL(cu.cuStreamQuery(first), CUDA_ERROR_NOT_READY);
    cu.sluice_sim_go(ticket);
    fill(page, KIB, 2, second);
}

static void read_of_a_counter_being_added_to(void) {
    write_on_first();
    order(first, second);
    OK(count_wrong(page, 1, 1, page + 8, first));
    queue_read(page + 8, second);
}

static void sharing_without_conflict_passes(void) {
    write_on_first();
    fill(page + KIB, KIB, 0, second);
    order(first, second);
    order(second, first);
    OK(count_wrong(page, 10, 0, page + KIB, first));
    OK(count_wrong(page, 10, 0, page + KIB, second));
    order(first, second);
    EQUAL(read_word(page + KIB, second), 20);
}

static void order_passes_through_dead_streams(void) {
    write_on_first();
    CUstream between = new_blocking_stream();
    order(first, between);
    OK(cu.cuStreamDestroy_v2(first));
    OK(cu.cuStreamDestroy_v2(between));
    order(NULL, second);
    EQUAL(read_word(page, second), 1);
    OK(cu.cuMemUnmap(page, PAGE));
}

static void every_host_wait_gives_order(void) {
    for (int way = 0; way < 6; way++) {
        write_on_first();
        switch (way) {
        case 0:
            OK(cu.cuStreamQuery(first));
            break;
        case 1:
            OK(cu.cuStreamSynchronize(first));
            break;
        case 2:
            OK(cu.cuEventQuery(recorded_on(first)));
            break;
        case 3:
            OK(cu.cuEventSynchronize(recorded_on(first)));
            break;
        case 4:
            OK(cu.cuStreamDestroy_v2(first));
            OK(cu.cuCtxSynchronize());
            break;
        default:
            OK(cu.cuMemFree_v2(new_segment(1)));
        }
        EQUAL(read_word(page, second), 1);
        OK(cu.cuMemUnmap(page, PAGE));
    }
}

static void unmap_of_unseen_work(void) {
    write_on_first();
    cu.cuMemUnmap(page, PAGE);
}

static void unmap_behind_a_gpu_side_wait(void) {
    write_on_first();
    OK(cu.cuStreamSynchronize(first));
    queue_read(page, first);
    order(first, second);
    cu.cuMemUnmap(page, PAGE);
}

static void unmap_after_waiting_for_another_device(void) {
    write_on_first();
    use_device(1);
    OK(cu.cuCtxSynchronize());
    cu.cuMemUnmap(page, PAGE);
}

static void unmap_of_an_idle_address_passes(void) {
    CUmemGenericAllocationHandle handle = new_handle(PAGE);
    CUdeviceptr idle = map_anywhere(handle, PAGE);
    CUdeviceptr busy = map_anywhere(handle, PAGE);
    fill(busy, PAGE, 1, NULL);
    OK(cu.cuMemUnmap(idle, PAGE));
    EQUAL(read_word(busy, NULL), 1);
}

static void work_past_the_mapping(void) {
    fill(new_pages(1), PAGE + 4, 1, NULL);
}

static void work_past_a_segment(void) {
    fill(new_segment(100), 104, 1, NULL);
}

static void counter_is_unmapped(void) {
    count_wrong(new_pages(1), 1, 0, reserve(PAGE), NULL);
}

static void work_before_set_access(void) {
    CUmemGenericAllocationHandle handle = new_handle(PAGE);
    page = map_anywhere(handle, PAGE);
    OK(cu.cuMemUnmap(page, PAGE));
    OK(cu.cuMemMap(page, PAGE, 0, handle, 0));
    fill(page, 4, 1, NULL);
}

static void work_from_another_device(void) {
    page = new_pages(1);
    use_device(1);
    fill(page, 4, 1, NULL);
}

static void work_across_segments(void) {
    page = new_segment(PAGE);
    EQUAL(new_segment(PAGE), page + PAGE);
    fill(page + PAGE - 4, 8, 1, NULL);
}

static void destroyed_stream(void) {
    first = new_stream();
    OK(cu.cuStreamDestroy_v2(first));
    recorded_on(first);
}

static void destroyed_event(void) {
    CUevent event = new_event();
    OK(cu.cuEventDestroy_v2(event));
    new_event();
    cu.cuEventQuery(event);
}

static void double_release(void) {
    CUmemGenericAllocationHandle handle = new_handle(PAGE);
    map_anywhere(handle, PAGE);
    OK(cu.cuMemRelease(handle));
    new_handle(PAGE);
    cu.cuMemRelease(handle);
}

static void double_free(void) {
    page = new_segment(PAGE);
    OK(cu.cuMemFree_v2(page));
    cu.cuMemFree_v2(page);
}

static void tolerated_violations_count(void) {
    cu.sluice_sim_tolerate_violations(true);
    write_after_write();
    EQUAL(cu.sluice_sim_violations(), 1);
    cu.sluice_sim_hold(second);
    fill(page + KIB, KIB, 1, second);
    OK(cu.cuMemUnmap(page, PAGE));
    cu.sluice_sim_go_all();
    EQUAL(cu.cuMemsetD8Async(page, 0, 1, first), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.sluice_sim_violations(), 3);
}

static void pinned_memory_races_too(void) {
    write_on_first();
    order(first, second);
    void *pinned = new_pinned(4);
    OK(cu.cuMemcpyDtoHAsync_v2(pinned, page, 4, first));
    OK(cu.cuMemcpyHtoDAsync_v2(page + KIB, pinned, 4, second));
}

static const Test tests[] = {
    {TEST(write_after_write), .aborts = "is not ordered after cuMemsetD32Async (work 1 of stream "
                                        "id 1, writing 1024 bytes at 0x"},
    {TEST(read_after_write), RACE},
    {TEST(write_after_one_of_two_reads), .aborts = "is not ordered after cuMemcpyDtoHAsync_v2"},
    {TEST(race_through_another_address), RACE},
    {TEST(event_recorded_too_early), RACE},
    {TEST(recycled_handle_inherits_no_order), RACE},
    {TEST(per_thread_streams_are_unordered), RACE},
    {TEST(legacy_ignores_non_blocking_streams), RACE},
    {TEST(letting_go_tells_the_host_nothing), RACE},
    {TEST(read_of_a_counter_being_added_to), .aborts = "adding to 8 bytes"},
    {TEST(sharing_without_conflict_passes)},
    {TEST(order_passes_through_dead_streams)},
    {TEST(every_host_wait_gives_order)},
    {TEST(unmap_of_unseen_work), EARLY_UNMAP},
    {TEST(unmap_behind_a_gpu_side_wait), EARLY_UNMAP},
    {TEST(unmap_after_waiting_for_another_device), EARLY_UNMAP},
    {TEST(unmap_of_an_idle_address_passes)},
    {TEST(work_past_the_mapping), .aborts = "is not mapped"},
    {TEST(work_past_a_segment), .aborts = "is not mapped"},
    {TEST(counter_is_unmapped), .aborts = "is not mapped"},
    {TEST(work_before_set_access), .aborts = "is not accessible"},
    {TEST(work_from_another_device), .aborts = "is not accessible"},
    {TEST(work_across_segments), .aborts = "starts another segment"},
    {TEST(destroyed_stream), .aborts = "cuEventRecord was given stream"},
    {TEST(destroyed_event), .aborts = "cuEventQuery was given event"},
    {TEST(double_release), .aborts = "cuMemRelease was given handle"},
    {TEST(double_free), .aborts = "freed or never allocated"},
    {TEST(tolerated_violations_count), .prints = "is not ordered after"},
    {TEST(pinned_memory_races_too), RACE},
};

TEST_MAIN(tests)
