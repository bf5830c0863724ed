/* How a context ends: by a reset, its last release, its destruction, or a faulting kernel. */
#include "reset.h"

#include "device.h"
#include "entry.h"
#include "pool_block.h"
#include "sluice_sim.h"
#include "stream.h"

static void drop_memory(const Context *context) {
    Mapping *mapping;
    for (uint64_t at = 0; (mapping = mapping_first(at, UINT64_MAX));) {
        at = mapping->span.end;
        if (mapping->context != context)
            continue;
        if (mapping->kind == MAPPING_SEGMENT)
            segment_drop(mapping);
        else if (mapping->kind == MAPPING_PINNED)
            pinned_drop(mapping);
        else
            ipc_drop(mapping);
    }
}

static void end(Context *context) {
    stream_finish_context(context);
    pools_collect();
    streams_reset(context);
    events_reset(context);
    module_reset(context);
    drop_memory(context);
    context_end(context);
}

static CUresult reset(CUdevice device) {
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    if (context_numbered(device)->id)
        end(context_numbered(device));
    return CUDA_SUCCESS;
}

static CUresult release(CUdevice device) {
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(context_numbered(device)->retains, CUDA_ERROR_INVALID_CONTEXT);
    return --context_numbered(device)->retains ? CUDA_SUCCESS : reset(device);
}

static CUresult destroy(CUcontext handle) {
    Context *context = NULL;
    TRY(context_find_created(handle, &context));
    end(context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    ENTER(cuDevicePrimaryCtxReset);
    return reset(device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    ENTER(cuDevicePrimaryCtxReset_v2);
    return reset(device);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER(cuDevicePrimaryCtxRelease);
    return release(device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER(cuDevicePrimaryCtxRelease_v2);
    return release(device);
}

CUresult cuCtxDetach(CUcontext context) {
    ENTER(cuCtxDetach);
    Context *current = NULL;
    TRY(context_current(&current));
    REQUIRE(context == current, CUDA_ERROR_INVALID_CONTEXT);
    if (!current->attachments)
        return destroy(context);
    current->attachments--;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
    ENTER(cuCtxDestroy);
    return destroy(context);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    ENTER(cuCtxDestroy_v2);
    return destroy(context);
}

void sluice_sim_poison(int device) {
    LOCKED();
    device_expect(device);
    Context *context = context_numbered(device);
    if (!context->id)
        die("cannot poison device %d, which has no context", device);
    stream_finish_context(context);
    context->poisoned = true;
}
