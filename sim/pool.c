#include "pool.h"

#include "context.h"
#include "device.h"
#include "entry.h"
#include "handles.h"
#include "pool_block.h"

#include <stdlib.h>

static Handles handles = {.kind = HANDLE_POOL};
static CUmemoryPool defaults[MOST_DEVICES], chosen[MOST_DEVICES];

static CUresult check_device(int device) {
    REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(machine()->vmm == VMM_YES, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(machine()->version != VERSION_WITH_POOLS || device == 0 ||
                context_check(context_numbered(0)) == CUDA_SUCCESS,
            CUDA_ERROR_INVALID_CONTEXT);
    return CUDA_SUCCESS;
}

static bool is_device(const CUmemLocation *location) {
    return location && location->type == CU_MEM_LOCATION_TYPE_DEVICE && device_exists(location->id);
}

static CUmemoryPool create(CUmemLocation location, uint64_t largest, bool is_default) {
    Pool *pool = allocate(sizeof *pool);
    *pool = (Pool){.location = location,
                   .is_default = is_default,
                   .references = 1,
                   .accessible = is_device(&location) ? 1U << location.id : 0,
                   .largest = largest ? largest : UINT64_MAX,
                   .reuse = {1, 1, 1}};
    return handle_as_pointer(handles_add(&handles, pool));
}

static CUresult get_default(CUmemoryPool *pool, int device) {
    REQUIRE(pool, CUDA_ERROR_INVALID_VALUE);
    TRY(check_device(device));
    if (!defaults[device])
        defaults[device] = create((CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device}, 0, true);
    *pool = defaults[device];
    return CUDA_SUCCESS;
}

static CUresult get_current(CUmemoryPool *pool, int device) {
    TRY(get_default(pool, device));
    if (chosen[device])
        *pool = chosen[device];
    return CUDA_SUCCESS;
}

CUresult pool_find(CUmemoryPool handle, Pool **pool) {
    *pool = handle ? handles_expect(&handles, handle) : NULL;
    return *pool ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult pool_current(int device, Pool **pool) {
    CUmemoryPool handle = NULL;
    TRY(get_current(&handle, device));
    return pool_find(handle, pool);
}

void pool_release(Pool *pool) {
    if (--pool->references == 0)
        free(pool);
}

static CUresult set_current(int device, CUmemoryPool handle) {
    Pool *pool = NULL;
    TRY(check_device(device));
    TRY(pool_find(handle, &pool));
    REQUIRE(is_device(&pool->location) && pool->location.id == device, CUDA_ERROR_INVALID_VALUE);
    chosen[device] = handle;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    ENTER(cuDeviceGetDefaultMemPool);
    return get_default(pool, device);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
    ENTER(cuDeviceGetMemPool);
    return get_current(pool, device);
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
    ENTER(cuDeviceSetMemPool);
    return set_current(device, pool);
}

static CUresult check_place(const CUmemLocation *location, int type) {
    REQUIRE(is_device(location) && type == CU_MEM_ALLOCATION_TYPE_PINNED, CUDA_ERROR_INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
    ENTER(cuMemGetDefaultMemPool);
    TRY(check_place(location, type));
    return get_default(pool, location->id);
}

CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
    ENTER(cuMemGetMemPool);
    TRY(check_place(location, type));
    return get_current(pool, location->id);
}

CUresult cuMemSetMemPool(CUmemLocation *location, int type, CUmemoryPool pool) {
    ENTER(cuMemSetMemPool);
    TRY(check_place(location, type));
    return set_current(location->id, pool);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    ENTER(cuMemPoolCreate);
    REQUIRE(pool && properties && properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED,
            CUDA_ERROR_INVALID_VALUE);
    CUmemLocation location = properties->location;
    bool on_host = location.type == CU_MEM_LOCATION_TYPE_HOST ||
                   location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA;
    REQUIRE(on_host || is_device(&location), CUDA_ERROR_INVALID_VALUE);
    TRY(check_device(on_host ? 0 : location.id));
    *pool = create(location, properties->maxSize, false);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    ENTER(cuMemPoolDestroy);
    Pool *found = NULL;
    TRY(pool_find(pool, &found));
    REQUIRE(!found->is_default, CUDA_ERROR_INVALID_VALUE);
    for (int device = 0; device < MOST_DEVICES; device++)
        if (chosen[device] == pool)
            chosen[device] = NULL;
    handles_remove(&handles, (uintptr_t)pool);
    pool_release(found);
    return CUDA_SUCCESS;
}

static CUresult find_attribute(CUmemoryPool handle, int attribute, const void *value, Pool **pool) {
    int last = machine()->version > VERSION_WITH_POOLS ? CU_MEMPOOL_ATTR_USED_MEM_HIGH
                                                       : CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    TRY(pool_find(handle, pool));
    REQUIRE(value && attribute >= 1 && attribute <= last, CUDA_ERROR_INVALID_VALUE);
    pools_collect();
    return CUDA_SUCCESS;
}

static Gauge *gauge_of(Pool *pool, int attribute) {
    return attribute < CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? &pool->reserved : &pool->used;
}

static bool is_peak(int attribute) {
    return attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH ||
           attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, void *value) {
    ENTER(cuMemPoolGetAttribute);
    Pool *found = NULL;
    TRY(find_attribute(pool, attribute, value, &found));
    const Gauge *gauge = gauge_of(found, attribute);
    if (attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        *(int *)value = found->reuse[attribute - 1];
    else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        *(uint64_t *)value = found->release_threshold;
    else
        *(uint64_t *)value = is_peak(attribute) ? gauge->most : gauge->now;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value) {
    ENTER(cuMemPoolSetAttribute);
    Pool *found = NULL;
    TRY(find_attribute(pool, attribute, value, &found));
    if (attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
        found->reuse[attribute - 1] = *(int *)value != 0;
    } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
        found->release_threshold = *(uint64_t *)value;
    } else {
        REQUIRE(is_peak(attribute) && *(uint64_t *)value == 0, CUDA_ERROR_INVALID_VALUE);
        gauge_of(found, attribute)->most = gauge_of(found, attribute)->now;
    }
    return CUDA_SUCCESS;
}

static CUresult check_access(const Pool *pool, const CUmemAccessDesc *access) {
    bool grants = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    REQUIRE(is_device(&access->location) &&
                (grants || access->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE),
            CUDA_ERROR_INVALID_VALUE);
    if (!is_device(&pool->location))
        return CUDA_SUCCESS;
    if (access->location.id == pool->location.id)
        return grants ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
    REQUIRE(!grants || devices_are_peers(access->location.id, pool->location.id),
            CUDA_ERROR_INVALID_DEVICE);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count) {
    ENTER(cuMemPoolSetAccess);
    Pool *found = NULL;
    TRY(pool_find(pool, &found));
    REQUIRE(access || count == 0, CUDA_ERROR_INVALID_VALUE);
    for (size_t i = 0; i < count; i++)
        TRY(check_access(found, &access[i]));
    for (size_t i = 0; i < count; i++) {
        uint32_t bit = 1U << access[i].location.id;
        found->accessible = access[i].flags ? found->accessible | bit : found->accessible & ~bit;
    }
    pool_blocks_follow_access(found);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(int *flags, CUmemoryPool pool, CUmemLocation *location) {
    ENTER(cuMemPoolGetAccess);
    Pool *found = NULL;
    TRY(pool_find(pool, &found));
    REQUIRE(flags && is_device(location), CUDA_ERROR_INVALID_VALUE);
    *flags = found->accessible >> location->id & 1U ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                    : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
    ENTER(cuMemPoolTrimTo);
    (void)keep;
    Pool *found = NULL;
    TRY(pool_find(pool, &found));
    pools_collect();
    return CUDA_SUCCESS;
}
