#include "order/hidden_contexts.h"

#include "base/clock.h"
#include "base/lock.h"
#include "order/other_contexts.h"

#include <stdatomic.h>

#define LONGEST_CREATION (3 * SECOND)

static atomic_bool are_all_reported;

void hidden_contexts_expect_none(bool expects_none) {
    atomic_store(&are_all_reported, expects_none);
}

/* A request on another device's stream reports that device's primary context, too. */
static sluice_status count_known(unsigned *count, failure *why) {
    int device_count = 0;
    TRY(CUDA_STATUS(why, cuDeviceGetCount, &device_count));
    *count = other_contexts_count();
    for (int ordinal = 0; ordinal < device_count; ordinal++) {
        CUdevice device = 0;
        CUcontext primary = NULL;
        TRY(CUDA_STATUS(why, cuDeviceGet, &device, ordinal));
        TRY(driver_find_primary(device, &primary, why));
        *count += primary && !other_contexts_include(UINT64_MAX, primary);
    }
    return SLUICE_OK;
}

/* The known ones are counted twice, since one that begins or ends meanwhile would cover up a hidden
 * one. */
static sluice_status look(uint64_t devices, bool *is_one_hidden, failure *why) {
    lock_check_none_held();
    *is_one_hidden = false;
    if (!devices || atomic_load(&are_all_reported))
        return SLUICE_OK;
    unsigned known_before = 0;
    unsigned known_after = 0;
    TRY(count_known(&known_before, why));
    unsigned all = driver_count_contexts();
    TRY(count_known(&known_after, why));
    *is_one_hidden = all > known_before || all > known_after;
    return SLUICE_OK;
}

sluice_status hidden_contexts_rule_out(uint64_t devices, failure *why) {
    bool is_one_hidden = false;
    TRY(look(devices, &is_one_hidden, why));
    return is_one_hidden ? FAIL(why, SLUICE_INVALID_STATE, "a context is hidden") : SLUICE_OK;
}

/* A kernel's attribute holds in every context of the device, so setting it loads the kernel there.
 */
static sluice_status load_into_contexts(CUlibrary library, uint64_t devices, failure *why) {
    CUkernel kernel = NULL;
    TRY(CUDA_STATUS(why, cuLibraryGetKernel, &kernel, library, "nothing"));
    for (; devices; devices &= devices - 1) {
        CUdevice device = 0;
        TRY(CUDA_STATUS(why, cuDeviceGet, &device, __builtin_ctzll(devices)));
        TRY(CUDA_STATUS(why, cuKernelSetAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                        1024, kernel, device));
    }
    return SLUICE_OK;
}

/* A library is the one thing that reaches a context without its handle, and the driver waits for a
 * context's work before it unloads any code from it. */
static sluice_status load_and_unload_a_library(uint64_t devices, failure *why) {
    static const char ptx[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                              ".visible .entry nothing() { ret; }\n";
    CUlibrary library = NULL;
    TRY(CUDA_STATUS(why, cuLibraryLoadData, &library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    sluice_status status = load_into_contexts(library, devices, why);
    if (status == SLUICE_OK)
        status = CUDA_STATUS(why, cuLibraryUnload, library);
    if (status != SLUICE_OK)
        CUDA_CLEAN_UP(cuLibraryUnload, library);
    return status;
}

/* A context that another thread is making or ending is hidden only until that call returns. */
static sluice_status refuse_if_one_stays_hidden(uint64_t devices, failure *why) {
    for (uint64_t deadline = clock_now() + LONGEST_CREATION; clock_now() < deadline;) {
        clock_sleep(10 * MILLISECOND);
        bool is_one_hidden = false;
        TRY(look(devices, &is_one_hidden, why));
        if (!is_one_hidden)
            return SLUICE_OK;
    }
    return FAIL(why, SLUICE_UNSUPPORTED,
                "freed memory may still be in use in a CUDA context that was made unseen, and a "
                "driver before 12.0 cannot wait for it; use `sluice run`, or call install() first");
}

sluice_status hidden_contexts_wait(uint64_t devices, CUcontext primary, failure *why) {
    bool is_one_hidden = false;
    TRY(look(devices, &is_one_hidden, why));
    if (!is_one_hidden)
        return SLUICE_OK;
    if (driver_version < FIRST_VERSION_WITH_LIBRARIES)
        return refuse_if_one_stays_hidden(devices, why);
    driver_scope scope;
    TRY(driver_enter(&scope, primary, why));
    sluice_status status = load_and_unload_a_library(devices, why);
    driver_leave(&scope);
    return status;
}
