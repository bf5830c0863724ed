#include "driver/driver.h"

#include "base/clock.h"
#include "base/simulator.h"
#include "base/text.h"
#include "base/thread.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

driver_calls driver;
int driver_version;
static uint64_t (*simulated_host)(uint64_t *total);
static unsigned (*simulated_contexts)(void);

static _Atomic uint64_t call_count;

static atomic_bool closed;

void driver_close(void) {
    atomic_store(&closed, true);
}

bool driver_admit_call(void) {
    if (atomic_load(&closed))
        return false;
    atomic_fetch_add_explicit(&call_count, 1, memory_order_relaxed);
    return true;
}

uint64_t driver_call_count(void) {
    return atomic_load_explicit(&call_count, memory_order_relaxed);
}

static const char *error_name(const driver_calls *calls, CUresult result) {
    const char *name = NULL;
    bool is_known = calls->cuGetErrorName && driver_admit_call() &&
                    calls->cuGetErrorName(result, &name) == CUDA_SUCCESS;
    return is_known && name ? name : "an unknown error";
}

void driver_describe_error(CUresult result, const char *call, failure *why) {
    failure_set(why, SLUICE_DRIVER_ERROR, "%s failed with %s (%d)", call,
                error_name(&driver, result), result);
}

static void *open_simulator(void) {
    char path[PATH_MAX];
    simulator_path(&driver, path);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* ISO C has no cast from a data pointer to a function pointer. */
static bool find_symbol(void *library, const char *name, void *function_pointer) {
    void *symbol = dlsym(library, name);
    memcpy(function_pointer, &symbol, sizeof symbol);
    return symbol != NULL;
}

/* Returns the name of a required call that is missing, or NULL. */
static const char *find_calls(void *library, driver_calls *calls) {
    const char *missing = NULL;
#define FIND(name, parameters) find_symbol(library, #name, &calls->name);
#define REQUIRE(name, parameters)                                                                  \
    missing = find_symbol(library, #name, &calls->name) ? missing : #name;
    CUDA_REQUIRED_CALLS(REQUIRE)
    CUDA_VMM_CALLS(FIND)
    CUDA_OPTIONAL_CALLS(FIND)
#undef REQUIRE
#undef FIND
    return missing;
}

/* Only the simulated driver has these. */
static clock_hooks find_clock(void *library) {
    clock_hooks hooks = {0};
    bool (*owns_clock)(void) = NULL;
    find_symbol(library, "sluice_sim_on_host_wait", &hooks.on_host_wait);
    if (find_symbol(library, "sluice_sim_owns_clock", &owns_clock) && owns_clock()) {
        find_symbol(library, "sluice_sim_now", &hooks.now);
        find_symbol(library, "sluice_sim_on_clock_change", &hooks.set_listener);
    }
    return hooks;
}

sluice_status driver_start(const char *name, started_driver *started, failure *why) {
    void *library =
        strcmp(name, "sim") == 0 ? open_simulator() : dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FAIL(why, SLUICE_NO_DRIVER, "cannot load the CUDA driver: %s",
                    text_quote(dlerror()).text);
    const char *missing = find_calls(library, &started->calls);
    if (missing)
        return FAIL(why, SLUICE_NO_DRIVER, "%s is not a CUDA driver, or too old: it has no %s",
                    text_quote(name).text, missing);

    const driver_calls *calls = &started->calls;
    CUresult result = driver_admit_call() ? calls->cuInit(0) : CUDA_ERROR_DEINITIALIZED;
    if (result == CUDA_SUCCESS)
        result = driver_admit_call() ? calls->cuDriverGetVersion(&started->version)
                                     : CUDA_ERROR_DEINITIALIZED;
    if (result == CUDA_SUCCESS)
        result = driver_admit_call() ? calls->cuDeviceGetCount(&started->device_count)
                                     : CUDA_ERROR_DEINITIALIZED;
    if (result == CUDA_SUCCESS && started->device_count == 0)
        result = CUDA_ERROR_NO_DEVICE;
    if (result != CUDA_SUCCESS)
        return FAIL(why, SLUICE_NO_DRIVER, "the CUDA driver found no usable GPU: %s (%d)",
                    error_name(calls, result), result);
    started->clock = find_clock(library);
    find_symbol(library, "sluice_sim_host_memory", (void *)&started->simulated_host);
    find_symbol(library, "sluice_sim_count_contexts", (void *)&started->simulated_contexts);
    bool (*shares_cards)(void) = NULL;
    started->shares_cards =
        !find_symbol(library, "sluice_sim_shares_cards", &shares_cards) || shares_cards();
    return SLUICE_OK;
}

host_memory driver_host_memory(void) {
    if (!simulated_host)
        return host_memory_read("");
    host_memory found = {0};
    found.available = simulated_host(&found.total);
    return found;
}

unsigned driver_count_contexts(void) {
    return simulated_contexts ? simulated_contexts() : thread_count_named("cuda-EvtHandlr");
}

static bool cards_are_shared;

bool driver_shares_cards(void) {
    return cards_are_shared;
}

void driver_adopt(const started_driver *started) {
    cards_are_shared = started->shares_cards;
    simulated_host = started->simulated_host;
    simulated_contexts = started->simulated_contexts;
    driver = started->calls;
    driver_version = started->version;
    clock_set_hooks(started->clock);
}

sluice_status driver_find_primary(CUdevice device, CUcontext *primary, failure *why) {
    unsigned flags = 0;
    int is_active = 0;
    *primary = NULL;
    TRY(CUDA_STATUS(why, cuDevicePrimaryCtxGetState, device, &flags, &is_active));
    if (!is_active)
        return SLUICE_OK;
    TRY(CUDA_STATUS(why, cuDevicePrimaryCtxRetain, primary, device));
    CUDA_CLEAN_UP(cuDevicePrimaryCtxRelease, device);
    return SLUICE_OK;
}

static void restore_context(const driver_scope *scope) {
    if (scope->callers_context != scope->context)
        CUDA_CLEAN_UP(cuCtxSetCurrent, scope->callers_context);
}

static _Thread_local unsigned scopes_of_thread;
static atomic_uint scopes_of_process;

bool driver_is_entered_by_others(void) {
    return atomic_load(&scopes_of_process) > scopes_of_thread;
}

bool driver_is_entered(void) {
    return scopes_of_thread > 0;
}

static sluice_status enter(driver_scope *scope, CUcontext context, failure *why) {
    scope->context = context;
    scope->callers_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    TRY(CUDA_STATUS(why, cuCtxGetCurrent, &scope->callers_context));
    if (scope->callers_context != context)
        TRY(CUDA_STATUS(why, cuCtxSetCurrent, context));
    sluice_status status =
        CUDA_STATUS(why, cuThreadExchangeStreamCaptureMode, &scope->callers_capture_mode);
    if (status != SLUICE_OK)
        restore_context(scope);
    return status;
}

sluice_status driver_enter(driver_scope *scope, CUcontext context, failure *why) {
    atomic_fetch_add(&scopes_of_process, 1);
    sluice_status status = enter(scope, context, why);
    if (status == SLUICE_OK)
        scopes_of_thread++;
    else
        atomic_fetch_sub(&scopes_of_process, 1);
    return status;
}

void driver_leave(const driver_scope *scope) {
    scopes_of_thread--;
    int mode = scope->callers_capture_mode;
    if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        CUDA_CLEAN_UP(cuThreadExchangeStreamCaptureMode, &mode);
    restore_context(scope);
    atomic_fetch_sub(&scopes_of_process, 1);
}
