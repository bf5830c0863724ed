/* What Sluice cannot serve goes to the driver, and works as it does there. */
#include "served.h"

static CUmemoryPool exportable_pool(void) {
    CUmemPoolProps wanted = pool_properties();
    wanted.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    return new_pool(wanted);
}

static void use_and_free(CUdeviceptr block, CUstream stream) {
    CHECK(!is_served(block));
    fill(block, MIB, 7, stream);
    EQUAL(read_word(block, stream), 7);
    OK(cu.cuMemFreeAsync(block, stream));
    OK(cu.cuStreamSynchronize(stream));
}

static void an_exportable_pool_is_the_drivers(void) {
    CUstream stream = new_stream();
    CUdeviceptr served = new_block(4 * MIB, stream);
    CUmemoryPool pool = exportable_pool();
    CUdeviceptr block = new_block_from(pool, MIB, stream);
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), MIB);
    use_and_free(block, stream);
    EQUAL(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    OK(cu.cuMemPoolTrimTo(pool, 0));
    OK(cu.cuMemPoolDestroy(pool));
    OK(cu.cuMemFreeAsync(served, stream));
}

static void such_a_pool_can_be_current(void) {
    CUstream stream = new_stream();
    CUmemLocation location = pool_properties().location;
    CUmemoryPool pool = exportable_pool();
    OK(cu.cuDeviceSetMemPool(0, pool));
    use_and_free(new_block(MIB, stream), stream);
    OK(cu.cuMemSetMemPool(&location, CU_MEM_ALLOCATION_TYPE_PINNED, default_pool(0)));
    CHECK(is_served(new_block(MIB, stream)));
    OK(cu.cuMemSetMemPool(&location, CU_MEM_ALLOCATION_TYPE_PINNED, pool));
    use_and_free(new_block(MIB, stream), stream);
    OK(cu.cuMemPoolDestroy(pool));
    CHECK(is_served(new_block(MIB, stream)));

    OK(cu.cuMemGetDefaultMemPool(&pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED));
    CHECK(is_served(new_block_from(pool, MIB, stream)));
    OK(cu.cuMemGetMemPool(&pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED));
    EQUAL(pool, default_pool(0));
}

static void a_host_pool_is_the_drivers(void) {
    CUstream stream = new_stream();
    CUmemPoolProps wanted = pool_properties();
    wanted.location.type = CU_MEM_LOCATION_TYPE_HOST;
    CUmemoryPool pool = new_pool(wanted);
    CUmemAccessDesc access = {pool_properties().location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cu.cuMemPoolSetAccess(pool, &access, 1));
    CUdeviceptr block = new_block_from(pool, MIB, stream);
    CHECK(!is_served(block));
    fill(block, MIB, 7, stream);
    OK(cu.cuStreamSynchronize(stream));
    OK(cu.cuMemFree_v2(block));
}

static void plain_allocations_stay_with_the_driver(void) {
    CUstream stream = new_stream();
    CUdeviceptr segment = new_segment(MIB);
    CUipcMemHandle handle;
    CHECK(!is_served(segment));
    OK(cu.cuIpcGetMemHandle(&handle, segment));
    OK(cu.cuMemFree_v2(segment));
    use_and_free(new_segment(MIB), stream);
}

static void with_no_limit_free_memory_is_the_cards(void) {
    size_t free_bytes = 0;
    size_t total = 0;
    size_t card = 0;
    OK(cu.cuMemGetInfo_v2(&free_bytes, &total));
    OK(cu.cuDeviceTotalMem_v2(&card, 0));
    EQUAL(total, card);
    BELOW(GIB, free_bytes);
}

static void the_plain_back_end_has_classic_ipc(void) {
    OK(sluice_configure("backend=plain"));
    CUdeviceptr block = new_block(4 * MIB, new_stream());
    CUipcMemHandle handle;
    CHECK(is_served(block));
    OK(cu.cuIpcGetMemHandle(&handle, block));
}

static const Test tests[] = {
    {SHARED(an_exportable_pool_is_the_drivers)},
    {SHARED(such_a_pool_can_be_current)},
    {SHARED(a_host_pool_is_the_drivers)},
    {SHARED(plain_allocations_stay_with_the_driver)},
    {SHARED(with_no_limit_free_memory_is_the_cards)},
    {TEST(the_plain_back_end_has_classic_ipc)},
};

TEST_MAIN(tests)
