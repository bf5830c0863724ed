/* The stand-ins that answer questions about the driver and the card. */
#include "caller.h"
#include "devices.h"
#include "messages.h"
#include "old_tensorflow.h"
#include "pools.h"
#include "session.h"
#include "tensorflow_devices.h"

enum { FIRST_VERSION_WITH_POOLS = 11020 };

CUresult cuInit(unsigned flags) {
    if (caller_framework(CALL_SITE) == FRAMEWORK_TENSORFLOW) {
        old_tensorflow_adapt();
        tensorflow_watch();
    }
    CUresult result = real_driver()->cuInit ? REAL(cuInit, flags) : CUDA_ERROR_NO_DEVICE;
    /* Now, so that there is a summary even if nothing is allocated, and no later call takes the
     * loader's lock under Sluice's while another thread's constructor wants them the other way. */
    if (result == CUDA_SUCCESS)
        (void)session_is_open();
    return result;
}

/* JAX's and TensorFlow's allocator aborts on an older number. A CUDA runtime needs the true one. */
CUresult cuDriverGetVersion(int *version) {
    TRY_CUDA(REAL(cuDriverGetVersion, version));
    if (*version >= FIRST_VERSION_WITH_POOLS || library_is_cuda_runtime(caller_library(CALL_SITE)))
        return CUDA_SUCCESS;
    framework_id id = caller_framework(CALL_SITE);
    if ((id == FRAMEWORK_JAX || id == FRAMEWORK_TENSORFLOW) && session_is_open() &&
        !session_leaves_alone(id))
        *version = FIRST_VERSION_WITH_POOLS;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    if (attribute != CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED || !value ||
        !pools_are_supplied(device))
        return REAL(cuDeviceGetAttribute, value, attribute, device);
    *value = 1;
    return CUDA_SUCCESS;
}

/* TensorFlow's stream-ordered allocator, in older releases, asks about its earlier logical devices
 * by their numbers as if those were GPUs', and aborts if there is no such GPU. */
CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    CUresult result = REAL(cuDeviceCanAccessPeer, can, device, peer);
    if (result != CUDA_ERROR_INVALID_DEVICE || !can ||
        library_is_cuda_runtime(caller_library(CALL_SITE)) ||
        caller_framework(CALL_SITE) != FRAMEWORK_TENSORFLOW)
        return result;
    *can = 0;
    return CUDA_SUCCESS;
}

/* Free pages that the program cannot trim away, yet can allocate, are free memory to it. */
static uint64_t spare_bytes(int device, const settings *values, framework_id id) {
    bool is_reserving = values->policy == POLICY_FIXED || !amount_is_zero(values->prealloc);
    sluice_stats stats = {.size = sizeof stats};
    if (is_reserving || session_serve(id) == SERVE_ALL)
        (void)sluice_get_stats(device, &stats);
    return excess(stats.held, excess(stats.in_use, stats.paused) + stats.trapped);
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    TRY_CUDA(REAL(cuMemGetInfo_v2, free_bytes, total_bytes));
    settings values;
    int device = 0;
    if (!free_bytes || !session_is_open() || sluice_private_get_settings(&values) != SLUICE_OK ||
        REAL(cuCtxGetDevice, &device) != CUDA_SUCCESS || !device_is_in_range(device))
        return CUDA_SUCCESS;
    framework_id id = caller_framework(CALL_SITE);
    bool sizes_its_pool = id == FRAMEWORK_TENSORFLOW && !session_was_admitted(id, device);
    if (sizes_its_pool)
        old_tensorflow_adapt();
    if (session_leaves_alone(id))
        return CUDA_SUCCESS;
    uint64_t spare = spare_bytes(device, &values, id);
    *free_bytes += spare;
    if (sizes_its_pool) /* It may go on to allocate all of that at once. */
        *free_bytes = min_u64(*free_bytes, session_cap(id, &values, device));
    amount limit = settings_limit(&values, device);
    if (!amount_is_zero(limit)) {
        uint64_t taken = excess(device_quick_stats(device).held, spare);
        *free_bytes =
            min_u64(*free_bytes, excess(amount_bytes(limit, device_total(device)), taken));
    }
    if (sizes_its_pool)
        *free_bytes = tensorflow_tell_free(device, *free_bytes);
    return CUDA_SUCCESS;
}
