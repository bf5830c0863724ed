/* The CUDA driver, loaded at run time. */
#ifndef SLUICE_DRIVER_DRIVER_H
#define SLUICE_DRIVER_DRIVER_H

#include "base/clock.h"
#include "base/failure.h"
#include "driver/cuda_abi.h"
#include "driver/host_memory.h"

#include <stdbool.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration */
#define DRIVER_DECLARE_CALL(name, parameters) CUresult(*name) parameters;
typedef struct driver_calls {
    CUDA_REQUIRED_CALLS(DRIVER_DECLARE_CALL)
    CUDA_VMM_CALLS(DRIVER_DECLARE_CALL)
    CUDA_OPTIONAL_CALLS(DRIVER_DECLARE_CALL)
} driver_calls;
#undef DRIVER_DECLARE_CALL

extern driver_calls driver;
extern int driver_version; /* 12050 for 12.5 */

typedef struct started_driver {
    driver_calls calls;
    clock_hooks clock;
    uint64_t (*simulated_host)(uint64_t *total); /* or NULL */
    unsigned (*simulated_contexts)(void);        /* or NULL */
    int version, device_count;
    bool shares_cards;
} started_driver;

/* Loads and starts the driver that the `driver` setting names. That takes the loader's lock, so the
 * caller holds none of Sluice's. Threads may do it side by side. */
sluice_status driver_start(const char *name, started_driver *started, failure *why);

/* Makes it the one that is called. Only while no device is in use. */
void driver_adopt(const started_driver *started);

/* As it is now. The simulated driver has a host of its own. */
host_memory driver_host_memory(void);

/* How many contexts the process has on all devices, green ones aside. No call tells that, but the
 * driver keeps one thread for each. It reads a file for every thread, so hold no lock. UINT_MAX if
 * that fails. */
unsigned driver_count_contexts(void);

/* False only of a simulated driver whose cards are this process's alone. */
bool driver_shares_cards(void);

/* From now on no call reaches the driver: at exit and in a forked child, one could crash. */
void driver_close(void);

/* Counts a call that is about to be made. False if the driver is closed. */
bool driver_admit_call(void);
uint64_t driver_call_count(void);

/* Makes a call. One that this driver lacks gives CUDA_ERROR_NOT_FOUND. */
#define CUDA(name, ...)                                                                            \
    (!driver.name          ? CUDA_ERROR_NOT_FOUND                                                  \
     : driver_admit_call() ? driver.name(__VA_ARGS__)                                              \
                           : CUDA_ERROR_DEINITIALIZED)

/* For undoing a step, where there is nobody to report a failure to: it is tried twice. */
#define CUDA_CLEAN_UP(name, ...)                                                                   \
    ((void)(CUDA(name, __VA_ARGS__) == CUDA_SUCCESS || CUDA(name, __VA_ARGS__) == CUDA_SUCCESS))

void driver_describe_error(CUresult result, const char *call, failure *why);

/* The card running out is SLUICE_OUT_OF_MEMORY; any other error is SLUICE_DRIVER_ERROR. */
static inline sluice_status driver_status(CUresult result, const char *call, failure *why) {
    if (result == CUDA_SUCCESS)
        return SLUICE_OK;
    driver_describe_error(result, call, why);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? SLUICE_OUT_OF_MEMORY : SLUICE_DRIVER_ERROR;
}

static inline bool driver_says_context_is_gone(CUresult result) {
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT ||
           result == CUDA_ERROR_INVALID_HANDLE;
}

#define CUDA_STATUS(why, name, ...) driver_status(CUDA(name, __VA_ARGS__), #name, why)

/* Gives NULL if the device has none. It is not kept alive. */
sluice_status driver_find_primary(CUdevice device, CUcontext *primary, failure *why);

/* Inside a scope a chosen context is current, and the thread is in relaxed capture mode, so that
 * Sluice's calls do not ruin anybody's graph capture. */
typedef struct driver_scope {
    CUcontext context, callers_context;
    int callers_capture_mode;
} driver_scope;

sluice_status driver_enter(driver_scope *scope, CUcontext context, failure *why);
void driver_leave(const driver_scope *scope);

/* Whether this thread is within a scope, and whether another is. */
bool driver_is_entered(void);
bool driver_is_entered_by_others(void);

#endif
