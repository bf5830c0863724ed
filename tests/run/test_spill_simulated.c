/* Moving live pages, where only the simulated driver can show it. This program is linked to that.
 */
#include "spilling.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream);

#define SPILLING(function) TEST(function), .setup = "memory=4GiB,devices=2"

/* The sample sees only what passes the gate. */
static void a_linked_call_passes_the_gate(void) {
    set_limit_mib(16);
    CUstream stream = new_stream();
    new_pattern("cold", 16 * MIB, 1, stream);
    pattern hot = new_pattern("hot", 4 * MIB, 1, stream);
    for (int step = 0; step < 2000 && spilled_under("hot"); step++) {
        OK(cuMemsetD32Async(hot.start, 1, 1, stream));
        sleep_ms(10);
    }
    EQUAL(spilled_under("hot"), 0);
}

static void another_devices_work_is_drained_too(void) {
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 8 * MIB, 1, stream);
    OK(cu.cuStreamSynchronize(stream));
    use_device(1);
    Gate held = close_gate(new_stream());
    use_device(0);
    set_limit_mib(4);
    sleep_ms(1500);
    EQUAL(stats_of(0).spilled, 0);
    open_gate(&held);
    CHECK(await_spilled(4 * MIB));
    expect_pattern(block, stream);
}

/* The last nap gives any other page the time to follow it. */
static void expect_only_the_plain_block_to_leave(void) {
    set_limit_mib(2);
    for (int naps = 0; naps < 2000 && stats_of(0).spilled < 8 * MIB; naps++)
        sleep_ms(10);
    sleep_ms(300);
    EQUAL(spilled_under("plain"), 8 * MIB);
}

static void pages_that_others_know_stay(void) {
    CUstream stream = new_stream();
    new_pattern("plain", 8 * MIB, 1, stream);
    pattern registered = new_pattern("registered", 8 * MIB, 1, stream);
    pattern exported = new_pattern("exported", 2 * MIB, 1, stream);
    OK(cu.cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                registered.start));
    sluice_export layout;
    int descriptor = -1;
    OK(sluice_export_block((void *)(uintptr_t)exported.start, &layout, &descriptor, 1));
    expect_only_the_plain_block_to_leave();
    EQUAL(stats_of(0).held, 10 * MIB);
}

/* The graph uses that memory although no block is live there. */
static void a_graphs_registered_scratch_stays(void) {
    CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    void *scratch = NULL;
    OK(sluice_set_tag("registered"));
    OK(sluice_alloc(&scratch, 8 * MIB, 0, stream));
    fill((uintptr_t)scratch, 8 * MIB, 1, stream);
    OK(sluice_free(scratch, stream));
    instantiate(end_capture(stream));
    OK(cu.cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                (uintptr_t)scratch));
    new_pattern("plain", 8 * MIB, 1, stream);
    expect_only_the_plain_block_to_leave();
    EQUAL(stats_of(0).held, 8 * MIB);
}

static void expect_live_pages_to_stay(void) {
    OK(sluice_configure("log=warn"));
    CUstream stream = new_stream();
    new_pattern("old", 8 * MIB, 1, stream);
    set_limit_mib(4);
    new_pattern("new", 2 * MIB, 1, stream);
    sleep_ms(1200);
    EQUAL(spilled_under("old"), 0);
    EQUAL(spilled_under("new"), 2 * MIB);
}

static void nothing_moves_beside_another_context(void) {
    new_context();
    use_device(0);
    expect_live_pages_to_stay();
}

static void nothing_moves_after_a_look_that_could_go_round_the_gate(void) {
    CHECK(dlsym(RTLD_NEXT, "cuLaunchKernel"));
    expect_live_pages_to_stay();
}

/* Its fills go round the gate, which was made before the setting was given. */
static void nothing_moves_under_check(void) {
    OK(sluice_configure("check=true,log=warn"));
    new_pattern("old", 8 * MIB, 1, new_stream());
    set_limit_mib(4);
    sleep_ms(1500);
    EQUAL(spilled_under("old"), 0);
}

/* As a library has that loads the driver's calls into variables of the same names. */
__attribute__((visibility("default"))) void *cuEventRecord;

static void a_variable_with_a_calls_name_is_found(void) {
    CHECK(dlsym(RTLD_DEFAULT, "cuEventRecord") == (void *)&cuEventRecord);
}

static void linger(void) {
    sleep_ms(1000);
}

/* Each drain takes seconds to give up. The simulator aborts on a call after its exit handler. */
static void the_mover_has_stopped_before_the_driver_exits(void) {
    OK(atexit(linger));
    OK(cu.cuInit(0));
    for (int device = 0; device < 4; device++) {
        use_device(device);
        new_block(8 * MIB, new_stream());
    }
    close_gate(new_stream());
    uint64_t fences = cu.sluice_sim_calls("cuCtxRecordEvent");
    set_limit_mib(4);
    while (cu.sluice_sim_calls("cuCtxRecordEvent") == fences)
        sleep_ms(10);
    exit(0);
}

/* A pool that has spilled keeps its mover, so each move begins at once. */
static void any_call_of_a_move_may_fail(void) {
    static const char *const calls[] = {"cuMemCreate",
                                        "cuMemAddressReserve",
                                        "cuStreamCreate",
                                        "cuMemMap",
                                        "cuMemSetAccess",
                                        "cuMemUnmap",
                                        "cuMemcpyDtoDAsync_v2",
                                        "cuStreamSynchronize",
                                        "cuMemRelease",
                                        "cuCtxRecordEvent",
                                        "cuEventCreate",
                                        "cuEventRecord",
                                        "cuEventSynchronize",
                                        "cuMemGetInfo_v2",
                                        "cuEventQuery",
                                        "cuCtxSetCurrent",
                                        "cuCtxGetCurrent",
                                        "cuDevicePrimaryCtxRetain",
                                        "cuDevicePrimaryCtxGetState",
                                        "cuEventDestroy_v2",
                                        "cuStreamDestroy_v2",
                                        "cuMemAddressFree",
                                        "cuDeviceGetCount"};
    set_limit_mib(4);
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 8 * MIB, 1, stream);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        uint64_t nth = 0;
        for (bool has_failed = true; has_failed;) {
            has_failed = false;
            nth++;
            for (unsigned limit = 8; limit >= 4; limit -= 4) { /* in, and then out */
                cu.sluice_sim_fail(calls[i], nth, CUDA_ERROR_UNKNOWN);
                set_limit_mib(limit);
                CHECK(await_spilled((8 - limit) * MIB));
                has_failed |= cu.sluice_sim_failure_fired();
                cu.sluice_sim_fail(NULL, 0, 0);
                expect_pattern(block, stream);
            }
        }
        BELOW(1, nth);
    }
    OK(cu.cuMemFreeAsync(block.start, stream));
    OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    uint64_t host = 0;
    uint64_t host_free = cu.sluice_sim_host_memory(&host);
    EQUAL(host_free, host);
    EQUAL(cu.sluice_sim_held(0), 0);
}

/* A block on the card that is large enough to time, in a sample that lasts while little is run. */
static pattern begin_sampling(CUstream stream) {
    set_limit_mib(32);
    pattern block = new_pattern(NULL, 32 * MIB, 1, stream);
    pattern spilled = new_pattern(NULL, 2 * MIB, 100, stream);
    for (int naps = 0; !cu.sluice_sim_calls("cuFuncGetParamInfo"); naps++) {
        BELOW(naps, 2000);
        sleep_ms(10);
        expect_pattern(spilled, stream);
    }
    return block;
}

static CUfunction new_kernel(void) {
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    OK(cu.cuModuleLoadData(&module, ""));
    OK(cu.cuModuleGetFunction(&kernel, module, "count_wrong_words"));
    return kernel;
}

/* A program that gives the size as an int leaves its upper half to chance. */
static void a_launchs_buffer_of_an_impossible_size_is_not_read(void) {
    CUstream stream = new_stream();
    begin_sampling(stream);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *buffer = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED && mprotect(buffer + page, page, PROT_NONE) == 0);
    size_t size = 4 * GIB + 32;
    void *extra[] = {(void *)1, buffer + page - 32, (void *)2, &size, NULL};
    EQUAL(cu.cuLaunchKernel(new_kernel(), 1, 1, 1, 1, 1, 1, 0, stream, NULL, extra),
          CUDA_ERROR_INVALID_VALUE);
}

/* It would be the kernel's least time for good. */
static void a_failed_launch_has_no_time(void) {
    CUstream stream = new_stream();
    pattern block = begin_sampling(stream);
    void *parameters[] = {&block.start, &(uint64_t){0}, &(uint32_t){0}, &(uint64_t){0}};
    CUfunction kernel = new_kernel();
    uint64_t records = cu.sluice_sim_calls("cuEventRecord");
    EQUAL(cu.cuLaunchKernel(kernel, 0, 1, 1, 1, 1, 1, 0, stream, parameters, NULL),
          CUDA_ERROR_INVALID_VALUE);
    BELOW(cu.sluice_sim_calls("cuEventRecord"), records + 2);
}

static void launch_until_a_time_is_asked_for(pattern block, CUstream stream) {
    uint64_t *wrong = new_pinned(sizeof *wrong);
    uint64_t asked = cu.sluice_sim_calls("cuEventElapsedTime");
    for (int naps = 0; cu.sluice_sim_calls("cuEventElapsedTime") == asked; naps++) {
        BELOW(naps, 2000);
        OK(count_wrong(block.start, 1, block.first_word, (uintptr_t)wrong, stream));
        sleep_ms(10);
    }
}

/* The mover asks for times at any moment, so their events must be gone before the reset begins.
 * The first reset fails, which shows what is left by then. */
static void a_reset_ends_the_timings_that_are_pending(void) {
    CUstream stream = new_stream();
    pattern block = begin_sampling(stream);
    Gate held = close_gate(stream);
    launch_until_a_time_is_asked_for(block, stream);
    cu.sluice_sim_waits_let_go(true);
    cu.sluice_sim_fail("cuDevicePrimaryCtxReset_v2", 1, CUDA_ERROR_UNKNOWN);
    EQUAL(cu.cuDevicePrimaryCtxReset_v2(0), CUDA_ERROR_UNKNOWN);
    uint64_t asked = cu.sluice_sim_calls("cuEventElapsedTime");
    sleep_ms(200);
    EQUAL(cu.sluice_sim_calls("cuEventElapsedTime"), asked);
    open_gate(&held);
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
    stream = new_stream();
    launch_until_a_time_is_asked_for(block, stream);
    EQUAL(read_word(block.start, stream), block.first_word);
}

static const Test tests[] = {
    {SPILLING(a_linked_call_passes_the_gate)},
    {SPILLING(another_devices_work_is_drained_too)},
    {SPILLING(pages_that_others_know_stay)},
    {SPILLING(a_graphs_registered_scratch_stays)},
    {SPILLING(nothing_moves_beside_another_context), .prints = "live pages stay put"},
    {SPILLING(nothing_moves_after_a_look_that_could_go_round_the_gate),
     .prints = "live pages stay put"},
    {SPILLING(nothing_moves_under_check)},
    {SPILLING(a_variable_with_a_calls_name_is_found)},
    {TEST(the_mover_has_stopped_before_the_driver_exits), .setup = "memory=4GiB,devices=4",
     .cold = true},
    {SPILLING(any_call_of_a_move_may_fail)},
    {SPILLING(a_launchs_buffer_of_an_impossible_size_is_not_read)},
    {SPILLING(a_failed_launch_has_no_time)},
    {SPILLING(a_reset_ends_the_timings_that_are_pending)},
};

TEST_MAIN(tests)
