#include "driver/context_wait.h"

#include "base/clock.h"
#include "base/lock.h"

enum { FIRST_MEASURED_VERSION = 13000 };

/* A thread that is held up for as long as the work lasts would pass one trial by chance. */
enum { TRIALS = 3 };

#define TRIAL_WORK (3 * MILLISECOND)

typedef enum verdict { UNTRIED, WAITS, DOES_NOT_WAIT } verdict;

static _Atomic verdict of_unloading;

sluice_status context_wait_blocking_launches(failure *why) {
    lock_check_none_held();
    void *memory = NULL;
    TRY(CUDA_STATUS(why, cuMemHostAlloc, &memory, 1, 0));
    sluice_status status = CUDA_STATUS(why, cuMemFreeHost, memory);
    if (status != SLUICE_OK)
        CUDA_CLEAN_UP(cuMemFreeHost, memory);
    return status;
}

bool context_can_wait_beside_launches(void) {
    return driver_version >= FIRST_MEASURED_VERSION && atomic_load(&of_unloading) != DOES_NOT_WAIT;
}

static sluice_status load_module(CUmodule *module, failure *why) {
    return CUDA_STATUS(why, cuModuleLoadData, module,
                       ".version 6.0\n.target sm_50\n.address_size 64\n"
                       ".visible .entry sluice_wait() { ret; }\n");
}

static void work_for_a_while(void *unused) {
    (void)unused;
    clock_sleep(TRIAL_WORK);
}

static sluice_status unload_behind_trial_work(CUstream stream, failure *why) {
    CUmodule module = NULL;
    TRY(load_module(&module, why));
    sluice_status queued = CUDA_STATUS(why, cuLaunchHostFunc, stream, work_for_a_while, NULL);
    TRY(CUDA_STATUS(why, cuModuleUnload, module));
    TRY(queued);
    CUresult result = CUDA(cuStreamQuery, stream);
    if (result == CUDA_ERROR_NOT_READY)
        atomic_store(&of_unloading, DOES_NOT_WAIT);
    return driver_status(result, "cuStreamQuery", why);
}

sluice_status context_wait_beside_launches(failure *why) {
    lock_check_none_held();
    if (atomic_load(&of_unloading) == WAITS) {
        CUmodule module = NULL;
        TRY(load_module(&module, why));
        return CUDA_STATUS(why, cuModuleUnload, module);
    }
    CUstream stream = NULL;
    TRY(CUDA_STATUS(why, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    sluice_status status = SLUICE_OK;
    for (int trial = 0; status == SLUICE_OK && trial < TRIALS; trial++)
        status = unload_behind_trial_work(stream, why);
    verdict untried = UNTRIED;
    if (status == SLUICE_OK)
        atomic_compare_exchange_strong(&of_unloading, &untried, WAITS);
    CUDA_CLEAN_UP(cuStreamDestroy_v2, stream);
    return status;
}
