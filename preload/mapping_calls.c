/* The stand-ins that count the physical memory that a program takes to map it itself, as the
 * frameworks' own newer allocators do. */
#include "blocks.h"
#include "bypass.h"
#include "caller.h"
#include "devices.h"
#include "session.h"

/* No address has the top bit set. */
static CUdeviceptr ledger_key(CUmemGenericAllocationHandle handle) {
    return handle | (CUdeviceptr)1 << 63U;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags) {
    CUresult result = REAL(cuMemCreate, handle, size, prop, flags);
    if (!prop || prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        !device_is_in_range(prop->location.id) || !session_is_open())
        return result;
    int device = prop->location.id;
    for (refusals so_far = {0}; bypass_make_room(result, device, size, &so_far);)
        result = REAL(cuMemCreate, handle, size, prop, flags);
    TRY_CUDA(result);
    framework_id id = caller_framework(CALL_SITE);
    entry created = {.address = ledger_key(*handle),
                     .size = size,
                     .device = device,
                     .is_mapped = !session_leaves_alone(id)};
    bypass_add(&created, id, created.is_mapped ? BYPASS_MAPPED : BYPASS_FRAMEWORK);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    entry taken;
    if (!session_has_begun() || !ledger_take(ledger_key(handle), &taken))
        return REAL(cuMemRelease, handle);
    return block_settle(&taken, REAL(cuMemRelease, handle));
}
