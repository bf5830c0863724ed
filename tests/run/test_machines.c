/* Under the launcher, what only the simulator can stage: several GPUs, faults, and threads whose
 * every access is checked. */
#include "served.h"

#include <pthread.h>
#include <stdlib.h>

static int device_of(CUdeviceptr block) {
    sluice_block_info info = {.size = sizeof info, .device = -1};
    OK(sluice_get_block_info((void *)(uintptr_t)block, &info));
    return info.device;
}

static void the_device_comes_from_the_pool_or_the_stream(void) {
    CUstream first = new_stream();
    CUcontext context = use_device(1);
    CUstream second = new_stream();
    EQUAL(device_of(new_block(MIB, first)), 0);
    EQUAL(device_of(new_block(MIB, second)), 1);
    EQUAL(device_of(new_block(MIB, NULL)), 1);
    EQUAL(device_of(new_block_from(default_pool(0), MIB, second)), 0);
    EQUAL(device_of(new_block_from(default_pool(0), MIB, NULL)), 0);
    EQUAL(pool_figure(default_pool(0), CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 3 * MIB);
    EQUAL(pool_figure(default_pool(1), CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 2 * MIB);
    EQUAL(current_context(), context);
}

static CUresult grant(int owner, int peer) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, peer},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cu.cuMemPoolSetAccess(default_pool(owner), &access, 1);
}

static int access_of(int owner, int peer) {
    int flags = -1;
    OK(cu.cuMemPoolGetAccess(&flags, default_pool(owner),
                             &(CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, peer}));
    return flags;
}

static void a_peer_reaches_old_and_new_blocks(void) {
    CUstream owner = new_stream();
    CUdeviceptr old = new_block(4 * MIB, owner);
    use_device(1);
    CUstream peer = new_stream();
    EQUAL(access_of(0, 0), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    EQUAL(access_of(0, 1), CU_MEM_ACCESS_FLAGS_PROT_NONE);
    OK(grant(0, 1));
    EQUAL(access_of(0, 1), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    CUdeviceptr fresh = new_block(4 * MIB, owner);
    OK(cu.cuStreamSynchronize(owner));
    fill(old, 4 * MIB, 1, peer);
    fill(fresh, 4 * MIB, 2, peer);
    EQUAL(read_word(old, peer), 1);
    EQUAL(read_word(fresh, peer), 2);
}

static void a_device_that_is_no_peer_is_refused(void) {
    use_device(1);
    CHECK(grant(0, 1) != CUDA_SUCCESS);
    CHECK(grant(0, 99) != CUDA_SUCCESS);
    EQUAL(access_of(0, 1), CU_MEM_ACCESS_FLAGS_PROT_NONE);
}

/* The default stream is the caller's, which is not the block's device's. */
static void a_free_on_a_peers_stream_is_ordered(void) {
    OK(sluice_configure(ROOM_FOR_ONE));
    CUstream owner = new_stream();
    use_device(1);
    OK(grant(0, 1));
    CUstream peers[] = {new_stream(), NULL};
    for (size_t i = 0; i < 2; i++) {
        use_device(1);
        CUdeviceptr block = new_block_from(default_pool(0), BIG, peers[i]);
        Gate gate = close_gate(peers[i]);
        fill(block, BIG, 1, peers[i]);
        OK(cu.cuMemFreeAsync(block, peers[i]));
        use_device(0);
        expect_safe_reuse(&gate, owner);
    }
}

static void each_device_has_its_own_limit(void) {
    OK(sluice_configure("limit=50%,limit=1:16MiB"));
    EQUAL(free_memory(), 32 * MIB);
    CHECK(cu.sluice_sim_neighbour(0, 40 * MIB));
    EQUAL(free_memory(), 24 * MIB);
    use_device(1);
    EQUAL(free_memory(), 16 * MIB);
}

static void a_card_with_no_pools_gets_them(void) {
    int supported = 0;
    OK(cu.cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0));
    EQUAL(supported, 1);
    CUstream stream = new_stream();
    CUdeviceptr block = new_block_from(default_pool(0), MIB, stream);
    CHECK(is_served(block));
    OK(cu.cuMemFreeAsync(block, stream));
    expect_all_returns();
}

static void a_fault_is_the_programs_error(void) {
    CUstream stream = new_stream();
    new_block(MIB, stream);
    cu.sluice_sim_poison(0);
    CUdeviceptr block = 0;
    EQUAL(cu.cuMemAllocAsync(&block, BIG, stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
    CHECK(is_served(new_block(BIG, new_stream())));
}

static CUdeviceptr inherited;
static CUstream inherited_stream;

/* LeakSanitizer asks this at exit. In a forked child its check would hang, if the fork has copied
 * one of its own locks while Sluice's thread held that. */
static bool is_forked_child;
int __lsan_is_turned_off(void); /* NOLINT: the name is the sanitizer's */
int __lsan_is_turned_off(void) {
    return is_forked_child;
}

static void free_and_exit(void) {
    is_forked_child = true;
    (void)cu.cuMemFreeAsync(inherited, inherited_stream);
    exit(0);
}

static void a_forked_child_leaves_the_driver_alone(void) {
    inherited_stream = new_stream();
    inherited = new_block(MIB, inherited_stream);
    EQUAL(in_child(free_and_exit), 0);
    CHECK(is_served(inherited));
}

static void *churn(void *seed) {
    uint64_t state = (uintptr_t)seed;
    use_device(0);
    CUstream stream = new_stream();
    for (uint32_t round = 0; round < 300; round++) {
        CUstream on = random_below(&state, 4) ? stream : CU_STREAM_PER_THREAD;
        size_t size = (size_t)512 << random_below(&state, 15);
        CUmemoryPool pool = round % 7 ? default_pool(0) : new_pool(pool_properties());
        CUdeviceptr block = new_block_from(pool, size, on);
        fill(block, size, round, on);
        if (round % 5 == 0)
            EQUAL(read_word(block, on), round);
        if (round % 7 == 0)
            OK(cu.cuMemPoolDestroy(pool));
        OK(cu.cuMemFreeAsync(block, on));
        if (random_below(&state, 10) == 0) {
            OK(cu.cuStreamDestroy_v2(stream));
            stream = new_stream();
        }
    }
    return NULL;
}

static void threads_churn_streams_and_pools(void) {
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        OK(pthread_create(&threads[i], NULL, churn, (void *)i));
    for (size_t i = 0; i < 4; i++)
        OK(pthread_join(threads[i], NULL));
    EQUAL(stats_of(0).allocations, 4 * 300);
    EQUAL(pool_figure(default_pool(0), CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    expect_all_returns();
}

static const Test tests[] = {
    {TEST(the_device_comes_from_the_pool_or_the_stream)},
    {TEST(a_peer_reaches_old_and_new_blocks)},
    {TEST(a_device_that_is_no_peer_is_refused), .setup = "devices=2,peers=none"},
    {TEST(a_free_on_a_peers_stream_is_ordered)},
    {TEST(each_device_has_its_own_limit)},
    {TEST(a_card_with_no_pools_gets_them), .setup = "vmm=no"},
    {TEST(a_fault_is_the_programs_error)},
    {TEST(a_forked_child_leaves_the_driver_alone)},
    {TEST(threads_churn_streams_and_pools)},
};

TEST_MAIN(tests)
