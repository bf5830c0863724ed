/* The tools' own handle on the driver that Sluice uses, for the streams and the measurements that
 * belong to a program rather than to its allocator. */
#ifndef SLUICE_REPLAY_GPU_H
#define SLUICE_REPLAY_GPU_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "base/failure.h"
#include "driver/cuda_abi.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define GPU_DECLARE_CALL(name, parameters) CUresult(*name) parameters;

enum { GPU_NAME_SIZE = 128 };

typedef struct gpu {
    void *library; /* for dlsym; never closed */
    CUdevice device;
    CUcontext context;
    char name[GPU_NAME_SIZE];
    uint64_t total_bytes;
    bool simulated;
    CUDA_REQUIRED_CALLS(GPU_DECLARE_CALL)
    CUDA_TOOL_CALLS(GPU_DECLARE_CALL)
    /* NULL where the driver lacks them. */
    CUDA_VMM_CALLS(GPU_DECLARE_CALL)
    CUDA_OPTIONAL_CALLS(GPU_DECLARE_CALL)
} gpu;

#undef GPU_DECLARE_CALL

/* Loads what the `driver` setting would (a name, a path, or "sim" for the simulated driver beside
 * the loaded libsluice), and makes no call. */
sluice_status gpu_load(gpu *card, const char *driver, failure *why);

/* The same, and finds device 0, but makes no context. SLUICE_NO_DRIVER means that there is no such
 * driver, or no GPU. */
sluice_status gpu_find(gpu *card, const char *driver, failure *why);

/* The same, and then gpu_enter. */
sluice_status gpu_open(gpu *card, const char *driver, failure *why);

/* Makes the device's primary context current in this thread. */
sluice_status gpu_enter(gpu *card, failure *why);

/* Makes `count` non-blocking streams, or on failure none. */
sluice_status gpu_create_streams(const gpu *card, CUstream *streams, size_t count, failure *why);
void gpu_destroy_streams(const gpu *card, const CUstream *streams, size_t count);

sluice_status gpu_free_memory(const gpu *card, uint64_t *bytes, failure *why);

/* Turns a driver call's result into a status, with a message that names the call. */
sluice_status gpu_check(const gpu *card, CUresult result, const char *call, failure *why);

/* GPU_CALL(card, why, cuStreamSynchronize, (stream)) */
#define GPU_CALL(card, why, name, arguments) gpu_check((card), (card)->name arguments, #name, (why))

#ifdef __cplusplus
}
#endif

#endif
