/* The device's default memory pool, which is what cudaMallocAsync uses. Under the launcher, Sluice
 * answers these calls. */
#include "allocator.h"

#include "replay/gpu.h"

#include <dlfcn.h>

/* Written only while opening. */
static struct {
    const gpu *card;
    CUmemoryPool handle;
    CUresult (*cuDeviceGetDefaultMemPool)(CUmemoryPool *pool, CUdevice device);
    CUresult (*cuMemPoolSetAttribute)(CUmemoryPool pool, int attribute, void *value);
    CUresult (*cuMemPoolGetAttribute)(CUmemoryPool pool, int attribute, void *value);
    CUresult (*cuMemPoolTrimTo)(CUmemoryPool pool, size_t keep);
    CUresult (*cuMemAllocAsync)(CUdeviceptr *address, size_t size, CUstream stream);
    CUresult (*cuMemFreeAsync)(CUdeviceptr address, CUstream stream);
} pool;

static _Thread_local failure last_failure;

static const char *last_error(void) {
    return last_failure.message;
}

static int status_of(CUresult result, const char *call) {
    if (result == CUDA_SUCCESS)
        return SLUICE_OK;
    (void)gpu_check(pool.card, result, call, &last_failure);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? SLUICE_OUT_OF_MEMORY : SLUICE_DRIVER_ERROR;
}

static bool synchronize_and_trim(void) {
    return pool.card->cuCtxSynchronize() == CUDA_SUCCESS &&
           pool.cuMemPoolTrimTo(pool.handle, 0) == CUDA_SUCCESS;
}

static int alloc_block(void *context, void **block, size_t size, sluice_stream stream) {
    (void)context;
    CUdeviceptr address = 0;
    CUresult result = size ? pool.cuMemAllocAsync(&address, size, stream) : CUDA_SUCCESS;
    /* PyTorch flushes its cache before it gives up, so the pool gets the same chance. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY && synchronize_and_trim())
        result = pool.cuMemAllocAsync(&address, size, stream);
    *block = (void *)(uintptr_t)address;
    return status_of(result, "cuMemAllocAsync");
}

static int free_block(void *context, void *block, sluice_stream stream) {
    (void)context;
    if (!block)
        return SLUICE_OK;
    return status_of(pool.cuMemFreeAsync((uintptr_t)block, stream), "cuMemFreeAsync");
}

static int alloc_per_thread(void *context, void **block, size_t size, sluice_stream stream) {
    (void)stream;
    return alloc_block(context, block, size, CU_STREAM_PER_THREAD);
}

static int free_per_thread(void *context, void *block, sluice_stream stream) {
    (void)stream;
    return free_block(context, block, CU_STREAM_PER_THREAD);
}

static bool reset(void) {
    uint64_t held = 0;
    return synchronize_and_trim() &&
           pool.cuMemPoolGetAttribute(pool.handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &held) ==
               CUDA_SUCCESS &&
           held == 0;
}

static sluice_status find_call(void **call, const char *name, failure *why) {
    *call = dlsym(pool.card->library, name);
    return *call ? SLUICE_OK : FAIL(why, SLUICE_UNSUPPORTED, "this driver has no %s", name);
}

#define FIND_CALL(name, why) find_call((void **)&pool.name, #name, (why))

static sluice_status find_calls(failure *why) {
    TRY(FIND_CALL(cuMemAllocAsync, why));
    TRY(FIND_CALL(cuMemFreeAsync, why));
    TRY(FIND_CALL(cuDeviceGetDefaultMemPool, why));
    TRY(FIND_CALL(cuMemPoolSetAttribute, why));
    TRY(FIND_CALL(cuMemPoolGetAttribute, why));
    return FIND_CALL(cuMemPoolTrimTo, why);
}

/* By default the pool gives its free memory back at every synchronization. */
static sluice_status lift_release_threshold(failure *why) {
    uint64_t never = UINT64_MAX;
    CUresult result =
        pool.cuMemPoolSetAttribute(pool.handle, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &never);
    return gpu_check(pool.card, result, "cuMemPoolSetAttribute", why);
}

/* One block keeps the pool's own start out of the first trace's figures. */
static sluice_status start_pool(const allocator *subject, failure *why) {
    void *block = NULL;
    TRY(allocator_check(subject, alloc_block(NULL, &block, 1, NULL), why));
    TRY(allocator_check(subject, free_block(NULL, block, NULL), why));
    return reset() ? SLUICE_OK : FAIL(why, SLUICE_DRIVER_ERROR, "the pool cannot be emptied");
}

sluice_status allocator_open_driver_pool(allocator *subject, const gpu *card, bool is_per_thread,
                                         bool is_sluice, failure *why) {
    *subject = (allocator){
        .calls = {.alloc = is_per_thread ? alloc_per_thread : alloc_block,
                  .free = is_per_thread ? free_per_thread : free_block},
        .last_error = last_error,
        .reset = reset,
        .is_sluice = is_sluice,
    };
    pool.card = card;
    TRY(find_calls(why));
    TRY(gpu_check(card, pool.cuDeviceGetDefaultMemPool(&pool.handle, card->device),
                  "cuDeviceGetDefaultMemPool", why));
    TRY(lift_release_threshold(why));
    return start_pool(subject, why);
}
