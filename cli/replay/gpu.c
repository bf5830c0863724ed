#include "replay/gpu.h"

#include "base/simulator.h"
#include "base/text.h"

#include <dlfcn.h>
#include <string.h>

typedef struct driver_call {
    const char *name;
    size_t offset; /* in gpu */
    bool required;
} driver_call;

#define REQUIRED(name, parameters) {#name, offsetof(gpu, name), true},
#define OPTIONAL(name, parameters) {#name, offsetof(gpu, name), false},
/* The tool calls that replay makes are older than the required ones; only tests use the newer. */
static const driver_call driver_calls[] = {CUDA_REQUIRED_CALLS(REQUIRED) CUDA_TOOL_CALLS(
    OPTIONAL) CUDA_VMM_CALLS(OPTIONAL) CUDA_OPTIONAL_CALLS(OPTIONAL)};

static sluice_status find_simulator(char path[PATH_MAX], failure *why) {
    /* By name, because a function's address may be that of a stub in the program. */
    void *in_libsluice = dlsym(RTLD_DEFAULT, "sluice_configure");
    if (!in_libsluice)
        return FAIL(why, SLUICE_NO_DRIVER,
                    "the simulated driver lies beside libsluice, which is not loaded");
    simulator_path(in_libsluice, path);
    return SLUICE_OK;
}

sluice_status gpu_load(gpu *card, const char *driver, failure *why) {
    *card = (gpu){0};
    char simulator[PATH_MAX];
    if (strcmp(driver, "sim") == 0) {
        TRY(find_simulator(simulator, why));
        driver = simulator;
    }
    card->library = dlopen(driver, RTLD_NOW | RTLD_LOCAL);
    if (!card->library)
        return FAIL(why, SLUICE_NO_DRIVER, "cannot load the driver: %s",
                    text_quote(dlerror()).text);
    for (size_t i = 0; i < sizeof driver_calls / sizeof *driver_calls; i++) {
        const driver_call *call = &driver_calls[i];
        void *function = dlsym(card->library, call->name);
        if (!function && call->required)
            return FAIL(why, SLUICE_NO_DRIVER, "the driver %s has no %s", text_quote(driver).text,
                        call->name);
        memcpy((char *)card + call->offset, (const void *)&function, sizeof function);
    }
    card->simulated = dlsym(card->library, "sluice_sim_hold") != NULL;
    return SLUICE_OK;
}

sluice_status gpu_check(const gpu *card, CUresult result, const char *call, failure *why) {
    if (result == CUDA_SUCCESS)
        return SLUICE_OK;
    const char *name = NULL;
    if (card->cuGetErrorName(result, &name) != CUDA_SUCCESS || !name)
        name = "an unknown error";
    return FAIL(why, SLUICE_DRIVER_ERROR, "%s failed with %s (%d)", call, name, result);
}

sluice_status gpu_find(gpu *card, const char *driver, failure *why) {
    TRY(gpu_load(card, driver, why));
    if (GPU_CALL(card, why, cuInit, (0)) != SLUICE_OK ||
        GPU_CALL(card, why, cuDeviceGet, (&card->device, 0)) != SLUICE_OK) {
        why->status = SLUICE_NO_DRIVER;
        return SLUICE_NO_DRIVER;
    }
    size_t total = 0;
    TRY(GPU_CALL(card, why, cuDeviceTotalMem_v2, (&total, card->device)));
    card->total_bytes = total;
    return GPU_CALL(card, why, cuDeviceGetName, (card->name, sizeof card->name - 1, card->device));
}

sluice_status gpu_open(gpu *card, const char *driver, failure *why) {
    TRY(gpu_find(card, driver, why));
    return gpu_enter(card, why);
}

sluice_status gpu_enter(gpu *card, failure *why) {
    TRY(GPU_CALL(card, why, cuDevicePrimaryCtxRetain, (&card->context, card->device)));
    return GPU_CALL(card, why, cuCtxSetCurrent, (card->context));
}

sluice_status gpu_create_streams(const gpu *card, CUstream *streams, size_t count, failure *why) {
    for (size_t i = 0; i < count; i++) {
        if (GPU_CALL(card, why, cuStreamCreate, (&streams[i], CU_STREAM_NON_BLOCKING))) {
            gpu_destroy_streams(card, streams, i);
            return why->status;
        }
    }
    return SLUICE_OK;
}

void gpu_destroy_streams(const gpu *card, const CUstream *streams, size_t count) {
    for (size_t i = 0; i < count; i++)
        card->cuStreamDestroy_v2(streams[i]);
}

sluice_status gpu_free_memory(const gpu *card, uint64_t *bytes, failure *why) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    TRY(GPU_CALL(card, why, cuMemGetInfo_v2, (&free_bytes, &total_bytes)));
    *bytes = free_bytes;
    return SLUICE_OK;
}
