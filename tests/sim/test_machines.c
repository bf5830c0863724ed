/* Several GPUs, old drivers and the tests' clock, on the simulator. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

#define NO_ACCESS .aborts = "is not accessible"

static bool are_peers(int device, int other) {
    int can = -1;
    OK(cu.cuDeviceCanAccessPeer(&can, device, other));
    return can;
}

static CUresult grant(CUdeviceptr page, int device) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cu.cuMemSetAccess(page, PAGE, &access, 1);
}

static void peers_come_in_pairs(void) {
    CHECK(are_peers(0, 1) && are_peers(3, 2) && !are_peers(1, 2) && !are_peers(0, 3));
    CUdeviceptr page = new_pages(1);
    OK(grant(page, 1));
    EQUAL(grant(page, 2), CUDA_ERROR_INVALID_DEVICE);
    use_device(1);
    fill(page, 4, 7, NULL);
    EQUAL(read_word(page, NULL), 7);
}

static void there_may_be_no_peers(void) {
    CUcontext first = use_device(0);
    CHECK(!are_peers(0, 1));
    EQUAL(grant(new_pages(1), 1), CUDA_ERROR_INVALID_DEVICE);
    use_device(1);
    EQUAL(cu.cuCtxEnablePeerAccess(first, 0), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
}

static void a_grant_does_not_follow_the_page(void) {
    CUmemGenericAllocationHandle handle = new_handle(PAGE);
    OK(grant(map_anywhere(handle, PAGE), 1));
    CUdeviceptr moved = map_anywhere(handle, PAGE);
    use_device(1);
    fill(moved, 4, 1, NULL);
}

/* Leaves device 1 current. */
static void let_1_reach_0(void) {
    CUcontext first = use_device(0);
    use_device(1);
    OK(cu.cuCtxEnablePeerAccess(first, 0));
    EQUAL(cu.cuCtxEnablePeerAccess(first, 0), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

static void enabling_reaches_old_and_new_segments(void) {
    CUdeviceptr old = new_segment(PAGE);
    let_1_reach_0();
    use_device(0);
    CUdeviceptr fresh = new_segment(PAGE);
    use_device(1);
    fill(old, 4, 7, NULL);
    OK(cu.cuMemcpyDtoDAsync_v2(fresh, old, 4, NULL));
    EQUAL(read_word(fresh, NULL), 7);
}

static void enabling_goes_one_way(void) {
    let_1_reach_0();
    CUdeviceptr segment = new_segment(PAGE);
    use_device(0);
    fill(segment, 4, 1, NULL);
}

static void enabling_reaches_no_mapped_page(void) {
    let_1_reach_0();
    fill(new_pages(1), 4, 1, NULL);
}

static void enabling_ends_with_the_peers_reset(void) {
    let_1_reach_0();
    OK(cu.cuDevicePrimaryCtxReset_v2(0));
    use_device(0);
    CUdeviceptr segment = new_segment(PAGE);
    use_device(1);
    fill(segment, 4, 1, NULL);
}

static int card_behind(int device) {
    CUuuid uuid = {0};
    OK(cu.cuDeviceGetUuid(&uuid, device));
    return uuid.bytes[sizeof uuid.bytes - 1];
}

static void visible_devices_select_and_reorder(void) {
    int count = 0;
    const char *none[] = {"", "-1", "4,0", "x"};
    for (size_t i = 0; i < sizeof none / sizeof *none; i++) {
        setenv("CUDA_VISIBLE_DEVICES", none[i], 1);
        EQUAL(cu.cuInit(0), CUDA_ERROR_NO_DEVICE);
    }
    setenv("CUDA_VISIBLE_DEVICES", "3, 0,2,9,1", 1);
    OK(cu.cuInit(0));
    OK(cu.cuDeviceGetCount(&count));
    EQUAL(count, 3);
    CHECK(card_behind(0) == 3 && card_behind(1) == 0 && card_behind(2) == 2);
    CHECK(are_peers(0, 2) && !are_peers(0, 1));
}

static void a_lone_card_is_always_visible(void) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    OK(cu.cuInit(0));
    EQUAL(card_behind(0), 0);
}

static bool knows(int attribute) {
    int value = 0;
    return cu.cuDeviceGetAttribute(&value, attribute, 0) == CUDA_SUCCESS && value == 1;
}

static void ignore(void *unused) {
    (void)unused;
}

static void check_features(void) {
    OK(cu.cuInit(0));
    use_device(0);
    int version = 0;
    OK(cu.cuDriverGetVersion(&version));
    CUmemAllocationProp prop = properties();
    CUmemGenericAllocationHandle handle = 0;
    prop.allocFlags.gpuDirectRDMACapable = 1;
    EQUAL(knows(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED), version >= 11000);
    EQUAL(cu.cuMemCreate(&handle, PAGE, &prop, 0),
          version >= 11000 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
    EQUAL(knows(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED), version >= 11020);

    CUuserObject object = NULL;
    unsigned long long id = 0;
    int status = 0;
    CUresult from_12 = version >= 12000 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
    OK(cu.cuStreamGetCaptureInfo(NULL, &status, NULL));
    EQUAL(cu.cuStreamGetCaptureInfo_v2(NULL, &status, NULL, NULL, NULL, NULL), from_12);
    EQUAL(cu.cuUserObjectCreate(&object, NULL, ignore, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
          from_12);
    EQUAL(cu.cuCtxGetId(NULL, &id), from_12);
    EQUAL(cu.cuStreamGetId(NULL, &id), from_12);
}

static void each_version_lacks_its_features(void) {
    const char *setups[] = {"version=10.2", "version=11.0", "version=11.2", "version=12.0",
                            "version=13.0"};
    for (size_t i = 0; i < sizeof setups / sizeof *setups; i++) {
        setenv("SLUICE_SIM", setups[i], 1);
        EQUAL(in_child(check_features), 0);
    }
}

static void pools_of_11_2_need_the_first_gpu(void) {
    CUmemoryPool pool = NULL;
    OK(cu.cuInit(0));
    use_device(1);
    EQUAL(cu.cuDeviceGetDefaultMemPool(&pool, 1), CUDA_ERROR_INVALID_CONTEXT);
    use_device(0);
    OK(cu.cuDeviceGetDefaultMemPool(&pool, 1));
}

static void export_can_be_refused(void) {
    CUmemAllocationProp prop = properties();
    CUmemGenericAllocationHandle handle = 0;
    CHECK(knows(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED));
    OK(cu.cuMemCreate(&handle, PAGE, &prop, 0));
    prop.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    EQUAL(cu.cuMemCreate(&handle, PAGE, &prop, 0), CUDA_ERROR_NOT_SUPPORTED);
}

#define MS UINT64_C(1000000)

static uint64_t heard[4];
static size_t times_heard;

static void listen_with_a_driver_call(void) {
    OK(cu.cuCtxSynchronize());
    heard[times_heard++ % 4] = cu.sluice_sim_now();
}

static void the_manual_clock_moves_in_steps(void) {
    CHECK(cu.sluice_sim_owns_clock());
    EQUAL(cu.sluice_sim_now(), 1000 * MS);
    cu.sluice_sim_advance(10 * MS);
    cu.sluice_sim_on_clock_change(listen_with_a_driver_call);
    cu.sluice_sim_advance(120 * MS);
    CHECK(memcmp(heard, (uint64_t[]){1060 * MS, 1110 * MS, 1130 * MS, 0}, sizeof heard) == 0);
}

static void the_real_clock_cannot_be_moved(void) {
    CHECK(!cu.sluice_sim_owns_clock());
    cu.sluice_sim_advance(1);
}

static const Test tests[] = {
    {TEST(peers_come_in_pairs), .setup = "devices=4,peers=pairs"},
    {TEST(there_may_be_no_peers), .setup = "devices=2,peers=none"},
    {TEST(a_grant_does_not_follow_the_page), NO_ACCESS},
    {TEST(enabling_reaches_old_and_new_segments)},
    {TEST(enabling_goes_one_way), NO_ACCESS},
    {TEST(enabling_reaches_no_mapped_page), NO_ACCESS},
    {TEST(enabling_ends_with_the_peers_reset), NO_ACCESS},
    {TEST(visible_devices_select_and_reorder), .setup = "devices=4,peers=pairs", .cold = true},
    {TEST(a_lone_card_is_always_visible), .setup = "", .cold = true},
    {TEST(each_version_lacks_its_features), .cold = true},
    {TEST(pools_of_11_2_need_the_first_gpu), .setup = "version=11.2,devices=2", .cold = true},
    {TEST(export_can_be_refused), .setup = "export=no"},
    {TEST(the_manual_clock_moves_in_steps), .setup = "clock=manual"},
    {TEST(the_real_clock_cannot_be_moved), .aborts = "needs clock=manual"},
};

TEST_MAIN(tests)
