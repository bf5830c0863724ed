#include "pool_block.h"

#include "addresses.h"
#include "capture.h"
#include "checker.h"
#include "device.h"
#include "entry.h"
#include "reset.h"

#include <stdlib.h>

enum { BLOCK_ALIGNMENT = 512 };

typedef struct PoolBlock {
    Span span;
    Pool *pool;
    bool of_graph; /* It was allocated in a capture. */
} PoolBlock;

/* A free that may still be behind a hold. */
typedef struct Freed {
    Mapping *mapping;
    Clock clock;
    LIST_ENTRY(Freed) link;
} Freed;

static Addresses blocks = {.start = POOLS_START, .end = OPENED_START};
static LIST_HEAD(, Freed) frees;

static PoolBlock *block_of(const Mapping *mapping) {
    return spans_at(&blocks.taken, mapping->span.start);
}

static void drop(Mapping *mapping) {
    PoolBlock *block = block_of(mapping);
    if (!block) {
        segment_drop(mapping);
        return;
    }
    block->pool->reserved.now -= mapping->physical->size;
    pool_release(block->pool);
    addresses_return(&blocks, &block->span);
    blocks.last_freed = 0; /* A use after the free should find nothing there. */
    free(block);
    mapping_destroy(mapping);
}

void pools_collect(void) {
    for (Freed *freed = LIST_FIRST(&frees), *next; freed; freed = next) {
        next = LIST_NEXT(freed, link);
        if (clock_hold(&freed->clock))
            continue;
        accesses_clear(&freed->mapping->uses); /* The free was checked against them. */
        drop(freed->mapping);
        clock_clear(&freed->clock);
        LIST_REMOVE(freed, link);
        free(freed);
    }
}

void pool_blocks_follow_access(const Pool *pool) {
    PoolBlock *block;
    for (uint64_t at = 0; (block = spans_first(&blocks.taken, at, UINT64_MAX));
         at = block->span.end)
        if (block->pool == pool)
            mapping_at(block->span.start)->accessible = pool->accessible;
}

/* The allocation and the free count as writes, so all work on the block must lie between them. */
static void touch(const Mapping *mapping, Stream *stream) {
    Access access = {clock_tick(&stream->clock, stream->timeline), ACCESS_WRITE, call_name(),
                     mapping->span.start, mapping->physical->size};
    check_order(&access, &stream->clock);
}

static CUresult create(Pool *pool, uint64_t size, int device, Mapping **mapping) {
    bool on_card = pool->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    uint64_t charge = on_card ? size : 0;
    if (on_card)
        device = pool->location.id;
    pools_collect();
    REQUIRE(size <= machine()->memory && size <= pool->largest - pool->reserved.now,
            CUDA_ERROR_OUT_OF_MEMORY);
    TRY(device_charge(device, charge));
    PoolBlock *block = allocate(sizeof *block);
    if (!addresses_take(&blocks, &block->span, size, BLOCK_ALIGNMENT, 0))
        die("the pools have run out of addresses");
    block->pool = pool;
    pool->references++;
    gauge_add(&pool->used, size);
    gauge_add(&pool->reserved, size);
    Physical *physical = physical_create(device, size, charge);
    *mapping = mapping_create(MAPPING_POOL, block->span.start, physical);
    physical_release(physical);
    (*mapping)->accessible = pool->accessible;
    return CUDA_SUCCESS;
}

/* With no pool, from the current one of the stream's device. */
static CUresult allocate_on(CUdeviceptr *address, size_t size, Pool *pool, CUstream handle) {
    Stream *stream = NULL;
    TRY(stream_find(handle, &stream));
    REQUIRE(address, CUDA_ERROR_INVALID_VALUE);
    if (!pool)
        TRY(pool_current(stream->context->device, &pool));
    TRY(stream_prepare(stream));
    *address = 0;
    if (size == 0)
        return CUDA_SUCCESS;
    Mapping *mapping = NULL;
    TRY(create(pool, size, stream->context->device, &mapping));
    if (stream->capture)
        block_of(mapping)->of_graph = true;
    else
        touch(mapping, stream);
    *address = mapping->span.start;
    return CUDA_SUCCESS;
}

static CUresult allocate_from(CUdeviceptr *address, size_t size, CUmemoryPool handle,
                              CUstream stream) {
    Pool *pool = NULL;
    TRY(pool_find(handle, &pool));
    return allocate_on(address, size, pool, stream);
}

static void mark_freed(Mapping *mapping) {
    mapping->freed = true;
    if (mapping->kind == MAPPING_POOL)
        block_of(mapping)->pool->used.now -= mapping->physical->size;
}

void pool_block_free_now(Mapping *mapping) {
    mark_freed(mapping);
    drop(mapping);
}

static CUresult free_on(CUdeviceptr address, CUstream handle) {
    Stream *stream = NULL;
    TRY(stream_find(handle, &stream));
    if (!address)
        return CUDA_SUCCESS;
    Mapping *mapping = NULL;
    TRY(mapping_find_to_free(address, &mapping));
    TRY(stream_prepare(stream));
    if (stream->capture) {
        REQUIRE(block_of(mapping) && block_of(mapping)->of_graph, CUDA_ERROR_INVALID_VALUE);
        mark_freed(mapping); /* Its graph may be launched at any time, so it stays. */
        return CUDA_SUCCESS;
    }
    touch(mapping, stream);
    mark_freed(mapping);
    mapping->context = NULL; /* The end of its context no longer frees it. */
    Freed *freed = allocate(sizeof *freed);
    freed->mapping = mapping;
    clock_merge_holds(&freed->clock, &stream->clock);
    LIST_INSERT_HEAD(&frees, freed, link);
    pools_collect();
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    ENTER(cuMemAllocAsync);
    return allocate_on(address, size, NULL, stream);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t size, CUstream stream) {
    ENTER(cuMemAllocAsync_ptsz);
    return allocate_on(address, size, NULL, stream_or_own(stream));
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
    ENTER(cuMemAllocFromPoolAsync);
    return allocate_from(address, size, pool, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                      CUstream stream) {
    ENTER(cuMemAllocFromPoolAsync_ptsz);
    return allocate_from(address, size, pool, stream_or_own(stream));
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER(cuMemFreeAsync);
    return free_on(address, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
    ENTER(cuMemFreeAsync_ptsz);
    return free_on(address, stream_or_own(stream));
}
