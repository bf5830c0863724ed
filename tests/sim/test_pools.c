/* The driver's own pools: what the simulator must share with a real driver. */
#include "harness.h"

static void blocks_are_counted_and_come_back(void) {
    CUstream stream = new_stream();
    CUmemoryPool pool = new_pool(pool_properties());
    CUdeviceptr block = new_block_from(pool, 4 * MIB, stream);
    fill(block, 4 * MIB, 7, stream);
    EQUAL(read_word(block, stream), 7);
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 4 * MIB);
    CHECK(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) >= 4 * MIB);
    Gate gate = close_gate(stream);
    OK(cu.cuMemFreeAsync(block, stream));
    OK(cu.cuMemPoolTrimTo(pool, 0));
    CHECK(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) >= 4 * MIB);
    open_gate(&gate);
    OK(cu.cuStreamSynchronize(stream));
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 4 * MIB);
    OK(cu.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &(uint64_t){0}));
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 0);
}

static void odd_requests(void) {
    CUstream stream = new_stream();
    CUdeviceptr block = 1;
    OK(cu.cuMemAllocAsync(&block, 0, stream));
    EQUAL(block, 0);
    OK(cu.cuMemFreeAsync(0, stream));
    EQUAL(cu.cuMemAllocAsync(NULL, MIB, stream), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemAllocFromPoolAsync(&block, MIB, NULL, stream), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemAllocAsync(&block, 8 * TIB, stream), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(cu.cuMemPoolDestroy(default_pool(0)), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemPoolSetAttribute(default_pool(0), CU_MEMPOOL_ATTR_USED_MEM_HIGH, &(uint64_t){1}),
          CUDA_ERROR_INVALID_VALUE);
    EQUAL(cu.cuMemFreeAsync(new_block(MIB, stream) + 512, stream), CUDA_ERROR_INVALID_VALUE);
}

static void a_destroyed_pool_leaves_its_blocks(void) {
    CUstream stream = new_stream();
    CUmemoryPool pool = new_pool(pool_properties());
    OK(cu.cuDeviceSetMemPool(0, pool));
    CUdeviceptr block = new_block(MIB, stream);
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), MIB);
    OK(cu.cuMemPoolDestroy(pool));
    OK(cu.cuDeviceGetMemPool(&pool, 0));
    EQUAL(pool, default_pool(0));
    fill(block, MIB, 7, stream);
    EQUAL(read_word(block, stream), 7);
    OK(cu.cuMemFreeAsync(block, stream));
}

static void either_free_takes_either_kind(void) {
    CUstream stream = new_stream();
    OK(cu.cuMemFreeAsync(new_segment(MIB), stream));
    CUdeviceptr block = new_block(MIB, stream);
    OK(cu.cuStreamSynchronize(stream));
    Gate gate = close_gate(stream);
    OK(cu.cuMemFree_v2(block));
    STILL_CLOSED(gate);
    open_gate(&gate);
}

static void a_capture_frees_only_a_graphs_blocks(void) {
    CUdeviceptr older = new_block(MIB, new_stream());
    CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
    OK(cu.cuMemFreeAsync(new_block(MIB, stream), stream));
    EQUAL(cu.cuMemFreeAsync(older, stream), CUDA_ERROR_INVALID_VALUE);
    (void)cu.cuStreamEndCapture(stream, &(CUgraph){NULL});
}

static const Test tests[] = {
    {SHARED(blocks_are_counted_and_come_back)},     {SHARED(odd_requests)},
    {SHARED(a_destroyed_pool_leaves_its_blocks)},   {SHARED(either_free_takes_either_kind)},
    {SHARED(a_capture_frees_only_a_graphs_blocks)},
};

TEST_MAIN(tests)
