#include "driver/card.h"

#include "driver/trial.h"

#include <stdatomic.h>
#include <stdio.h>

static CUmemAllocationProp properties(const card *self) {
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = self->exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, self->device},
        .allocFlags.gpuDirectRDMACapable = self->has_rdma};
}

CUresult card_create_handle(const card *self, uint64_t size, CUmemGenericAllocationHandle *handle) {
    CUmemAllocationProp wanted = properties(self);
    return CUDA(cuMemCreate, handle, size, &wanted, 0);
}

CUresult card_grant_access(const card *self, uint64_t address, uint64_t size) {
    CUmemAccessDesc access[MAX_DEVICES + 1];
    for (unsigned i = 0; i <= self->peer_count; i++) {
        CUdevice device = i < self->peer_count ? self->peers[i].device : self->device;
        access[i] = (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                      CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    }
    return CUDA(cuMemSetAccess, address, size, access, self->peer_count + 1);
}

sluice_status card_map_handle(const card *self, uint64_t address, uint64_t size,
                              CUmemGenericAllocationHandle handle, failure *why) {
    TRY(CUDA_STATUS(why, cuMemMap, address, size, 0, handle, 0));
    sluice_status status =
        driver_status(card_grant_access(self, address, size), "cuMemSetAccess", why);
    if (status != SLUICE_OK)
        CUDA_CLEAN_UP(cuMemUnmap, address, size);
    return status;
}

/* By device: whether its peers have been let at its segments. A peer that is reset loses that. */
static atomic_bool shares_segments[MAX_DEVICES];

static sluice_status reach_segments_of(CUcontext other, failure *why) {
    CUresult result = CUDA(cuCtxEnablePeerAccess, other, 0);
    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ||
        result == CUDA_ERROR_CONTEXT_IS_DESTROYED)
        return SLUICE_OK;
    return driver_status(result, "cuCtxEnablePeerAccess", why);
}

sluice_status card_let_peers_reach_segments(const card *self, failure *why) {
    atomic_store(&shares_segments[self->ordinal], true);
    for (const peer *other = self->peers; other < self->peers + self->peer_count; other++) {
        driver_scope scope;
        TRY(driver_enter(&scope, other->context, why));
        sluice_status status = reach_segments_of(self->context, why);
        driver_leave(&scope);
        TRY(status);
    }
    return SLUICE_OK;
}

/* Flags that hardly anybody else uses, in case the address is given out again after a reset. */
enum { SENTINEL_FLAGS = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_WRITECOMBINED };

static sluice_status note_context(card *self, failure *why) {
    CUresult result = CUDA(cuCtxGetId, self->context, &self->context_id);
    if (result == CUDA_ERROR_NOT_FOUND)
        return CUDA_STATUS(why, cuMemHostAlloc, &self->sentinel, 1, SENTINEL_FLAGS);
    return driver_status(result, "cuCtxGetId", why);
}

sluice_status card_was_reset(const card *self, bool *was_reset, failure *why) {
    unsigned long long id = self->context_id;
    unsigned flags = SENTINEL_FLAGS;
    CUresult result = self->sentinel ? CUDA(cuMemHostGetFlags, &flags, self->sentinel)
                                     : CUDA(cuCtxGetId, self->context, &id);
    *was_reset = id != self->context_id || (flags & SENTINEL_FLAGS) != SENTINEL_FLAGS ||
                 result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
                 result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_INVALID_VALUE;
    return *was_reset
               ? SLUICE_OK
               : driver_status(result, self->sentinel ? "cuMemHostGetFlags" : "cuCtxGetId", why);
}

sluice_status card_revive(card *self, failure *why) {
    self->resets++;
    CUcontext same = NULL; /* a primary context keeps its handle */
    TRY(CUDA_STATUS(why, cuDevicePrimaryCtxRetain, &same, self->device));
    for (const peer *other = self->peers; other < self->peers + self->peer_count; other++) {
        if (atomic_load(&shares_segments[other->ordinal]))
            TRY(reach_segments_of(other->context, why));
    }
    return note_context(self, why);
}

bool card_is_active(const card *self) {
    unsigned flags = 0;
    int active = 0;
    return CUDA(cuDevicePrimaryCtxGetState, self->device, &flags, &active) == CUDA_SUCCESS &&
           active;
}

sluice_status card_free_memory(uint64_t *free_bytes, failure *why) {
    size_t available = 0;
    size_t total = 0;
    TRY(CUDA_STATUS(why, cuMemGetInfo_v2, &available, &total));
    *free_bytes = available;
    return SLUICE_OK;
}

static void try_one_page(const card *self, CUdeviceptr address, trial *outcome) {
    CUmemGenericAllocationHandle handle = 0;
    if (passes(outcome, "cuMemCreate", card_create_handle(self, self->granularity, &handle))) {
        if (passes(outcome, "cuMemMap", CUDA(cuMemMap, address, self->granularity, 0, handle, 0))) {
            passes(outcome, "cuMemSetAccess", card_grant_access(self, address, self->granularity));
            CUDA_CLEAN_UP(cuMemUnmap, address, self->granularity);
        }
        CUDA_CLEAN_UP(cuMemRelease, handle);
    }
    /* A full card is no verdict on the driver. */
    if (outcome->result == CUDA_ERROR_OUT_OF_MEMORY)
        outcome->result = CUDA_SUCCESS;
}

/* A vGPU can advertise virtual memory and then refuse it, so no attribute is asked. */
static trial try_vmm(card *self) {
    trial outcome = {CUDA_SUCCESS, NULL};
    CUmemAllocationProp wanted = properties(self);
    size_t granularity = 0;
    if (!passes(&outcome, "cuMemGetAllocationGranularity",
                CUDA(cuMemGetAllocationGranularity, &granularity, &wanted,
                     CU_MEM_ALLOC_GRANULARITY_MINIMUM)))
        return outcome;
    self->granularity = max_u64(granularity, 2 * MIB);
    CUdeviceptr address = 0;
    if (passes(&outcome, "cuMemAddressReserve",
               CUDA(cuMemAddressReserve, &address, self->granularity, 0, 0, 0))) {
        try_one_page(self, address, &outcome);
        CUDA_CLEAN_UP(cuMemAddressFree, address, self->granularity);
    }
    return outcome;
}

/* A block may be shared long after it was allocated, so pages are exportable, and fit for RDMA, if
 * they can be. */
static trial try_sharing_most(card *self) {
    int offers_rdma = 0;
    CUresult asked =
        CUDA(cuDeviceGetAttribute, &offers_rdma,
             CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, self->device);
    trial outcome = {asked, "cuDeviceGetAttribute"};
    if (asked != CUDA_SUCCESS && !is_refusal(asked)) /* an old driver does not know of it */
        return outcome;
    for (int exportable = 1; exportable >= 0; exportable--) {
        for (int rdma = offers_rdma != 0; rdma >= 0; rdma--) {
            self->exportable = exportable;
            self->has_rdma = rdma;
            outcome = try_vmm(self);
            if (!is_refusal(outcome.result))
                return outcome;
        }
    }
    return outcome;
}

static sluice_status choose_backend(card *self, backend_choice choice, failure *why) {
    if (choice == BACKEND_PLAIN) {
        (void)snprintf(self->reason, sizeof self->reason, "backend=plain was set");
        return SLUICE_OK;
    }
    trial outcome = try_sharing_most(self);
    if (outcome.result == CUDA_SUCCESS) {
        self->has_vmm = true;
        (void)snprintf(self->reason, sizeof self->reason, "%s",
                       choice == BACKEND_VMM ? "backend=vmm was set"
                                             : "the driver's virtual memory calls work");
        return SLUICE_OK;
    }
    if (!is_refusal(outcome.result))
        return driver_status(outcome.result, outcome.call, why);

    failure refusal;
    driver_describe_error(outcome.result, outcome.call, &refusal);
    (void)snprintf(self->reason, sizeof self->reason, "the driver has no virtual memory: %.128s",
                   refusal.message);
    if (choice == BACKEND_VMM)
        return FAIL(why, SLUICE_UNSUPPORTED, "backend=vmm is unavailable on device %d: %s",
                    self->ordinal, self->reason);
    return SLUICE_OK;
}

sluice_status card_identify(int ordinal, card_id *id, failure *why) {
    CUdevice device = 0;
    CUuuid uuid;
    TRY(CUDA_STATUS(why, cuDeviceGet, &device, ordinal));
    TRY(CUDA_STATUS(why, cuDeviceGetUuid, &uuid, device));
    memcpy(id, &uuid, sizeof *id);
    return SLUICE_OK;
}

sluice_status card_open(card *self, int ordinal, backend_choice choice, failure *why) {
    *self = (card){.ordinal = ordinal, .granularity = 2 * MIB};
    TRY(CUDA_STATUS(why, cuDeviceGet, &self->device, ordinal));
    TRY(card_identify(ordinal, &self->id, why));
    TRY(CUDA_STATUS(why, cuDevicePrimaryCtxRetain, &self->context, self->device));

    driver_scope scope;
    TRY(driver_enter(&scope, self->context, why));
    size_t available = 0;
    size_t total = 0;
    sluice_status status = CUDA_STATUS(why, cuMemGetInfo_v2, &available, &total);
    self->free_at_start = available;
    self->total = total;
    if (status == SLUICE_OK)
        status = choose_backend(self, choice, why);
    if (status == SLUICE_OK)
        status = note_context(self, why);
    driver_leave(&scope);
    return status;
}
