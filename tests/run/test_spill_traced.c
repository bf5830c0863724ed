/* Moving live pages, with things made to happen inside the driver's calls. This program is linked
 * to traced_driver.c. */
#include "spilling.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPILLING(function) TEST(function), .setup = "memory=4GiB"

extern _Atomic(void (*)(const char *name)) before_driver_call;

static CUdeviceptr scratch;
static CUstream scratch_stream;

static bool is_movers_call(const char *name, const char *wanted) {
    char thread[16] = "";
    OK(prctl(PR_GET_NAME, thread));
    return strcmp(name, wanted) == 0 && strcmp(thread, "sluice-mover") == 0;
}

static void expect_a_move_beside(void (*callback)(const char *)) {
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 8 * MIB, 1, stream);
    expect_pattern(block, stream);
    scratch = new_segment(PAGE);
    scratch_stream = new_stream();
    atomic_store(&before_driver_call, callback);
    set_limit_mib(4);
    CHECK(await_spilled(4 * MIB));
    expect_pattern(block, stream);
}

static void *pass_the_gate(void *unused) {
    use_device(0);
    fill(scratch, PAGE, 1, scratch_stream);
    return unused;
}

static void fill_in_movers_calls(const char *name) {
    if (is_movers_call(name, "cuMemMap"))
        pass_the_gate(NULL);
}

static void the_movers_own_calls_may_lead_to_the_gate(void) {
    expect_a_move_beside(fill_in_movers_calls);
}

/* The driver loads its compiler for the trial's kernel, and so waits for the loader's lock. A
 * constructor holds that, and may call the driver. */
static void wait_for_a_thread_in_the_trial(const char *name) {
    if (is_movers_call(name, "cuModuleLoadData"))
        on_another_thread(pass_the_gate, NULL);
}

static void the_trial_may_wait_for_a_thread_at_the_gate(void) {
    expect_a_move_beside(wait_for_a_thread_in_the_trial);
}

static _Thread_local bool is_allocating;
static atomic_bool has_pools_lock;
static pthread_t allocator;

static void *allocate_and_trim(void *unused) {
    void *block = NULL;
    is_allocating = true;
    OK(sluice_alloc(&block, PAGE, 0, scratch_stream));
    is_allocating = false;
    OK(sluice_free(block, scratch_stream));
    OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
    return unused;
}

static void allocate_during_the_drain(const char *name) {
    static atomic_bool has_made_trial;
    if (is_movers_call(name, "cuModuleLoadData"))
        atomic_store(&has_made_trial, true);
    if (is_allocating && strcmp(name, "cuMemMap") == 0) {
        atomic_store(&has_pools_lock, true);
        pass_the_gate(NULL);
    }
    if (!is_movers_call(name, "cuCtxRecordEvent") || !atomic_load(&has_made_trial) ||
        atomic_load(&has_pools_lock))
        return;
    OK(pthread_create(&allocator, NULL, allocate_and_trim, NULL));
    while (!atomic_load(&has_pools_lock))
        sleep_ms(1);
}

static void a_thread_at_the_gate_may_have_the_pools_lock(void) {
    expect_a_move_beside(allocate_during_the_drain);
    OK(pthread_join(allocator, NULL));
}

static atomic_int refusals_left;

/* From the first unmapping on, so that both the new page and the old one are refused. */
static void refuse_mappings(const char *name) {
    static bool has_unmapped;
    has_unmapped |= is_movers_call(name, "cuMemUnmap");
    if (has_unmapped && is_movers_call(name, "cuMemMap") && atomic_load(&refusals_left)) {
        atomic_fetch_sub(&refusals_left, 1);
        cu.sluice_sim_fail("cuMemSetAccess", 1, CUDA_ERROR_OUT_OF_MEMORY);
    }
}

static void a_move_outlasts_a_spell_in_which_nothing_can_be_mapped(void) {
    set_limit_mib(8);
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 10 * MIB, 1, stream);
    atomic_store(&refusals_left, 200);
    atomic_store(&before_driver_call, refuse_mappings);
    set_limit_mib(4);
    CHECK(await_spilled(6 * MIB));
    EQUAL(atomic_load(&refusals_left), 0);
    expect_pattern(block, stream);
}

static atomic_bool has_begun_trade;

static void *allocate_the_rest(void *unused) {
    void *block = NULL;
    OK(sluice_alloc(&block, 8 * MIB, 0, scratch_stream));
    return unused;
}

static void allocate_as_a_trade_begins(const char *name) {
    if (!is_movers_call(name, "cuMemCreate") || atomic_load(&has_begun_trade))
        return;
    OK(pthread_create(&allocator, NULL, allocate_the_rest, NULL));
    atomic_store(&has_begun_trade, true);
    sleep_ms(300);
}

static void a_request_gets_the_host_room_that_a_trade_has_borrowed(void) {
    OK(sluice_configure("limit=8MiB,spill=16MiB"));
    CUstream stream = new_stream();
    scratch_stream = new_stream();
    new_pattern(NULL, 8 * MIB, 1, stream);
    pattern hot = new_pattern(NULL, 8 * MIB, 100, stream);
    atomic_store(&before_driver_call, allocate_as_a_trade_begins);
    while (!atomic_load(&has_begun_trade)) {
        expect_pattern(hot, stream);
        sleep_ms(10);
    }
    OK(pthread_join(allocator, NULL));
    expect_pattern(hot, stream);
}

/* The export lasts until well after the mover's first try. */
static void export_slowly(const char *name) {
    if (strcmp(name, "cuMemExportToShareableHandle") == 0)
        sleep_ms(100);
}

static void open_and_read(int channel) {
    CUipcMemHandle handle;
    EQUAL(read(channel, &handle, sizeof handle), sizeof handle);
    OK(cu.cuInit(0));
    use_device(0);
    pattern opened = {.size = 48 * MIB, .first_word = 1};
    if (cu.cuIpcOpenMemHandle_v2(&opened.start, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
        exit(1);
    exit(read_word(opened.start + opened.size - PAGE, new_stream()) != opened.size / PAGE);
}

static void pages_stay_while_another_process_opens_them(void) {
    int channel[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
    if (fork() == 0) {
        OK(close(channel[0]));
        open_and_read(channel[1]);
    }
    OK(cu.cuInit(0));
    use_device(0);
    CUstream stream = new_stream();
    pattern block = new_pattern(NULL, 48 * MIB, 1, stream);
    expect_pattern(block, stream);
    CUipcMemHandle handle;
    OK(cu.cuIpcGetMemHandle(&handle, block.start));
    atomic_store(&before_driver_call, export_slowly);
    set_limit_mib(4);
    EQUAL(write(channel[0], &handle, sizeof handle), sizeof handle);
    int status = -1;
    CHECK(wait(&status) > 0);
    EQUAL(status, 0);
}

static const Test tests[] = {
    {SPILLING(the_movers_own_calls_may_lead_to_the_gate)},
    {SPILLING(the_trial_may_wait_for_a_thread_at_the_gate)},
    {SPILLING(a_thread_at_the_gate_may_have_the_pools_lock)},
    {SPILLING(a_move_outlasts_a_spell_in_which_nothing_can_be_mapped)},
    {SPILLING(a_request_gets_the_host_room_that_a_trade_has_borrowed)},
    {SPILLING(pages_stay_while_another_process_opens_them), .cold = true},
};

TEST_MAIN(tests)
