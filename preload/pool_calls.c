/* The stand-ins for the calls on memory pools. */
#include "caller.h"
#include "devices.h"
#include "pools.h"
#include "session.h"
#include "tensorflow_devices.h"

#include <string.h>

static memory_pool *find_served(CUmemoryPool handle) {
    return session_has_begun() ? pool_find(handle) : NULL;
}

static bool is_device(const CUmemLocation *location) {
    return location && location->type == CU_MEM_LOCATION_TYPE_DEVICE &&
           device_is_in_range(location->id);
}

/* ---- A device's pools ---- */

static CUresult give_handle(const memory_pool *self, CUmemoryPool *pool) {
    if (!pool)
        return CUDA_ERROR_INVALID_VALUE;
    if (!self)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pool = self->handle;
    return CUDA_SUCCESS;
}

/* The program may now hold the default pool's handle, so that must be known here. */
static CUresult learn_default(CUresult result, int device) {
    if (result == CUDA_SUCCESS && device_is_in_range(device) && session_is_open())
        (void)pool_default(device);
    return result;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    if (pools_are_supplied(device))
        return give_handle(pool_default(device), pool);
    return learn_default(REAL_ON_POOL(cuDeviceGetDefaultMemPool, pool, device), device);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
    if (pools_are_supplied(device))
        return give_handle(pool_current(device), pool);
    return learn_default(REAL_ON_POOL(cuDeviceGetMemPool, pool, device), device);
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
    const memory_pool *self = find_served(pool);
    if (!pools_are_supplied(device))
        TRY_CUDA(REAL_ON_POOL(cuDeviceSetMemPool, device, pool));
    else if (!self || self->device != device)
        return CUDA_ERROR_INVALID_VALUE;
    if (device_is_in_range(device))
        pool_set_current(device, pool);
    return CUDA_SUCCESS;
}

/* The device whose own memory is meant, or -1. */
static int device_at(const CUmemLocation *location, int type) {
    return is_device(location) && type == CU_MEM_ALLOCATION_TYPE_PINNED ? location->id : -1;
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
    return learn_default(REAL(cuMemGetDefaultMemPool, pool, location, type),
                         device_at(location, type));
}

CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
    return learn_default(REAL(cuMemGetMemPool, pool, location, type), device_at(location, type));
}

CUresult cuMemSetMemPool(CUmemLocation *location, int type, CUmemoryPool pool) {
    TRY_CUDA(REAL(cuMemSetMemPool, location, type, pool));
    if (device_at(location, type) >= 0)
        pool_set_current(location->id, pool);
    return CUDA_SUCCESS;
}

/* ---- Making and destroying ---- */

/* Newer drivers give meanings to the reserved bytes, such as fitness for RDMA. */
static bool can_serve(const CUmemPoolProps *properties) {
    static const CUmemPoolProps plain;
    return properties && device_at(&properties->location, properties->allocType) >= 0 &&
           properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE && properties->usage == 0 &&
           memcmp(properties->reserved, plain.reserved, sizeof plain.reserved) == 0;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    if (!pool || !can_serve(properties) || !session_is_open())
        return REAL(cuMemPoolCreate, pool, properties);
    int device = properties->location.id;
    if (pools_are_supplied(device))
        return give_handle(pool_add(NULL, device, properties->maxSize), pool);
    TRY_CUDA(REAL(cuMemPoolCreate, pool, properties));
    (void)pool_add(*pool, device, properties->maxSize); /* or else the driver serves it */
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    memory_pool *self = find_served(pool);
    if (self && self->is_default)
        return CUDA_ERROR_INVALID_VALUE;
    bool is_supplied = self && self->is_supplied;
    pool_forget_as_current(pool);
    if (self) {
        if (session_is_open())
            (void)pool_trim(self, caller_framework(CALL_SITE), 0);
        pool_remove(self); /* first, as the driver may give the handle to another thread */
    }
    return is_supplied ? CUDA_SUCCESS : REAL_ON_POOL(cuMemPoolDestroy, pool);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
    memory_pool *self = find_served(pool);
    if (!self || !self->is_supplied)
        TRY_CUDA(REAL_ON_POOL(cuMemPoolTrimTo, pool, keep));
    if (!self || !session_is_open())
        return CUDA_SUCCESS;
    framework_id id = caller_framework(CALL_SITE);
    bool is_cache = framework_contract(id) != SLUICE_STREAM_ORDERED && pool_serves(self, id);
    return is_cache ? pool_empty_cache(self, id, keep) : pool_trim(self, id, keep);
}

/* ---- Attributes ---- */

static bool is_reuse_switch(int attribute) {
    return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
           attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

static atomic_int *reuse_switch(memory_pool *self, int attribute) {
    return &self->reuse[attribute - CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES];
}

static bool is_high_mark(int attribute) {
    return attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ||
           attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
}

static CUresult restart_high_mark(pool_usage *usage, int attribute, uint64_t value) {
    if (value != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) {
        usage->used_high = usage->used;
    } else {
        usage->reserved_high = 0;
        usage->next_look = min_u64(usage->next_look, 1);
    }
    return CUDA_SUCCESS;
}

/* The threshold and the switches are only kept to be read back: Sluice's own policy rules. */
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value) {
    memory_pool *self = find_served(pool);
    if (!self)
        return REAL_ON_POOL(cuMemPoolSetAttribute, pool, attribute, value);
    if (!value)
        return CUDA_ERROR_INVALID_VALUE;
    framework_id id = caller_framework(CALL_SITE);
    if (is_high_mark(attribute) && pool_serves(self, id))
        return restart_high_mark(&self->usage[id], attribute, *(const uint64_t *)value);
    if (!self->is_supplied)
        TRY_CUDA(REAL(cuMemPoolSetAttribute, pool, attribute, value));
    if (is_reuse_switch(attribute))
        *reuse_switch(self, attribute) = *(const int *)value;
    else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        self->release_threshold = *(const uint64_t *)value;
    else if (self->is_supplied)
        return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && id == FRAMEWORK_TENSORFLOW)
        tensorflow_note_threshold(self->device, self->release_threshold);
    return CUDA_SUCCESS;
}

static bool read_statistic(memory_pool *self, framework_id id, int attribute, uint64_t *value) {
    const pool_usage *usage = &self->usage[id];
    switch (attribute) {
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        *value = usage->used;
        return true;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        *value = usage->used_high;
        return true;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        *value = pool_reserved(self, id);
        return true;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        (void)pool_reserved(self, id);
        *value = usage->reserved_high;
        return true;
    default:
        return false;
    }
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, void *value) {
    memory_pool *self = find_served(pool);
    if (self && value) {
        framework_id id = caller_framework(CALL_SITE);
        if (pool_serves(self, id) && read_statistic(self, id, attribute, value))
            return CUDA_SUCCESS;
    }
    if (!self || !self->is_supplied)
        return REAL_ON_POOL(cuMemPoolGetAttribute, pool, attribute, value);
    if (value && is_reuse_switch(attribute))
        *(int *)value = *reuse_switch(self, attribute);
    else if (value && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        *(uint64_t *)value = self->release_threshold;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

/* ---- Access ---- */

static CUresult set_supplied_access(memory_pool *self, const CUmemAccessDesc *access) {
    if (!is_device(&access->location))
        return CUDA_ERROR_INVALID_VALUE;
    int peer = access->location.id;
    bool grants = access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
    if (peer == self->device)
        return grants ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
    int can_reach = 0;
    TRY_CUDA(REAL(cuDeviceCanAccessPeer, &can_reach, peer, self->device));
    if (grants && !can_reach)
        return CUDA_ERROR_INVALID_DEVICE;
    if (grants)
        self->peers |= device_bit(peer);
    else
        self->peers &= ~device_bit(peer);
    return CUDA_SUCCESS;
}

/* Access that is taken away stays in effect, as the pools share their pages. */
CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count) {
    memory_pool *self = find_served(pool);
    if (!self || !self->is_supplied)
        TRY_CUDA(REAL_ON_POOL(cuMemPoolSetAccess, pool, access, count));
    else if (count > 0 && !access)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; self && i < count; i++) {
        if (self->is_supplied)
            TRY_CUDA(set_supplied_access(self, &access[i]));
        if (is_device(&access[i].location) && access[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
            TRY_CUDA(device_open_to_peer(self->device, access[i].location.id));
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(int *flags, CUmemoryPool pool, CUmemLocation *location) {
    const memory_pool *self = find_served(pool);
    if (!self || !self->is_supplied)
        return REAL_ON_POOL(cuMemPoolGetAccess, flags, pool, location);
    if (!flags || !is_device(location))
        return CUDA_ERROR_INVALID_VALUE;
    bool has_access = (self->peers | device_bit(self->device)) & device_bit(location->id);
    *flags = has_access ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}
