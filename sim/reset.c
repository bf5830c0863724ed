/* How a context ends: by a reset, or by a faulting kernel. */
#include "reset.h"

#include "context.h"
#include "device.h"
#include "entry.h"
#include "sluice_sim.h"
#include "stream.h"

/* What cuMemMap made belongs to no context. */
static void drop_memory(int device) {
    Mapping *mapping;
    for (uint64_t at = 0; (mapping = mapping_first(at, UINT64_MAX));) {
        at = mapping->span.end;
        if (mapping->physical->device != device)
            continue;
        if (mapping->kind == MAPPING_SEGMENT)
            segment_drop(mapping);
        else if (mapping->kind == MAPPING_PINNED)
            pinned_drop(mapping);
        else if (mapping->kind == MAPPING_IPC)
            ipc_drop(mapping);
    }
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    ENTER(cuDevicePrimaryCtxReset_v2);
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    stream_finish_device(device);
    streams_reset(device);
    events_reset(device);
    module_reset(device);
    drop_memory(device);
    context_end(device);
    return CUDA_SUCCESS;
}

void sluice_sim_poison(int device) {
    LOCKED();
    device_expect(device);
    if (!context_id(device))
        die("cannot poison device %d, which has no context", device);
    stream_finish_device(device);
    context_poison(device);
}
