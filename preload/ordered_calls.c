/* The stand-ins for stream-ordered allocation. */
#include "blocks.h"
#include "bypass.h"
#include "caller.h"
#include "devices.h"
#include "marks.h"
#include "messages.h"
#include "pools.h"
#include "relays.h"
#include "session.h"
#include "streams.h"

typedef struct request {
    CUdeviceptr *address;
    size_t size;
    CUstream stream;
    const CUmemoryPool *pool; /* NULL for the current pool of the stream's device */
    call_site site;
    bool is_in_capture;
} request;

static CUresult ask_driver(const request *wanted) {
    if (wanted->pool)
        return REAL_ON_POOL(cuMemAllocFromPoolAsync, wanted->address, wanted->size, *wanted->pool,
                            wanted->stream);
    return REAL(cuMemAllocAsync, wanted->address, wanted->size, wanted->stream);
}

__attribute__((noinline)) static CUresult go_around(const request *wanted, int device,
                                                    framework_id id, bypass_cause cause) {
    CUresult result = ask_driver(wanted);
    if (wanted->is_in_capture)
        return result; /* the memory is the graph's */
    for (refusals so_far = {0}; bypass_make_room(result, device, wanted->size, &so_far);)
        result = ask_driver(wanted);
    TRY_CUDA(result);
    bypass_add(&(entry){.address = *wanted->address, .size = wanted->size, .device = device}, id,
               cause);
    return CUDA_SUCCESS;
}

static CUresult take_through_relay(entry *block, const stream_facts *user, framework_id id) {
    CUstream relay = NULL;
    TRY_CUDA(relay_for(block->device, user, &relay));
    TRY_CUDA(block_take(block, relay, id));
    CUresult result = order_behind(user->stream, relay, device_context(block->device));
    if (result != CUDA_SUCCESS)
        block_give_back(block, relay);
    return result;
}

/* A program that names another device's pool has asked for the pools' own rules. */
static bool is_stream_owned(const memory_pool *pool, const stream_facts *user, framework_id id) {
    return framework_contract(id) != SLUICE_STREAM_ORDERED && user->device == pool->device;
}

__attribute__((noinline)) static CUresult take_into_ledger(const request *wanted, memory_pool *pool,
                                                           const stream_facts *user,
                                                           framework_id id) {
    entry block = {.size = wanted->size, .usage = &pool->usage[id], .device = pool->device};
    /* The other frameworks make these calls only because Sluice has switched them from cuMemAlloc.
     */
    block.must_outlive_reset = !pool->is_supplied && (id == FRAMEWORK_NONE || id == FRAMEWORK_RMM);
    /* Never through a relay: that may stand for several streams, and would own all their blocks. */
    if (is_stream_owned(pool, user, id))
        block.owner = user->stream;
    bool is_primary = user->context == device_context(pool->device);
    if (is_primary && !user->is_attached && !wanted->is_in_capture)
        stream_try_to_attach(user, id);
    TRY_CUDA(is_primary || block.owner ? block_take(&block, user->stream, id)
                                       : take_through_relay(&block, user, id));
    *wanted->address = block.address;
    return CUDA_SUCCESS;
}

static CUresult serve(const request *wanted, memory_pool *pool, const stream_facts *user,
                      framework_id id) {
    if (!pool_has_room(pool, wanted->size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    streams_catch_up();
    if (is_stream_owned(pool, user, id))
        marks_stop();
    else if (user->is_attached && user->device == pool->device)
        *wanted->address = marks_try_alloc(pool, id, wanted->size, user->stream);
    if (!*wanted->address)
        TRY_CUDA(take_into_ledger(wanted, pool, user, id));
    pool_count_allocation(pool, id, wanted->size);
    return CUDA_SUCCESS;
}

/* Memory from cuMemAlloc, which is what the plain back end has, belongs to its context. */
static bool is_out_of_reach(const memory_pool *pool, const stream_facts *user) {
    return !pool->is_supplied && user->context != device_context(pool->device) &&
           user->context != device_context(user->device) && device_is_plain(pool->device);
}

static CUresult allocate(request *wanted) {
    if (!wanted->address)
        return CUDA_ERROR_INVALID_VALUE;
    if (!session_is_open())
        return ask_driver(wanted);
    stream_facts user;
    TRY_CUDA(stream_describe(wanted->stream, &user));
    framework_id id = caller_framework(wanted->site);
    /* In a capture the driver adds a node to the graph, whose memory exists only from a launch on.
     * A stream-ordered caller expects that. PyTorch's and CuPy's own allocators give ordinary
     * memory, which may be used and freed although the graph is never launched. */
    wanted->is_in_capture = stream_is_capturing(&user);
    if (wanted->is_in_capture && framework_contract(id) == SLUICE_STREAM_ORDERED)
        return ask_driver(wanted);
    if (user.is_capturing)
        TRY_CUDA(stream_assume_current_context(&user));
    memory_pool *pool = wanted->pool ? pool_find(*wanted->pool) : pool_current(user.device);
    if (!pool)
        return go_around(wanted, user.device, id, BYPASS_SPECIAL_POOL);
    if (!pool_serves(pool, id))
        return go_around(wanted, pool->device, id, BYPASS_FRAMEWORK);
    if (wanted->is_in_capture && !is_stream_owned(pool, &user, id))
        return ask_driver(wanted);
    *wanted->address = 0;
    if (wanted->size == 0)
        return CUDA_SUCCESS;
    TRY_CUDA(session_admit(id, pool->device, pool->release_threshold));
    if (is_out_of_reach(pool, &user))
        return go_around(wanted, pool->device, id, BYPASS_OTHER_CONTEXT);
    return serve(wanted, pool, &user, id);
}

static CUresult free_served(const entry *block, CUstream stream) {
    void *ptr = (void *)(uintptr_t)block->address;
    if (stream == block->owner) /* which may be gone, or capturing */
        return result_of(sluice_free(ptr, stream));
    stream_facts user;
    CUresult result = stream_describe(stream, &user);
    bool is_default = stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    if (result == CUDA_ERROR_INVALID_CONTEXT && is_default)
        return result_of(sluice_free(ptr, stream)); /* with no context, it is the block's own */
    TRY_CUDA(result);
    if (user.is_capturing || user.context == device_context(block->device))
        return user.is_attached ? stream_free_attached(stream, block->address)
                                : result_of(sluice_free(ptr, stream));
    if (stream_is_capturing(&user))
        return CUDA_ERROR_INVALID_VALUE; /* as the driver says of any memory but a graph's */
    CUstream relay = NULL;
    TRY_CUDA(relay_for(block->device, &user, &relay));
    TRY_CUDA(order_behind(relay, stream, user.context));
    return result_of(sluice_free(ptr, relay));
}

__attribute__((noinline)) static CUresult free_in_general(CUdeviceptr address, CUstream stream) {
    entry block;
    if (session_is_forked() || (!address && session_has_begun()))
        return CUDA_SUCCESS;
    if (!block_look_up(address, &block))
        return REAL_ON_POOL(cuMemFreeAsync, address, stream);
    if (!block.is_served)
        return block_settle(&block, REAL(cuMemFreeAsync, address, stream));
    return block_settle(
        &block, session_is_exiting() || block.is_lost ? CUDA_SUCCESS : free_served(&block, stream));
}

__attribute__((flatten)) static CUresult free_on_stream(CUdeviceptr address, CUstream stream) {
    return marks_try_free(address, stream) ? CUDA_SUCCESS : free_in_general(address, stream);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    return allocate(&(request){address, size, or_legacy(stream), NULL, CALL_SITE, false});
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t size, CUstream stream) {
    return allocate(&(request){address, size, or_per_thread(stream), NULL, CALL_SITE, false});
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
    return allocate(&(request){address, size, or_legacy(stream), &pool, CALL_SITE, false});
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                      CUstream stream) {
    return allocate(&(request){address, size, or_per_thread(stream), &pool, CALL_SITE, false});
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    return free_on_stream(address, or_legacy(stream));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
    return free_on_stream(address, or_per_thread(stream));
}
