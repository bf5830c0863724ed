/* The controls, and the machines that $SLUICE_SIM describes. */
#include "harness.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static void a_hold_delays_only_what_is_behind_it(void) {
    CUdeviceptr page = new_pages(1);
    CUstream held = new_stream();
    CUstream waiter = new_stream();
    CUevent before = recorded_on(held);
    uint64_t ticket = cu.sluice_sim_hold(held);
    uint32_t word = 0;
    fill(page, 4, 7, held);
    order(held, waiter);
    OK(cu.cuMemcpyDtoHAsync_v2(&word, page, 4, waiter));
    CUevent after = recorded_on(waiter);
    cu.sluice_sim_hold(held);
    OK(cu.cuStreamDestroy_v2(held));

    OK(cu.cuEventQuery(before));
    OK(cu.cuStreamQuery(new_stream()));
    EQUAL(cu.cuEventQuery(after), CUDA_ERROR_NOT_READY);
    EQUAL(word, 0);
    cu.sluice_sim_go(ticket);
    OK(cu.cuEventQuery(after));
    EQUAL(word, 7);
}

static void holds_pass_through_the_legacy_stream(void) {
    CUstream blocking = new_blocking_stream();
    cu.sluice_sim_hold(CU_STREAM_PER_THREAD);
    OK(cu.cuEventQuery(recorded_on(blocking)));
    EQUAL(cu.cuEventQuery(recorded_on(NULL)), CUDA_ERROR_NOT_READY);
    EQUAL(cu.cuEventQuery(recorded_on(blocking)), CUDA_ERROR_NOT_READY);
    OK(cu.cuEventQuery(recorded_on(new_stream())));
    cu.sluice_sim_go_all();
    OK(cu.cuStreamQuery(blocking));
}

static void only_pinned_memory_is_read_late(void) {
    CUdeviceptr page = new_pages(1);
    uint32_t pageable = 1;
    uint32_t *pinned = NULL;
    OK(cu.cuMemHostAlloc((void **)&pinned, 4, 0));
    *pinned = 1;
    cu.sluice_sim_hold(NULL);
    OK(cu.cuMemcpyHtoDAsync_v2(page, &pageable, 4, NULL));
    OK(cu.cuMemcpyHtoDAsync_v2(page + 4, pinned, 4, NULL));
    pageable = *pinned = 2;
    cu.sluice_sim_waits_let_go(true);
    OK(cu.cuMemFreeHost(pinned));
    EQUAL(read_word(page, NULL), 1);
    EQUAL(read_word(page + 4, NULL), 2);
}

static void *go_once_blocked(void *ticket) {
    while (cu.sluice_sim_blocked_waits() == 0)
        sched_yield();
    cu.sluice_sim_go(*(uint64_t *)ticket);
    return NULL;
}

static void freeing_a_segment_blocks_until_go(void) {
    CUdeviceptr segment = new_segment(PAGE);
    CUstream stream = new_stream();
    uint64_t ticket = cu.sluice_sim_hold(stream);
    fill(segment, PAGE, 1, stream);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, go_once_blocked, &ticket));
    OK(cu.cuMemFree_v2(segment));
    OK(cu.cuStreamQuery(stream));
    OK(pthread_join(thread, NULL));
    EQUAL(cu.sluice_sim_blocked_waits(), 1);
}

static void a_wait_lets_go_only_its_own_holds(void) {
    CUstream awaited = new_stream();
    CUstream other = new_stream();
    cu.sluice_sim_hold(awaited);
    CUevent event = recorded_on(awaited);
    cu.sluice_sim_hold(awaited);
    cu.sluice_sim_hold(other);
    cu.sluice_sim_waits_let_go(true);
    OK(cu.cuEventSynchronize(event));
    OK(cu.cuEventSynchronize(event));
    EQUAL(cu.sluice_sim_blocked_waits(), 1);
    EQUAL(cu.cuStreamQuery(awaited), CUDA_ERROR_NOT_READY);
    EQUAL(cu.cuStreamQuery(other), CUDA_ERROR_NOT_READY);
}

static void waits_cross_devices_and_records_do_not(void) {
    cu.sluice_sim_hold(NULL);
    CUevent event = recorded_on(NULL);
    new_handle(PAGE);
    use_device(1);
    EQUAL(free_memory(), 64 * MIB);
    OK(cu.cuStreamQuery(NULL));
    EQUAL(cu.cuEventRecord(event, NULL), CUDA_ERROR_INVALID_HANDLE);
    OK(cu.cuStreamWaitEvent(NULL, event, 0));
    EQUAL(cu.cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
}

static void calls_are_counted_and_failed(void) {
    uint64_t before = cu.sluice_sim_calls(NULL);
    CUevent event = NULL;
    cu.sluice_sim_fail("cuEventCreate", 2, CUDA_ERROR_UNKNOWN);
    new_event();
    new_stream();
    CHECK(!cu.sluice_sim_failure_fired());
    EQUAL(cu.cuEventCreate(&event, 0), CUDA_ERROR_UNKNOWN);
    CHECK(cu.sluice_sim_failure_fired());
    OK(cu.cuEventDestroy_v2(new_event()));
    EQUAL(cu.sluice_sim_live_events(), 1);
    EQUAL(cu.sluice_sim_calls("cuEventCreate"), 3);
    EQUAL(cu.sluice_sim_calls(NULL) - before, 5);

    cu.sluice_sim_fail(NULL, 1, CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cu.cuCtxSynchronize(), CUDA_ERROR_OUT_OF_MEMORY);
    cu.sluice_sim_fail(NULL, 1, CUDA_ERROR_OUT_OF_MEMORY);
    cu.sluice_sim_fail(NULL, 0, 0);
    OK(cu.cuCtxSynchronize());
}

static void a_misspelt_call_aborts(void) {
    cu.sluice_sim_calls("cuMemAloc");
}

static void memory_is_accounted_for(void) {
    CHECK(cu.sluice_sim_neighbour(0, 50 * MIB)); /* Even before cuInit. */
    OK(cu.cuInit(0));
    use_device(0);
    CUdeviceptr pages = new_pages(5);
    CUdeviceptr segment = new_segment(3 * MIB);
    uint64_t start = 0;
    EQUAL(cu.sluice_sim_mapping_at(pages + 3 * MIB, &start), PAGE);
    EQUAL(start, pages + PAGE);
    EQUAL(cu.sluice_sim_mapping_at(segment, NULL), 3 * MIB);
    EQUAL(cu.cuMemAddressFree(pages, 5 * PAGE), CUDA_ERROR_INVALID_VALUE);
    EQUAL(free_memory(), 0);
    EQUAL(cu.cuMemAlloc_v2(&segment, 1), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(!cu.sluice_sim_neighbour(0, 51 * MIB));
    cu.sluice_sim_overstate_free(0, 6 * MIB);
    EQUAL(free_memory(), 6 * MIB);
    EQUAL(cu.cuMemAlloc_v2(&segment, 1), CUDA_ERROR_OUT_OF_MEMORY);
    cu.sluice_sim_overstate_free(0, UINT64_MAX);
    EQUAL(free_memory(), 64 * MIB); /* Never more than the card. */
    OK(cu.cuMemUnmap(pages, 5 * PAGE));
    EQUAL(cu.sluice_sim_mapping_at(pages, NULL), 0);
    EQUAL(cu.sluice_sim_held(0), 4 * MIB);
    EQUAL(cu.sluice_sim_peak_held(0), 14 * MIB);
    EQUAL(cu.sluice_sim_held(1), 0);
}

static void fresh_memory_is_garbage(void) {
    CUdeviceptr pages = new_pages(2);
    CHECK(read_word(pages, NULL) != 0);
    CHECK(read_word(pages, NULL) != read_word(pages + PAGE, NULL));
}

static void the_default_machine(void) {
    int version = 0;
    int count = 0;
    CUdeviceptr address = 0;
    OK(cu.cuDriverGetVersion(&version));
    OK(cu.cuDeviceGetCount(&count));
    CHECK(version == 13000 && count == 1 && free_memory() == 80 * GIB);
    reserve(64 * TIB);
    EQUAL(cu.cuMemAddressReserve(&address, PAGE, 0, 0, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

static void sizes_take_every_unit(void) {
    static const struct {
        const char *setup;
        uint64_t bytes;
    } sizes[] = {{"memory=123B", 123},         {" Memory = 3 mib ,", 3 * MIB},
                 {"memory=2k", 2 * KIB},       {"memory=1.5G", 1536 * MIB},
                 {"memory=2.5GB", 2500000000}, {"memory=1MiB,memory=4TiB", 4 * TIB}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        setenv("SLUICE_SIM", sizes[i].setup, 1);
        CHECK(!cu.sluice_sim_neighbour(0, sizes[i].bytes + 1));
        CHECK(cu.sluice_sim_neighbour(0, sizes[i].bytes));
    }
}

static void bad_setups_fail_init(void) {
    char long_text[2000] = "";
    memset(long_text, ' ', sizeof long_text - 1);
    const char *setups[] = {
        "memory=64",  "memory=-1MiB", "memory=1.GiB", "memory=4.5TiB", "memory=5MiBs",
        "devices=17", "devices=1x",   "version=new",  "version=11.",   "vmm=maybe",
        "reserve=",   "memory",       "col\033r=1",   long_text,       "memory=99999999999999999T",
        "peers=some", "export=1",     "clock=fast"};
    for (size_t i = 0; i < sizeof setups / sizeof *setups; i++) {
        setenv("SLUICE_SIM", setups[i], 1);
        EQUAL(cu.cuInit(0), CUDA_ERROR_INVALID_VALUE);
    }
    setenv("SLUICE_SIM", "devices=0", 1);
    EQUAL(cu.cuInit(0), CUDA_ERROR_NO_DEVICE);
}

static int vmm_attribute(void) {
    int value = -1;
    cu.cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0);
    return value;
}

static CUresult try_create(void) {
    CUmemAllocationProp prop = properties();
    CUmemGenericAllocationHandle handle = 0;
    return cu.cuMemCreate(&handle, PAGE, &prop, 0);
}

static void version_10_1_lacks_vmm(void) {
    EQUAL(vmm_attribute(), -1);
    EQUAL(try_create(), CUDA_ERROR_NOT_FOUND);
}

static void version_10_2_lacks_only_ids(void) {
    unsigned long long id = 0;
    EQUAL(vmm_attribute(), 1);
    OK(try_create());
    EQUAL(cu.cuStreamGetId(NULL, &id), CUDA_ERROR_NOT_FOUND);
}

static void vmm_can_be_absent(void) {
    EQUAL(vmm_attribute(), 0);
    EQUAL(try_create(), CUDA_ERROR_NOT_SUPPORTED);
}

static void vmm_can_be_refused(void) {
    EQUAL(vmm_attribute(), 1);
    EQUAL(try_create(), CUDA_ERROR_NOT_SUPPORTED);
}

static void reservations_can_be_capped(void) {
    CUdeviceptr address = 0;
    EQUAL(cu.cuMemAddressReserve(&address, 130 * MIB, 0, 0, 0), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(reserve(128 * MIB) != reserve(128 * MIB));
}

static const Test tests[] = {
    {TEST(a_hold_delays_only_what_is_behind_it)},
    {TEST(holds_pass_through_the_legacy_stream)},
    {TEST(only_pinned_memory_is_read_late)},
    {TEST(freeing_a_segment_blocks_until_go)},
    {TEST(a_wait_lets_go_only_its_own_holds)},
    {TEST(waits_cross_devices_and_records_do_not)},
    {TEST(calls_are_counted_and_failed)},
    {TEST(a_misspelt_call_aborts), .aborts = "no driver call is named cuMemAloc"},
    {TEST(memory_is_accounted_for), .cold = true},
    {TEST(fresh_memory_is_garbage)},
    {TEST(the_default_machine), .setup = ""},
    {TEST(sizes_take_every_unit), .cold = true},
    {TEST(bad_setups_fail_init), .cold = true, .prints = "\"col\\x1br=1\": the keys are"},
    {TEST(version_10_1_lacks_vmm), .setup = "version=10.1"},
    {TEST(version_10_2_lacks_only_ids), .setup = "version=10.2"},
    {TEST(vmm_can_be_absent), .setup = "vmm=no"},
    {TEST(vmm_can_be_refused), .setup = "vmm=refused"},
    {TEST(reservations_can_be_capped), .setup = "reserve=128MiB"},
};

TEST_MAIN(tests)
