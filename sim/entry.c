#include "entry.h"

#include "sluice_sim.h"

#include <string.h>

#define NAME_CALL(name, parameters) #name,
static const char *const names[] = {ALL_CALLS(NAME_CALL)};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const char *running;
static Setup setup;
static bool initialized;
static uint64_t counts[CALL_ANY + 1];

static struct {
    Call call;
    uint64_t countdown;
    CUresult error;
    bool fired;
} failure;

Lock lock_take(void) {
    pthread_mutex_lock(&mutex);
    running = "a control";
    return &mutex;
}

void lock_drop(const Lock *lock) {
    pthread_mutex_unlock(*lock);
}

void lock_wait(pthread_cond_t *condition) {
    pthread_cond_wait(condition, &mutex);
}

const char *call_name(void) {
    return running;
}

const Setup *machine(void) {
    return &setup;
}

bool machine_refresh(void) {
    return initialized || setup_read(&setup);
}

static CUresult check_available(Call call) {
#define CASE_CALL(name, parameters) case CALL_##name:
    if (call == CALL_cuInit || call == CALL_cuGetErrorName || call == CALL_cuDriverGetVersion)
        return CUDA_SUCCESS;
    REQUIRE(initialized, CUDA_ERROR_NOT_INITIALIZED);
    switch (call) {
        CUDA_VMM_CALLS(CASE_CALL)
        REQUIRE(setup.version >= VERSION_WITH_VMM, CUDA_ERROR_NOT_FOUND);
        REQUIRE(setup.vmm != VMM_NO, CUDA_ERROR_NOT_SUPPORTED);
        return CUDA_SUCCESS;
    case CALL_cuCtxGetId:
    case CALL_cuStreamGetId:
        return setup.version >= VERSION_WITH_IDS ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
    default:
        return CUDA_SUCCESS;
    }
}

CUresult admit(Call call) {
    running = names[call];
    counts[call]++;
    counts[CALL_ANY]++;
    if (failure.countdown && (failure.call == call || failure.call == CALL_ANY) &&
        --failure.countdown == 0) {
        failure.fired = true;
        return failure.error;
    }
    return check_available(call);
}

CUresult cuInit(unsigned flags) {
    ENTER(cuInit);
    REQUIRE(flags == 0 && machine_refresh(), CUDA_ERROR_INVALID_VALUE);
    REQUIRE(setup.devices > 0, CUDA_ERROR_NO_DEVICE);
    initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(cuDriverGetVersion);
    REQUIRE(version && machine_refresh(), CUDA_ERROR_INVALID_VALUE);
    *version = setup.version;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define LIST_CONSTANT(constant, value) {#constant, constant},
    static const struct {
        const char *name;
        int value;
    } constants[] = {CUDA_CONSTANTS(LIST_CONSTANT)};

    ENTER(cuGetErrorName);
    REQUIRE(name, CUDA_ERROR_INVALID_VALUE);
    *name = NULL;
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (constants[i].value == error && strncmp(constants[i].name, "CUDA_", 5) == 0)
            *name = constants[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* A misspelt name would otherwise count nothing, and pass a test for no calls. */
static Call call_named(const char *name) {
    if (!name)
        return CALL_ANY;
    for (Call call = 0; call < CALL_ANY; call++)
        if (strcmp(names[call], name) == 0)
            return call;
    die("no driver call is named %s; give the exported symbol, such as cuMemAlloc_v2", name);
}

uint64_t sluice_sim_calls(const char *name) {
    LOCKED();
    return counts[call_named(name)];
}

void sluice_sim_fail(const char *name, uint64_t nth, int error) {
    LOCKED();
    if (nth && error == CUDA_SUCCESS)
        die("sluice_sim_fail needs an error other than CUDA_SUCCESS");
    failure.call = call_named(name);
    failure.countdown = nth;
    failure.error = error;
    failure.fired = false;
}

bool sluice_sim_failure_fired(void) {
    LOCKED();
    return failure.fired;
}
